"""Event definitions, as the nodes that wait for them, watch for them or throw them."""

import re
from xml.etree.ElementTree import Element

from orchestra.bpmn import elements, mappings
from orchestra.bpmn.elements import child, flag, is_expression, name_of, ref, text
from orchestra.bpmn.reader import Reader
from orchestra.graph.document import begin_of
from orchestra.graph.fields import Raw

CANCEL = ":cancel"  # The error with which a cancelled transaction ends.
PASS_THROUGH: Raw = {"kind": "gateway"}
_WAITS = {"timeout": "timer", "message": "receive", "conditional": "condition"}


def kind_of(definition: Element) -> str:
    return definition.tag.removesuffix("EventDefinition")


def watcher(reader: Reader, event: Element, definition: Element, interrupt: bool) -> Raw:
    kind = kind_of(definition)
    match kind:
        case "timer":
            return {
                "kind": "timeout",
                "interrupt": interrupt,
                **_time(reader, event, definition, interrupt),
            }
        case "message" | "signal":
            return {"kind": "message", "interrupt": interrupt, **message(reader, event, definition)}
        case "conditional":
            holds = elements.expression(text(child(definition, "condition")))
            return {"kind": kind, "interrupt": interrupt, "holds": holds}
        case "escalation":
            return {"kind": kind, "interrupt": interrupt, "code": code(reader, definition)}
        case "error" | "cancel":
            return {"kind": "error", "code": code(reader, definition)}
        case "compensate":
            return {"kind": "compensation"}
    reader.complain(event, f"cannot catch a {kind} event", "Change its type.")
    return {"kind": "escalation"}


def waiter(reader: Reader, event: Element, definition: Element) -> Raw:
    if kind_of(definition) == "link":
        return PASS_THROUGH
    node = watcher(reader, event, definition, interrupt=False)
    if node["kind"] not in _WAITS:
        reader.complain(event, f"cannot wait for a {kind_of(definition)} event", "Use a boundary.")
        return PASS_THROUGH
    if "every" in node:
        if node.pop("times") != 1:
            reader.refuse(event, "a cycle on an intermediate timer", "Use a duration in a loop.")
        node["after"] = node.pop("every")
    node |= {"kind": _WAITS[node["kind"]], "until": node.pop("at", None)}
    del node["interrupt"]
    return node


def thrower(reader: Reader, event: Element, definition: Element) -> Raw:
    kind = kind_of(definition)
    match kind:
        case "message" | "signal":
            return sender(reader, event, definition)
        case "escalation":
            return {"kind": "escalate", "code": code(reader, definition) or "escalation"}
        case "compensate":
            if not flag(definition, "waitForCompletion", True):
                reader.refuse(event, "compensation that is not waited for", "Put it on a branch.")
            activity = reader.find(definition.get("activityRef"))
            parent = reader.parents[event]
            of = ref(definition.get("activityRef")) if activity is None else reader.id(activity)
            # In an event subprocess, it is about the scope that the subprocess watches.
            watching = parent is not reader.process and flag(parent, "triggeredByEvent")
            outer = begin_of(reader.scope(parent)) if watching else None
            return {"kind": "compensate", "of": of or outer}
        case "link":
            return PASS_THROUGH
    reader.complain(event, f"cannot throw a {kind} event here", "Change its type.")
    return PASS_THROUGH


def sender(reader: Reader, element: Element, definition: Element) -> Raw:
    """A message that names no message, or names the code that sends it, is sent by Python."""
    signal = kind_of(definition) == "signal"
    coded = elements.extensions(element, "zeebe:taskDefinition") or any(
        f"camunda:{name}" in definition.attrib
        for name in ("type", "class", "expression", "delegateExpression")
    )
    if not signal and (coded or not definition.get("messageRef")):
        return {"kind": "step"}
    about = message(reader, element, definition)
    given = {"values": mappings.inputs(reader, element) or None, "key": about["match"]}
    return {"kind": "send", "message": about["message"], "broadcast": signal, **given}


def message(reader: Reader, element: Element, definition: Element) -> Raw:
    reference = definition.get("messageRef") or definition.get("signalRef")
    found = reader.find(reference)
    name = name_of(found) or ref(reference) or name_of(element) or reader.id(element)
    if is_expression(name):
        reader.complain(element, "has a message whose name is computed", "Use a correlation key.")
    key = elements.setting(found, "zeebe:subscription", "correlationKey")
    return {"message": name, "match": elements.expression(key) or None}


def code(reader: Reader, definition: Element) -> str | None:
    if (kind := kind_of(definition)) == "cancel":
        return CANCEL
    reference = definition.get(f"{kind}Ref")
    found = reader.find(reference)
    given = "" if found is None else found.get(f"{kind}Code", "").strip()
    if is_expression(given):
        reader.complain(definition, "has a code that is computed", "Give it a fixed code.")
    return given or name_of(found) or ref(reference) or None


def _time(reader: Reader, event: Element, definition: Element, interrupt: bool) -> Raw:
    given = child(definition, "timeDuration", "timeDate", "timeCycle")
    if given is None or not (value := text(given)):
        reader.complain(event, "has a timer with no time", "Give it a duration, such as PT15M.")
    elif given.tag == "timeDate" or (given.tag == "timeDuration" and is_expression(value)):
        return {"at": elements.value_of(value)}
    elif given.tag == "timeDuration":
        return {"after": value}
    elif cycle := re.fullmatch(r"R(\d{0,6})/(P[^/]+)", value):
        times = int(cycle[1]) if cycle[1] else None
        return {"after": cycle[2]} if interrupt else {"every": cycle[2], "times": times}
    else:
        reader.complain(event, f"has the cycle {value[:80]!r}", "Write one such as R3/PT1H.")
    return {"after": "PT0S"}
