"""Start, intermediate, boundary and end events."""

from xml.etree.ElementTree import Element

from orchestra.core.graph.document import begin_of
from orchestra.core.graph.fields import Raw
from orchestra.formats.bpmn import elements, mappings, timers, triggers
from orchestra.formats.bpmn.elements import child, flag, text
from orchestra.formats.bpmn.reader import Reader
from orchestra.formats.bpmn.triggers import PASS_THROUGH, kind_of
from orchestra.formats.unread import note_all_read


def start(reader: Reader, event: Element) -> None:
    scope = reader.scope(event)
    parent = reader.parents[event]
    definitions = _one_of(reader, event)
    if event.get("orchestra:id") == begin_of(scope):
        reader.place(event, begin_of(scope))
    elif flag(parent, "triggeredByEvent") and parent is not reader.process:
        outer = reader.scope(parent)
        nodes = _watchers(reader, event, definitions, flag(event, "isInterrupting", True))
        outputs = mappings.of_a_start_after_inputs(reader, event, nodes[0], scope)
        for index, node in enumerate(nodes):
            id = reader.add(event, outer, node | {"host": begin_of(outer)}, str(index or ""))
            reader.chain(id, reader.entries[parent])
        reader.place(event, begin_of(scope), *outputs, *mappings.after(reader, event, scope))
    elif not scope and definitions and {*map(kind_of, definitions)} <= {"message", "signal"}:
        ids = [
            begin_on(reader, event, definition, str(index or ""))
            for index, definition in enumerate(definitions)
        ]
        _merge(reader, event, scope, ids)
    else:
        node = _opening(reader, event, definitions) if definitions else PASS_THROUGH
        opening = reader.add(event, scope, node)
        reader.place(event, begin_of(scope), opening, *mappings.after(reader, event, scope))


def begin_on(reader: Reader, element: Element, definition: Element, suffix: str) -> str:
    name = triggers.message(reader, element, definition)["message"]
    mappings.warn_of_the_payload(reader, element)
    return reader.add(element, None, {"kind": "begin", "message": name}, suffix)


def _opening(reader: Reader, event: Element, definitions: list[Element]) -> Raw:
    kinds = [kind_of(definition) for definition in definitions]
    if kinds == ["conditional"]:
        return triggers.waiter(reader, event, definitions[0])
    if kinds != ["timer"] or reader.scope(event):
        reader.complain(event, f"cannot start on {' or '.join(kinds)} here", "Change its type.")
    elif cron := timers.as_cron(text(child(definitions[0], "timeCycle"))):
        reader.cron = cron
    else:
        note_all_read(definitions[0])
        hint = "Give it a cycle that is a cron line, or pass schedule= to from_bpmn."
        reader.needs_schedule = reader.problem(event, "has a time that is no schedule", hint)
    return PASS_THROUGH


def boundary(reader: Reader, event: Element) -> None:
    scope = reader.scope(event)
    host = reader.find(event.get("attachedToRef"))
    is_beside = host is not None and reader.parents.get(host) is reader.parents[event]
    if host is None or host not in reader.hosts or not is_beside:
        reader.complain(event, "is attached to no activity beside it", "Attach it again.")
        reader.place(event, reader.add(event, scope, PASS_THROUGH))
        return
    nodes = _watchers(reader, event, _one_of(reader, event), flag(event, "cancelActivity", True))
    ids = []
    for index, node in enumerate(nodes):
        # Each item or round is compensated on its own; all else watches the whole.
        on = reader.id(host) if node["kind"] == "compensation" else reader.hosts[host]
        ids.append(
            reader.add(event, reader.draft.scopes[on], node | {"host": on}, str(index or ""))
        )
    _merge(reader, event, scope, ids)


def _watchers(reader: Reader, event: Element, found: list[Element], interrupt: bool) -> list[Raw]:
    if not found:
        reader.complain(event, "has nothing to catch", "Give it a type, such as a timer.")
    nodes = [triggers.watcher(reader, event, definition, interrupt) for definition in found]
    return nodes or [{"kind": "escalation"}]


def _one_of(reader: Reader, event: Element) -> list[Element]:
    found = reader.definitions(event)
    if len(found) > 1 and flag(event, "parallelMultiple"):
        reader.refuse(event, "it needs several events at once", "Wait at an intermediate event.")
    return found


def _merge(reader: Reader, event: Element, scope: str | None, ids: list[str]) -> None:
    outputs = mappings.after(reader, event, scope)
    if len(ids) > 1 or reader.incoming[event]:
        merged = reader.add(event, scope, PASS_THROUGH, "any")
        for id in ids:
            reader.chain(id, merged)
        ids = [merged]
    reader.place(event, *ids, *outputs)


def catch(reader: Reader, event: Element) -> None:
    scope = reader.scope(event)
    nodes = [triggers.waiter(reader, event, definition) for definition in reader.definitions(event)]
    if len(nodes) > 1:
        id = reader.add(event, scope, {"kind": "scope"})
        fork = reader.add(
            event, id, PASS_THROUGH if flag(event, "parallelMultiple") else {"kind": "race"}, "of"
        )
        reader.chain(begin_of(id), fork)
        for index, node in enumerate(nodes, 1):
            reader.chain(fork, reader.add(event, id, node, str(index)))
    else:
        id = reader.add(event, scope, nodes[0] if nodes else PASS_THROUGH)
    reader.place(event, id, *mappings.after(reader, event, scope))


def throw(reader: Reader, event: Element) -> None:
    scope = reader.scope(event)
    end = {"kind": "end"} if event.tag == "endEvent" else None
    nodes: list[Raw] = []
    for definition in reader.definitions(event):
        if not end or (kind := kind_of(definition)) not in ("terminate", "error", "cancel"):
            nodes.append(triggers.thrower(reader, event, definition))
        elif kind == "terminate":
            end = {**end, "terminate": True}  # type: ignore[dict-item]
        else:
            if kind == "cancel":
                nodes.append({"kind": "compensate", "terminate": True})
            end = {**end, "error": triggers.code(reader, definition) or "error"}
    if end:
        nodes.append(end)
    elif not nodes:
        nodes.append(PASS_THROUGH)
    # A handler is bound by the element's id; failing that, `end_node` should be that id.
    own = next((node for node in nodes if node["kind"] == "step"), nodes[-1])
    if own["kind"] in ("step", "send"):
        reader.draft.from_a_file.replaceable[reader.id(event)] = {}
    is_wrapped = own["kind"] == "step" and mappings.is_mapped_around(reader, event)
    ids = []
    for number, node in enumerate(nodes, 1):
        if node is own and is_wrapped:
            ids.append(_within_its_mappings(reader, event, node))
        else:
            ids.append(reader.add(event, scope, node, "" if node is own else str(number)))
    if is_wrapped:
        reader.place(event, *ids)
        return
    before = mappings.before(reader, event, scope) if own["kind"] == "step" else []
    after = mappings.after(reader, event, scope)
    reader.place(event, *before, *(after + ids if end else ids + after))


def _within_its_mappings(reader: Reader, event: Element, step: Raw) -> str:
    """Put an event's step in a scope, so that its inputs end with it."""
    sealed = mappings.lets_only_outputs_out(event, "step")
    around = {"kind": "scope", "private": True, "sealed": sealed}
    whole = reader.add(event, reader.scope(event), around, "all")
    before = mappings.before(reader, event, whole)
    after = mappings.out_of(reader, event, whole)
    reader.chain(begin_of(whole), *before, reader.add(event, whole, step), *after)
    return whole


def link_name(reader: Reader, event: Element) -> str | None:
    link = child(event, "linkEventDefinition")
    return None if link is None else elements.name_of(link) or elements.name_of(event)
