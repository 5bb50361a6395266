"""Warnings for a file that would notice where orchestra differs from the engine it was made for."""

import re
from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from orchestra.formats.bpmn import elements, formulas, hooks, loops
from orchestra.formats.bpmn.elements import flag
from orchestra.formats.bpmn.reader import Reader

_JAVA_CLASS = re.compile(r"([a-z]\w*\.)+[A-Z][\w$]*(Exception|Error|Throwable)|java\.lang\.\w+")
_THROWERS = ("endEvent", "intermediateThrowEvent")
_WAITS = ("userTask", "receiveTask", "callActivity", "subProcess")
_HAVE_RESULTS = ("task", "step", "receive", "call")  # Kinds of node.
_COUNTED_FROM_A_START = re.compile(r"R\d+/[^P/].*/P[^/]+")
_WITH_AN_END = re.compile(r"R\d*/P[^/]+/.+")
_StoppersByScope = dict[Element, list[Element]]


def report(reader: Reader, nodes: list[Element]) -> None:
    """Warn of each element that does something else here. `nodes` are all the process's."""
    if reader.dialect.is_export:
        return
    _warn_of_waiting_compensations(reader, nodes)
    is_for_camunda_7 = reader.dialect.juel
    if reader.dialect.is_for_an_engine:
        _warn_of_undoing_what_was_cut_short(reader, nodes)
        _warn_of_a_callers_counter(reader)
        _warn_of_unnamed_items(reader, nodes)
        _warn_of_rivals_for_a_message(reader, nodes)
    if is_for_camunda_7:
        _warn_of_uncaught_errors(reader, nodes)
        _warn_of_undoing_on_a_cancel(reader, nodes)
        _warn_of_own_results(reader, nodes)
        _warn_of_messages_sent(reader, nodes)
        within = {scope: _stoppers_within(reader, scope) for scope in set(reader.parents.values())}
        for node in nodes:
            _warn_of_a_handlers_throw(reader, node)
            _warn_of_a_catcher(reader, node)
            _warn_of_an_interruption(reader, node, within)
            _warn_of_counters(reader, node)
            _warn_of_inputs(reader, node)
            _warn_of_a_cycle(reader, node)
            _warn_of_a_schedule(reader, node)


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


def _warn_of_undoing_on_a_cancel(reader: Reader, nodes: list[Element]) -> None:
    """Warn once of any process that compensates, since no file shows all that may cancel it."""
    if handlers := [node for node in nodes if _undoes(node)]:
        what = "also compensates when its instance is cancelled, as by a caller that is interrupted"
        hint = "Camunda 7 does so only at a throw. Have the handler check whether to undo."
        reader.warn(handlers[0], what, hint)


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


def _warn_of_an_interruption(reader: Reader, activity: Element, within: _StoppersByScope) -> None:
    """Warn of what Camunda 7 still does for an activity that is stopped."""
    if _mapped(activity, "output") and _stoppers(reader, activity, within):
        what = "has output mappings, which do not run here when it is interrupted"
        reader.warn(activity, what, "Camunda 7 runs them. Set those on the interrupting branch.")
    if _has_an_end_listener(activity) and _stoppers(reader, activity, within):
        what = "has an end listener, which does not run here when it is interrupted"
        reader.warn(activity, what, "Camunda 7 runs it. Add a step to the interrupting branch.")
    has_outputs = any(p.tag == "camunda:out" for p in activity.iterfind("extensionElements/*"))
    if has_outputs and any(_has(event, "signal") for event in _stoppers(reader, activity, within)):
        what = "gets no outputs from a child whose signal interrupts it"
        reader.warn(activity, what, "In Camunda 7 it does. Send them as the signal's payload.")


def _warn_of_counters(reader: Reader, activity: Element) -> None:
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
        if read := sorted(names & _read_by(event)):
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


def _warn_of_unnamed_items(reader: Reader, nodes: list[Element]) -> None:
    """Warn of a collection whose items get the name `item` from orchestra, and not the file."""
    unnamed = [node for node in nodes if loops.has_unnamed_items(reader, node)]
    is_used = bool(unnamed) and any(
        text == "item" or (formulas.is_expression(text) and "item" in _names_in(text))
        for _, text in elements.texts(reader.process)
    )
    for node in unnamed:
        # Code and called processes may read a variable that the file does not mention.
        if is_used or any(part.tag in ("serviceTask", "callActivity") for part in node.iter()):
            what = "has no element variable, so each element hides any variable named item"
            reader.warn(node, what, "Camunda sets no variable. Give the element a name.")


def _warn_of_own_results(reader: Reader, nodes: list[Element]) -> None:
    """Warn of a conditional boundary that could turn on what its own activity sets."""
    kinds = {node["id"]: node["kind"] for node in reader.draft.nodes}
    for activity in (node for node in nodes if node in reader.hosts):
        for event in (one for one in reader.boundaries[activity] if _has(one, "conditional")):
            # An activity with mappings, listeners or a loop is a scope, which outlasts its task.
            if kinds[reader.hosts[activity]] in _HAVE_RESULTS:
                what = "does not fire on the variables that its activity sets as it completes"
                reader.warn(
                    event, what, "In Camunda 7 it does. Put it on a subprocess around that."
                )
            elif read := sorted(_mapped(activity, "output") & _read_by(event)):
                what = f"also fires when its activity's output mappings set {read[0]}"
                reader.warn(event, what, "In Camunda 7 it does not. Map to another name.")


def _warn_of_rivals_for_a_message(reader: Reader, nodes: list[Element]) -> None:
    """Warn of the second wait for one message at one activity, scope or event-based gateway."""
    seen: dict[tuple[Element | None, str, str], Element] = {}
    for node in nodes:
        if node.tag in (*_THROWERS, "sendTask") or (message := _message(reader, node)) is None:
            continue
        place: Element | None = next(iter(reader.races_before(node)), node)
        if node.tag == "boundaryEvent":
            place = reader.find(node.get("attachedToRef"))
        elif node.tag == "startEvent" and flag(reader.parents[node], "triggeredByEvent"):
            place = reader.parents.get(reader.parents[node])
        key = "".join(part.attrib.get("correlationKey", "") for part in message.iter())
        if (first := seen.setdefault((place, _name(message), key), node)) is not node:
            what = f"waits for the same message as {first.get('id')!r}, and only one gets it"
            reader.warn(node, what, "Camunda refuses that. Catch it once, and then fork.")


def _warn_of_messages_sent(reader: Reader, nodes: list[Element]) -> None:
    """Warn of a throw that names no code, and whose message something in the file would get."""
    catchers = ("startEvent", "intermediateCatchEvent", "boundaryEvent", "receiveTask")
    awaited = (_message(reader, part) for part in reader.root.iter() if part.tag in catchers)
    names = {_name(message) for message in awaited if message is not None}
    sends = {reader.picture.origins[n["id"]] for n in reader.draft.nodes if n["kind"] == "send"}
    for node in (node for node in nodes if node.tag in _THROWERS and node.get("id") in sends):
        if (message := _message(reader, node)) is not None and _name(message) in names:
            what = "sends its message here, though it names no code that does"
            reader.warn(
                node, what, "Camunda 7 sends nothing. If your site sends it, use a plain event."
            )


def _warn_of_a_cycle(reader: Reader, event: Element) -> None:
    """Warn of a cycle with a date. Flowable and Activiti have their own way to read one."""
    cycle = event.findtext("timerEventDefinition/timeCycle", "").strip()
    if not cycle or any(re.search("flowable|activiti", name) for name in reader.file.namespaces):
        return
    if _WITH_AN_END.fullmatch(cycle):
        what = "counts its cycle from the time that it is reached, and stops at the end date"
        reader.warn(event, what, "Camunda 7 counts back from the end. Give a start instead.")
    elif _COUNTED_FROM_A_START.fullmatch(cycle) and not _interrupts(event):
        what = "counts the start of its cycle as one of the firings"
        reader.warn(event, what, "Camunda 7 fires once more. For that, add 1 to the count.")


def _warn_of_a_schedule(reader: Reader, event: Element) -> None:
    """Warn of a timer start that fires at certain hours or on certain days."""
    is_a_start = event.tag == "startEvent" and reader.parents[event] is reader.process
    if is_a_start and _has(event, "timer") and set((reader.cron or "").split()[1:]) - {"*"}:
        what = f"starts at {reader.cron!r} in UTC, unless you pass schedule= to from_bpmn"
        hint = "Camunda 7 follows its server's zone, and counts a period from the deployment."
        reader.warn(event, what, hint)


# These look at elements without noting them as read, which is for the modules that run them.


def _has(event: Element, kind: str) -> bool:
    return event.find(f"{kind}EventDefinition") is not None


def _mapped(node: Element, way: str) -> set[str]:
    """Return the names that Camunda 7's mappings set. `way` is "input" or "output"."""
    parts = node.iterfind("extensionElements/*/*")
    return {part.attrib.get("name", "") for part in parts if part.tag == f"camunda:{way}Parameter"}


def _has_an_end_listener(node: Element) -> bool:
    parts = node.iterfind("extensionElements/*")
    return any(p.tag == "camunda:executionListener" and hooks.moment_of(p) == "end" for p in parts)


def _names_in(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])\w+", text))


def _read_by(event: Element) -> set[str]:
    """Return the names that an event's condition or time may read."""
    definitions = [part for part in event if part.tag.endswith("EventDefinition")]
    return _names_in(" ".join(text for part in definitions for text in part.itertext()))


def _message(reader: Reader, node: Element) -> Element | None:
    """Return the declaration of the message that a task or an event refers to, if any."""
    holder = next(node.iterfind("messageEventDefinition"), node)
    return reader.index.get(elements.ref(holder.attrib.get("messageRef")))


def _name(message: Element) -> str:
    return elements.name_of(message) or message.attrib.get("id", "")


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


def _stoppers(reader: Reader, activity: Element, within: _StoppersByScope) -> list[Element]:
    """List the boundaries, event subprocesses' starts and terminate ends that stop an activity."""
    if activity not in reader.hosts:
        return []
    around = (activity, *_around(reader, activity))
    events = [event for part in around for event in _interrupters(reader, part)]
    inside = (event for scope in around[1:] for event in within[scope])
    # An event subprocess does not interrupt itself.
    return events + [
        event for event in inside if event.tag == "endEvent" or reader.parents[event] not in around
    ]


def _stoppers_within(reader: Reader, scope: Element) -> list[Element]:
    """List the events in a scope that stop its other work."""
    handlers = filter(_is_an_interrupting_handler, scope)
    starts = [start for handler in handlers for start in handler.iterfind("startEvent")]
    ends = [part for part in scope if _has(part, "terminate")]
    return starts + ends if ends and _forks(reader, list(scope)) else starts


def _is_an_interrupting_handler(node: Element) -> bool:
    is_a_handler = flag(node, "triggeredByEvent") and not _undoes(node)
    return is_a_handler and any(map(_interrupts, node.iterfind("startEvent")))


def _around(reader: Reader, node: Element) -> Iterator[Element]:
    """Yield the subprocesses that a node is in, innermost first, and then the process."""
    while node in reader.parents:
        node = reader.parents[node]
        yield node
