"""Start, intermediate, boundary and end events.

An event's definitions are its BPMN children that give its type, such as a timer or a message. A
beginning is the node at which an instance or a scope starts.
"""

import re
from xml.etree.ElementTree import Element

from orchestra.core.graph.document import begin_of
from orchestra.core.graph.fields import Raw
from orchestra.formats.bpmn import elements, mappings, timers, triggers
from orchestra.formats.bpmn.elements import child, flag, text
from orchestra.formats.bpmn.reader import Reader
from orchestra.formats.bpmn.triggers import PASS_THROUGH, kind_of
from orchestra.formats.unread import note_all_read


def start(reader: Reader, event: Element) -> None:
    """Add the nodes for a start event.

    In an event subprocess, it becomes boundaries that watch the enclosing scope. A top-level
    message or signal start becomes a beginning of its own. Any other start follows the beginning of
    its scope.
    """
    scope = reader.scope(event)
    parent = reader.parents[event]
    definitions = _alternative_definitions(reader, event)
    # An export writes a scope's own beginning as a start event. That node exists already.
    if event.get("orchestra:id") == begin_of(scope):
        reader.place(event, begin_of(scope))
    elif flag(parent, "triggeredByEvent") and parent is not reader.process:
        outer = reader.scope(parent)
        nodes = _watchers(reader, event, definitions, flag(event, "isInterrupting", True))
        outputs = mappings.add_outputs_of_event_subprocess(reader, event, nodes[0], scope)
        for index, node in enumerate(nodes):
            # A boundary watches a whole scope by naming the scope's beginning as its host.
            id = reader.add(event, outer, node | {"host": begin_of(outer)}, str(index or ""))
            reader.chain(id, reader.entries[parent])
        reader.place(event, begin_of(scope), *outputs, *mappings.add_outputs(reader, event, scope))
    elif not scope and definitions and {*map(kind_of, definitions)} <= {"message", "signal"}:
        ids = [
            begin_on(reader, event, definition, str(index or ""))
            for index, definition in enumerate(definitions)
        ]
        _merge(reader, event, scope, ids)
    else:
        node = _first_node(reader, event, definitions) if definitions else PASS_THROUGH
        opening = reader.add(event, scope, node)
        reader.place(event, begin_of(scope), opening, *mappings.add_outputs(reader, event, scope))


def begin_on(reader: Reader, element: Element, definition: Element, suffix: str) -> str:
    """Add a beginning at which a message or a signal starts an instance, and return its id."""
    options = triggers.message(reader, element, definition)
    if options["named"]:
        what = "starts on a message whose name is computed"
        reader.complain(element, what, "Give it a fixed name, since there are no variables yet.")
    name = options["message"]
    mappings.warn_of_the_payload(reader, element)
    return reader.add(element, None, {"kind": "begin", "message": name}, suffix)


def _first_node(reader: Reader, event: Element, definitions: list[Element]) -> Raw:
    """Return the node for a conditional or timer start. A timer sets the workflow's schedule."""
    kinds = [kind_of(definition) for definition in definitions]
    if kinds == ["conditional"]:
        return triggers.waiter(reader, event, definitions[0])
    if kinds != ["timer"] or reader.scope(event):
        reader.complain(event, f"cannot start on {' or '.join(kinds)} here", "Change its type.")
    elif cron := timers.as_cron(text(child(definitions[0], "timeCycle"))):
        reader.cron = cron
    else:
        # The problem below covers the timer's parts, so they are not also reported as ignored.
        note_all_read(definitions[0])
        hint = "Give it a cycle that is a cron line, or pass schedule= to from_bpmn."
        # Kept apart from the other problems, since passing schedule= resolves it.
        reader.needs_schedule = reader.problem(event, "has a time that is no schedule", hint)
    return PASS_THROUGH


def boundary(reader: Reader, event: Element) -> None:
    """Add a boundary node for each definition of a boundary event."""
    scope = reader.scope(event)
    host = reader.find(event.get("attachedToRef"))
    is_beside = host is not None and reader.parents.get(host) is reader.parents[event]
    if host is None or host not in reader.hosts or not is_beside:
        reader.complain(event, "is attached to no activity beside it", "Attach it again.")
        # A placeholder gives the event's flows a node, so that they cause no further problems.
        reader.place(event, reader.add(event, scope, PASS_THROUGH))
        return
    definitions = _alternative_definitions(reader, event)
    nodes = _watchers(reader, event, definitions, flag(event, "cancelActivity", True))
    ids = []
    for index, node in enumerate(nodes):
        # Each item or loop round is compensated on its own. Other boundaries watch the whole loop.
        watched = reader.id(host) if node["kind"] == "compensation" else reader.hosts[host]
        host_scope = reader.draft.scopes[watched]
        ids.append(reader.add(event, host_scope, node | {"host": watched}, str(index or "")))
    _merge(reader, event, scope, ids)


def _watchers(
    reader: Reader, event: Element, definitions: list[Element], interrupt: bool
) -> list[Raw]:
    """Return a boundary node for each event definition, or a placeholder if there is none."""
    if not definitions:
        reader.complain(event, "has nothing to catch", "Give it a type, such as a timer.")
    nodes = [triggers.watcher(reader, event, definition, interrupt) for definition in definitions]
    return nodes or [{"kind": "escalation"}]


def _alternative_definitions(reader: Reader, event: Element) -> list[Element]:
    """Return an event's definitions, and refuse the event if it needs them all to occur."""
    definitions = reader.definitions(event)
    if len(definitions) > 1 and flag(event, "parallelMultiple"):
        reader.refuse(event, "it needs several events at once", "Wait at an intermediate event.")
    return definitions


def _merge(reader: Reader, event: Element, scope: str | None, ids: list[str]) -> None:
    """Lead an event's alternative triggers into one node, followed by its output mappings."""
    outputs = mappings.add_outputs(reader, event, scope)
    if len(ids) > 1 or reader.incoming[event]:
        merged = reader.add(event, scope, PASS_THROUGH, "any")
        for id in ids:
            reader.chain(id, merged)
        ids = [merged]
    reader.place(event, *ids, *outputs)


def catch(reader: Reader, event: Element) -> None:
    """Add the nodes for an intermediate catch event.

    An event with several definitions becomes a scope, which waits for all of them if the event is
    `parallelMultiple`, and otherwise for the first.
    """
    scope = reader.scope(event)
    nodes = [triggers.waiter(reader, event, definition) for definition in reader.definitions(event)]
    if len(nodes) > 1:
        id = reader.add(event, scope, {"kind": "scope"})
        gateway = PASS_THROUGH if flag(event, "parallelMultiple") else {"kind": "race"}
        fork = reader.add(event, id, gateway, "of")
        reader.chain(begin_of(id), fork)
        for index, node in enumerate(nodes, 1):
            reader.chain(fork, reader.add(event, id, node, str(index)))
    else:
        id = reader.add(event, scope, nodes[0] if nodes else PASS_THROUGH)
        if nodes and nodes[0]["kind"] == "timer" and _repeat(reader, event, id):
            return
    reader.place(event, id, *mappings.add_outputs(reader, event, scope))


def _repeat(reader: Reader, event: Element, timer: str) -> bool:
    """Let a token leave an intermediate timer at each firing of its cycle. Say if it has one.

    The standard is read so. Camunda and Flowable go on once, as does any event of a race.
    """
    cycle = text(child(reader.definitions(event)[0], "timeCycle"))
    is_for_an_engine = reader.dialect.is_for_an_engine
    if not cycle or cycle.startswith("R1/") or is_for_an_engine or reader.races_before(event):
        return False
    if not (plain := re.fullmatch(r"R(\d{0,6})/P[^/]+", cycle)):
        what = "a cycle with dates on an intermediate timer"
        reader.refuse(event, what, "Use a boundary timer, or a cycle such as R3/PT1H.")
        return False
    scope = reader.scope(event)

    def count(suffix: str, value: str) -> str:
        node = {"kind": "assign", "values": {"timerFirings": value}, "local": True}
        return reader.add(event, scope, node, suffix)

    fired = count("count", "timerFirings + 1")
    reader.place(
        event, count("zero", "0"), timer, fired, reader.add(event, scope, PASS_THROUGH, "on")
    )
    reader.draft.add_flow(
        fired, timer, when=f"timerFirings < {int(plain[1])}" if plain[1] else None
    )
    return True


def throw(reader: Reader, event: Element) -> None:
    """Add the nodes for a throw or end event: one for each thing thrown, and then any end."""
    scope = reader.scope(event)
    end: Raw | None = {"kind": "end"} if event.tag == "endEvent" else None
    nodes: list[Raw] = []
    for definition in reader.definitions(event):
        if not end or (kind := kind_of(definition)) not in ("terminate", "error", "cancel"):
            nodes.append(triggers.thrower(reader, event, definition))
        elif kind == "terminate":
            end["terminate"] = True
        else:
            # A cancelled transaction is compensated, and then ends with the error `CANCEL`.
            if kind == "cancel":
                nodes.append({"kind": "compensate", "terminate": True})
            code, end["coded"] = triggers.code_to_throw(reader, definition)
            end["error"] = code or "error"
            end["says"] = triggers.message_to_throw(reader, event, definition)
    if end:
        nodes.append(end)
    elif not nodes:
        nodes.append(PASS_THROUGH)
    # One node gets the element's own id: the step, to which a handler is bound by that id, or
    # else the last node, so that an instance's `end_node` names the element.
    main = next((node for node in nodes if node["kind"] == "step"), nodes[-1])
    if main["kind"] in ("step", "send"):
        # Lets the site bind a handler, which makes the node a step that runs the function.
        reader.draft.from_a_file.replaceable[reader.id(event)] = {}
    is_wrapped = main["kind"] == "step" and mappings.is_mapped_around(reader, event)
    ids = []
    for number, node in enumerate(nodes, 1):
        if node is main and is_wrapped:
            ids.append(_within_its_mappings(reader, event, node))
        else:
            ids.append(reader.add(event, scope, node, "" if node is main else str(number)))
    if is_wrapped:
        reader.place(event, *ids)
        return
    # Only a step needs nodes for its input mappings. A send has them as its own `values`.
    before = mappings.add_inputs(reader, event, scope) if main["kind"] == "step" else []
    after = mappings.add_outputs(reader, event, scope)
    # Nothing runs after an end node, so an end event's output mappings come first.
    reader.place(event, *before, *(after + ids if end else ids + after))


def _within_its_mappings(reader: Reader, event: Element, step: Raw) -> str:
    """Add a scope that runs an event's input mappings, step and output mappings. Return its id.

    The variables that the input mappings set end with the scope.
    """
    sealed = mappings.lets_only_outputs_out(event, "step")
    around = {"kind": "scope", "private": True, "sealed": sealed}
    whole = reader.add(event, reader.scope(event), around, "all")
    before = mappings.add_inputs(reader, event, whole)
    after = mappings.add_outputs_of_scope(reader, event, whole)
    reader.chain(begin_of(whole), *before, reader.add(event, whole, step), *after)
    return whole


def link_name(event: Element) -> str | None:
    """Return the name that pairs a link throw with its catch, or None if the event is no link."""
    link = child(event, "linkEventDefinition")
    return None if link is None else elements.name_of(link) or elements.name_of(event)
