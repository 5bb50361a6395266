"""Event definitions, as the nodes that wait for them, watch for them or throw them."""

from xml.etree.ElementTree import Element

from orchestra.core.graph.document import begin_of
from orchestra.core.graph.fields import Raw
from orchestra.formats.bpmn import elements, formulas, implementations, mappings, timers
from orchestra.formats.bpmn.elements import child, flag, name_of, ref
from orchestra.formats.bpmn.reader import Reader

CANCEL = ":cancel"  # The error with which a cancelled transaction ends.
PASS_THROUGH: Raw = {"kind": "gateway"}
_WAITS = {"timeout": "timer", "message": "receive", "conditional": "condition"}


def kind_of(definition: Element) -> str:
    return definition.tag.removesuffix("EventDefinition")


def watcher(reader: Reader, event: Element, definition: Element, interrupt: bool) -> Raw:
    """Return the boundary node that catches an event definition."""
    kind = kind_of(definition)
    match kind:
        case "timer":
            time = timers.read(reader, event, definition, interrupt=interrupt)
            return {"kind": "timeout", "interrupt": interrupt, **time}
        case "message" | "signal":
            # `keeps` reads the payload, and gives the variables to set in its place.
            node = {"kind": "message", "keeps": mappings.payload_filter(reader, event)}
            return node | {"interrupt": interrupt, **message(reader, event, definition)}
        case "conditional":
            holds = formulas.formal(reader, child(definition, "condition"))
            return {"kind": kind, "interrupt": interrupt, "holds": holds}
        case "escalation":
            return {"kind": kind, "interrupt": interrupt, "code": error_code(reader, definition)}
        case "error" | "cancel":
            takes_any = _catches_any_error(reader, event, definition)
            return {"kind": "error", "code": None if takes_any else error_code(reader, definition)}
        case "compensate":
            return {"kind": "compensation"}
    reader.complain(event, f"cannot catch a {kind} event", "Change its type.")
    # A placeholder, so that the rest of the file can still be read and checked.
    return {"kind": "escalation"}


def waiter(reader: Reader, event: Element, definition: Element) -> Raw:
    """Return the node that waits for an event definition in the normal flow.

    It has the options of the matching boundary node, under the kind that waits.
    """
    # A link waits for nothing. `process` joins its two ends with a flow.
    if kind_of(definition) == "link":
        return PASS_THROUGH
    node = watcher(reader, event, definition, interrupt=False)
    if node["kind"] not in _WAITS:
        reader.complain(event, f"cannot wait for a {kind_of(definition)} event", "Use a boundary.")
        return PASS_THROUGH
    if node.pop("cycle", None):
        reader.complain(event, "waits for a cycle", "Give it a duration or a date.")
        # A placeholder, so that reading can go on and find the file's other problems.
        node = {"kind": "timeout", "interrupt": False, "after": "PT0S"}
    # A token passes this event once, so only a cycle of one round fits. That is a plain delay.
    if "every" in node:
        if node.pop("times") != 1:
            reader.refuse(event, "a cycle on an intermediate timer", "Use a duration in a loop.")
        node["after"] = node.pop("every")
    # A boundary calls its moment `at`, and a timer node calls it `until`.
    node |= {"kind": _WAITS[node["kind"]], "until": node.pop("at", None)}
    del node["interrupt"]
    return node


def thrower(reader: Reader, event: Element, definition: Element) -> Raw:
    """Return the node that throws an event definition."""
    kind = kind_of(definition)
    match kind:
        case "message" | "signal":
            return sender(reader, event, definition)
        case "escalation":
            return {"kind": "escalate", "code": error_code(reader, definition) or "escalation"}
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
    """Return the node that sends a message or a signal.

    If the element names no message, or names code that sends it, the node is a step that needs a
    function. A signal is always sent by the engine.
    """
    signal = kind_of(definition) == "signal"
    names_code = elements.extensions(element, "zeebe:taskDefinition") or any(
        f"camunda:{name}" in definition.attrib
        for name in ("type", "class", "expression", "delegateExpression")
    )
    if not (signal or definition.get("messageRef")) or (names_code and not signal):
        implementations.note_need(reader, element, definition)
        return {"kind": "step"}
    options = message(reader, element, definition)
    values = mappings.as_independent_values(reader, element, mappings.INPUTS)
    values |= mappings.listed_variables(reader, elements.extensions(definition, "camunda:in"))
    node = {"kind": "send", "message": options["message"], "broadcast": signal}
    if signal:
        declared = reader.find(definition.get("signalRef"))
        scope = "" if declared is None else declared.get("camunda:scope")
        node["family_only"] = scope == "processInstance"
    return node | {"values": values or None, "key": options["match"]}


def message(reader: Reader, element: Element, definition: Element) -> Raw:
    """Return the name and the correlation key of a message or a signal, as node options."""
    reference = definition.get("messageRef") or definition.get("signalRef")
    declaration = reader.find(reference)
    written = name_of(declaration) or ref(reference) or name_of(element) or reader.id(element)
    if (name := formulas.constant(written)) is None:
        reader.complain(element, "has a message whose name is computed", "Use a correlation key.")
    # Signals and messages both become messages, so `gaps` warns of a name that is in both.
    if kind_of(definition) == "signal":
        reader.signals.setdefault(name or written, element)
    else:
        reader.messages.add(name or written)
    key = elements.setting(declaration, "zeebe:subscription", "correlationKey")
    match = formulas.exported(reader, key) or formulas.expression(reader, key)
    return {"message": name or written, "match": match or None}


def _catches_any_error(reader: Reader, event: Element, definition: Element) -> bool:
    """Say whether a catch event takes every error, as it does if its own error has no code.

    The answer is no if an end event, or another boundary on the same activity, also has an error
    with no code. Such a file tells errors apart by name.
    """

    def has_no_code(part: Element) -> bool:
        error = reader.find(part.get("errorRef"))
        return error is not None and not error.get("errorCode", "").strip()

    if not has_no_code(definition):
        return False
    host = reader.find(event.get("attachedToRef"))
    others = [boundary for boundary in reader.boundaries[host] if boundary is not event]
    others += reader.root.iter("endEvent")
    errors = (part for other in others for part in other if part.tag == "errorEventDefinition")
    return not any(map(has_no_code, errors))


def error_code(reader: Reader, definition: Element) -> str | None:
    """Return the code of an error, escalation or cancel event, falling back on its name or id."""
    if (kind := kind_of(definition)) == "cancel":
        return CANCEL
    reference = definition.get(f"{kind}Ref")
    declaration = reader.find(reference)
    given = "" if declaration is None else declaration.get(f"{kind}Code", "").strip()
    if (fixed := formulas.constant(given)) is None:
        reader.complain(definition, "has a code that is computed", "Give it a fixed code.")
    return fixed or name_of(declaration) or ref(reference) or None
