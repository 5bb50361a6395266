"""Warnings for a file that would notice where orchestra differs from the engine it was made for."""

import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from orchestra.formats.bpmn import elements, formulas, loops
from orchestra.formats.bpmn.elements import flag
from orchestra.formats.bpmn.reader import Reader

_JAVA_CLASS = re.compile(r"([a-z]\w*\.)+[A-Z][\w$]*(Exception|Error|Throwable)|java\.lang\.\w+")
_THROWERS = ("endEvent", "intermediateThrowEvent")
_WAITS = ("userTask", "receiveTask", "callActivity", "subProcess")


def report(reader: Reader, nodes: list[Element]) -> None:
    """Warn of each element that does something else here. `nodes` are all the process's."""
    if reader.dialect.is_export:
        return
    _warn_of_waiting_compensations(reader, nodes)
    is_for_camunda_7 = reader.dialect.juel
    if is_for_camunda_7 or reader.dialect.feel_after_a_sign:
        _warn_of_undoing_what_was_cut_short(reader, nodes)
        _warn_of_a_callers_counter(reader)
    if is_for_camunda_7:
        _warn_of_uncaught_errors(reader, nodes)
        for node in nodes:
            _warn_of_a_handlers_throw(reader, node)
            _warn_of_a_catcher(reader, node)
            _warn_of_an_activity(reader, node)
            _warn_of_inputs(reader, node)


def _warn_of_waiting_compensations(reader: Reader, nodes: list[Element]) -> None:
    """Warn if several people or messages would be waited for at once in the file's own engine."""
    handlers = [node for node in nodes if _undoes(node) and node.tag in _WAITS]
    repeats = any(part.tag.endswith("LoopCharacteristics") for part in reader.process.iter())
    if len(handlers) > 1 or (handlers and repeats):
        what = (
            "may wait while it compensates, and here compensations run one at a time, newest first"
        )
        reader.warn(handlers[0], what, "To undo side by side, compensate a subprocess as a whole.")


def _warn_of_undoing_what_was_cut_short(reader: Reader, nodes: list[Element]) -> None:
    """Warn of a subprocess or a loop whose finished parts would be undone after it is stopped."""
    throws = {node for node in nodes if node.tag in _THROWERS and _has(node, "compensate")}
    throws |= {node for node in nodes if node.tag == "endEvent" and _has(node, "cancel")}
    for node in nodes:
        has_handlers = any(_undoes(part) for part in node.iter() if part is not node)
        has_items_to_undo = _is_multi_instance(node) and any(
            _has(boundary, "compensate") for boundary in reader.boundaries[node]
        )
        if not (has_handlers or has_items_to_undo):
            continue
        stoppers = [event for event in _interrupters(reader, node) if not _has(event, "cancel")]
        stoppers += [
            handler
            for scope in _around(reader, node)
            for handler in scope
            if _is_an_interrupting_handler(handler) and not throws.isdisjoint(handler)
        ]
        stoppers += [
            end
            for scope in _around(reader, node)
            for end in scope.iterfind("endEvent")
            if _has(end, "cancel") and _forks(reader, list(scope))
        ]
        if stoppers and throws - set(node.iter()):
            what = "can be interrupted, and here what it had finished is compensated all the same"
            hint = "Camunda forgets that work. To leave it, have each throw name its activity."
            reader.warn(node, what, hint)


def _warn_of_uncaught_errors(reader: Reader, nodes: list[Element]) -> None:
    """Warn of an error end that would stop or undo more here than its own branch."""
    compensates = any(map(_undoes, nodes))
    forks = _forks(reader, list(reader.parents))
    for end in nodes:
        if end.tag != "endEvent" or not _has(end, "error"):
            continue
        scopes = list(_around(reader, end))
        catchers = [event for scope in scopes for event in reader.boundaries[scope]]
        catchers += [
            start
            for scope in scopes
            for handler in scope
            if flag(handler, "triggeredByEvent") and handler not in scopes
            for start in handler.iterfind("startEvent")
        ]
        if any(_catches(reader, catcher, end, "error") for catcher in catchers):
            continue
        if compensates:
            what = "ends the instance with an error, which here also runs its compensations"
            reader.warn(end, what, "Camunda 7 runs none. To keep the work, catch the error.")
        elif forks or len(scopes) > 1:
            what = "fails the whole instance if no caller catches its error"
            reader.warn(end, what, "Camunda 7 ends only this branch. For that, use a plain end.")


def _warn_of_a_handlers_throw(reader: Reader, handler: Element) -> None:
    """Warn of an interrupting event subprocess that throws what another beside it would catch."""
    if not _is_an_interrupting_handler(handler):
        return
    others = [other for other in reader.parents[handler] if flag(other, "triggeredByEvent")]
    starts = [
        start for other in others if other is not handler for start in other.iterfind("startEvent")
    ]
    for throw in (part for part in handler.iter() if part.tag in _THROWERS):
        kinds = ("error", "escalation")
        if any(_catches(reader, start, throw, kind) for start in starts for kind in kinds):
            what = "throws after its scope was interrupted, so no event subprocess there catches it"
            reader.warn(throw, what, "In Camunda 7 one would. Catch it further out.")


def _warn_of_a_catcher(reader: Reader, event: Element) -> None:
    if event.tag not in ("startEvent", "boundaryEvent"):
        return
    if _has(event, "conditional") and not _interrupts(event):
        what = "fires when its condition becomes true, and not at each change while it stays true"
        reader.warn(event, what, "Camunda 7 does both. Have its branch make the condition false.")
    if _JAVA_CLASS.fullmatch(_code(reader, event, "error")):
        what = "has a Java class for its code, and catches no exception here"
        reader.warn(event, what, "Raise StepError with that code in the handler.")


def _warn_of_an_activity(reader: Reader, activity: Element) -> None:
    if _mapped(activity, "output") and _interrupters(reader, activity):
        what = "has output mappings, which do not run here when a boundary interrupts it"
        reader.warn(activity, what, "Camunda 7 runs them. Set those on the boundary's branch.")
    for name in ("nrOfCompletedInstances", "nrOfActiveInstances"):
        if _is_multi_instance(activity) and loops.is_read_by_the_items(activity, name):
            what = f"reads {name}, which here only its completion condition can read"
            reader.warn(activity, what, "Use loopCounter and nrOfInstances.")


def _warn_of_inputs(reader: Reader, node: Element) -> None:
    """Warn of input mappings that a boundary event reads, or that a signal would carry."""
    names = _mapped(node, "input")
    if names and node.tag in _THROWERS and _has(node, "signal"):
        what = "sends its input mappings with its signal, and its payload cannot read them"
        reader.warn(node, what, "Camunda 7 sends only the payload. Put the expressions there.")
    for event in reader.boundaries[node]:
        definitions = [part for part in event if part.tag.endswith("EventDefinition")]
        texts = " ".join(text for part in definitions for text in part.itertext())
        if read := sorted(names & set(re.findall(r"(?<![\w.])\w+", texts))):
            what = f"reads {read[0]}, which here its activity's input mappings set only later"
            reader.warn(event, what, "Camunda 7 maps them first. Set it before the activity.")


def _warn_of_a_callers_counter(reader: Reader) -> None:
    """Warn of a process with no loop of its own that reads the number of its caller's item."""
    if any(part.tag.endswith("LoopCharacteristics") for part in reader.process.iter()):
        return
    for owner, text in elements.texts(reader.process):
        if formulas.is_expression(text) and re.search(r"\bloopCounter\b", text):
            what = "reads loopCounter, which here a multi-instance call passes only if it names it"
            reader.warn(owner, what, "List it among that call's inputs.")
            return


# These look at elements without noting them as read, which is for the modules that run them.


def _has(event: Element, kind: str) -> bool:
    return event.find(f"{kind}EventDefinition") is not None


def _mapped(node: Element, way: str) -> set[str]:
    """Return the names that Camunda 7's mappings set. `way` is "input" or "output"."""
    parts = node.iterfind("extensionElements/*/*")
    return {part.attrib.get("name", "") for part in parts if part.tag == f"camunda:{way}Parameter"}


def _code(reader: Reader, event: Element, kind: str) -> str:
    """Return the code of an event's error or escalation, or "" if it has none."""
    definition = event.find(f"{kind}EventDefinition")
    reference = "" if definition is None else definition.attrib.get(f"{kind}Ref")
    declaration = reader.index.get(elements.ref(reference))
    return "" if declaration is None else declaration.attrib.get(f"{kind}Code", "").strip()


def _catches(reader: Reader, catcher: Element, throw: Element, kind: str) -> bool:
    are_alike = _has(catcher, kind) and _has(throw, kind)
    return are_alike and _code(reader, catcher, kind) in ("", _code(reader, throw, kind))


def _undoes(node: Element) -> bool:
    """Say whether an element is a compensation's handler."""
    starts = node.iterfind("startEvent") if node.tag == "subProcess" else ()
    return flag(node, "isForCompensation") or any(_has(start, "compensate") for start in starts)


def _forks(reader: Reader, parts: list[Element]) -> bool:
    """Say whether these nodes and flows can have several branches at once."""
    flows = (part for part in parts if part.tag == "sequenceFlow")
    exits = Counter(reader.ends(flow)[0] for flow in flows)
    splits = {source.tag for source, count in exits.items() if source is not None and count > 1}
    return bool(splits - {"exclusiveGateway", "eventBasedGateway"}) or not all(
        map(_interrupts, parts)
    )


def _is_multi_instance(activity: Element) -> bool:
    return activity.find("multiInstanceLoopCharacteristics") is not None


def _interrupts(event: Element) -> bool:
    given = event.attrib.get("cancelActivity") or event.attrib.get("isInterrupting", "")
    return given.strip().lower() not in ("false", "0")


def _interrupters(reader: Reader, activity: Element) -> list[Element]:
    """List the boundary events that stop an activity."""
    events = reader.boundaries[activity]
    return [event for event in events if _interrupts(event) and not _has(event, "compensate")]


def _is_an_interrupting_handler(node: Element) -> bool:
    is_a_handler = flag(node, "triggeredByEvent") and not _undoes(node)
    return is_a_handler and any(map(_interrupts, node.iterfind("startEvent")))


def _around(reader: Reader, node: Element) -> Iterator[Element]:
    """Yield the subprocesses that a node is in, innermost first, and then the process."""
    while node in reader.parents:
        node = reader.parents[node]
        yield node
