"""Event definitions, as the nodes that wait for them, watch for them or throw them."""

from xml.etree.ElementTree import Element

from orchestra.core.graph.document import begin_of
from orchestra.core.graph.fields import MAX_NAME, Raw
from orchestra.formats.bpmn import elements, formulas, implementations, mappings, timers
from orchestra.formats.bpmn.elements import child, flag, name_of, ref
from orchestra.formats.bpmn.formulas import Formula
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
            code = _code_to_catch(reader, event, definition)
            into = definition.get("camunda:escalationCodeVariable", "").strip() or None
            return {"kind": kind, "interrupt": interrupt, "code": code, "code_into": into}
        case "error" | "cancel":
            return {"kind": "error", "code": _code_to_catch(reader, event, definition)}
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
    # A token passes this event once, at the cycle's first firing. `events` repeats a plain cycle.
    if cycle := node.pop("cycle", None):
        node["at"] = cycle
        if node.pop("cycle_ends"):
            reader.complain(event, "waits for a cycle that has an end date", "Remove the date.")
    if "every" in node:
        node["after"] = node.pop("every")
        del node["times"]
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
            code, coded = code_to_throw(reader, definition)
            return {"kind": "escalate", "code": code or "escalation", "coded": coded}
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
    node["named"] = options["named"]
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
    name = formulas.constant(written)
    named = formulas.expression(reader, written) if name is None else None
    written = written[:MAX_NAME]
    # Signals and messages both become messages, so `gaps` warns of a name that is in both.
    if kind_of(definition) == "signal":
        reader.signals.setdefault(name or written, element)
    else:
        reader.messages.add(name or written)
    key = elements.setting(declaration, "zeebe:subscription", "correlationKey")
    match = formulas.exported(reader, key) or formulas.expression(reader, key)
    return {"message": name or written, "named": named, "match": match or None}


def _code_to_catch(reader: Reader, event: Element, definition: Element) -> str | None:
    """Return the code that an error's or an escalation's catcher takes, or None for any."""
    if _catches_any(reader, event, definition):
        return None
    code, coded = code_to_throw(reader, definition)
    if coded:
        reader.complain(event, "catches a code that is computed", "Give it a fixed code, or none.")
    return code


def _catches_any(reader: Reader, event: Element, definition: Element) -> bool:
    """Say whether a catch event takes every code, as it does if its own declaration has none.

    The answer is no if a throw event, or another boundary on the same activity, also has a
    declaration with no code. Such a file tells them apart by name.
    """
    kind = kind_of(definition)

    def has_no_code(part: Element) -> bool:
        declaration = reader.find(part.get(f"{kind}Ref"))
        return declaration is not None and not declaration.get(f"{kind}Code", "").strip()

    if not has_no_code(definition):
        return False
    host = reader.find(event.get("attachedToRef"))
    others = [boundary for boundary in reader.boundaries[host] if boundary is not event]
    others += [*reader.root.iter("endEvent"), *reader.root.iter("intermediateThrowEvent")]
    alike = (part for other in others for part in other if part.tag == definition.tag)
    return not any(map(has_no_code, alike))


def code_to_throw(reader: Reader, definition: Element) -> tuple[str | None, Formula | None]:
    """Return the code of an error, escalation or cancel event, and any expression that gives it.

    With no fixed code, the declaration's name or id stands for one.
    """
    if (kind := kind_of(definition)) == "cancel":
        return CANCEL, None
    reference = definition.get(f"{kind}Ref")
    declaration = reader.find(reference)
    given = "" if declaration is None else declaration.get(f"{kind}Code", "").strip()
    fixed = formulas.constant(given)
    coded = formulas.expression(reader, given) if fixed is None else None
    return fixed or name_of(declaration) or ref(reference) or None, coded


def message_to_throw(reader: Reader, event: Element, definition: Element) -> Formula | None:
    """Return the expression for the message that an error's declaration gives, if it has one."""
    declaration = reader.find(definition.get("errorRef"))
    given = "" if declaration is None else declaration.get("camunda:errorMessage", "")
    return formulas.wording(reader, event, given) if given else None
