"""Reading one process into a draft: its nodes, then the flows between them."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from orchestra.core.graph.document import BEGIN, begin_of
from orchestra.core.graph.fields import Raw
from orchestra.formats.bpmn import (
    accounting,
    activities,
    ad_hoc,
    cluster,
    departures,
    drawing,
    elements,
    events,
    extras,
    forms,
    formulas,
    gaps,
    listeners,
    mappings,
    refusals,
)
from orchestra.formats.bpmn.dialects import Dialect
from orchestra.formats.bpmn.elements import child, flag
from orchestra.formats.bpmn.reader import Reader
from orchestra.formats.bpmn.xml import File
from orchestra.formats.unread import forget_reading, note_read

_GATEWAYS: dict[str, Raw] = {
    "exclusiveGateway": {"kind": "gateway", "split": "first"},
    "parallelGateway": {"kind": "gateway", "join": "all"},
    "inclusiveGateway": {"kind": "gateway", "join": "reachable"},
    "complexGateway": {"kind": "gateway"},
    "eventBasedGateway": {"kind": "race"},
}
_EVENTS = {
    "startEvent": events.start,
    "boundaryEvent": events.boundary,
    "intermediateCatchEvent": events.catch,
    "intermediateThrowEvent": events.throw,
    "endEvent": events.throw,
}


def read(
    file: File, process: Element, dialect: Dialect, ids: Mapping[Element, str] | None = None
) -> Reader:
    """Read a process, and return the reader, which holds the draft and all that was found.

    Events are read after the other nodes, because a boundary event needs its activity. `ids`
    gives elements' nodes other ids than the file's.
    """
    forget_reading(file.root)  # Another process of the file may have been read before.
    reader = Reader(file, note_read(process), dialect, ids or {})
    reader.draft.from_a_file.is_for_another_engine = not dialect.is_export
    reader.draft.add_node("begin", BEGIN)
    for element in (process, *reader.parents):
        refusals.check(reader, element)
        if element.tag in ("dataObject", "property") and element.get("name", "_")[:1] != "_":
            # A declared variable starts as null, so that reading it early is no error.
            reader.options["variables"][mappings.variable_name(reader, element)] = None
    nodes = [element for element in reader.parents if element.tag in elements.NODES]
    for element in sorted(nodes, key=lambda element: element.tag in _EVENTS):
        _read_node(reader, note_read(element))
    listeners.add_to_process(reader)
    forms.note_starters(reader)
    for element in reader.parents:
        if element.tag == "sequenceFlow":
            _read_flow(reader, note_read(element))
        elif element.tag == "association":
            _wire_compensation(reader, element)
    _wire_links(reader, nodes)
    for container in (process, *(node for node in nodes if node.tag in elements.SCOPES)):
        _wire_beginning(reader, container)
    departures.report(reader, nodes)
    extras.apply(reader)
    gaps.find(reader)
    cluster.report(reader)
    accounting.report(reader)
    drawing.read(reader)
    return reader


def _read_node(reader: Reader, element: Element) -> None:
    """Add the nodes for one element, by handing it to the module that reads its type.

    A receive task or an event that instantiates the process becomes a message beginning.
    """
    # Whether the element starts an instance, as it does after an instantiating gateway.
    opens = any(flag(race, "instantiate") for race in reader.races_before(element))
    message = child(element, "messageEventDefinition", "signalEventDefinition")
    if element.tag == "receiveTask":
        opens = opens or flag(element, "instantiate")
        message = element
    if opens and message is not None and not reader.scope(element):
        # The element gets an exit and no entry, so `_read_flow` leads no flow into it.
        reader.exits[element] = events.begin_on(reader, element, message, "")
        if reader.boundaries[element]:
            reader.complain(element, "starts the process and has boundaries", "Use a start event.")
    elif element.tag == "eventBasedGateway" and flag(element, "instantiate"):
        pass  # The events that follow it are beginnings.
    elif element.tag in _GATEWAYS:
        listeners.place_gateway(reader, element, _GATEWAYS[element.tag])
    elif element.tag in _EVENTS:
        _EVENTS[element.tag](reader, element)
        listeners.surround_event(reader, element)
        if element.tag == "startEvent" and not reader.scope(element):
            forms.note(reader, element, forms.START)
    else:
        activities.read(reader, element)


def _read_flow(reader: Reader, flow: Element) -> None:
    """Add a sequence flow, from the last node of its source to the first node of its target."""
    source, target = ends = reader.ends(flow)
    joins_nodes = all(end in reader.parents and end.tag in elements.NODES for end in ends)
    if source is None or target is None or not joins_nodes:
        reader.complain(flow, "does not join two nodes of this process", "Connect it again.")
    # Only an element that instantiates the process has no entry. See `_read_node`.
    elif target not in reader.entries:
        if not (flag(source, "instantiate") or source.tag == "startEvent"):
            reader.complain(flow, "leads into a start", "Lead it to the node that follows.")
        elif source in reader.exits:
            # A start event leads into a beginning. Validating the graph reports that flow.
            reader.chain(reader.exits[source], reader.exits.get(target, BEGIN))
    elif source in reader.exits:
        condition: Raw = {}
        if reader.find(source.get("default")) is flow:
            condition = {"default": True}
        elif when := _condition(reader, flow, source):
            condition = {"when": when}
        first = listeners.add_to_flow(reader, flow, source, reader.entries[target])
        reader.draft.add_flow(reader.exits[source], first, **condition)
        extras.apply_to_flow(reader, flow)


def _condition(reader: Reader, flow: Element, source: Element) -> str:
    """Return a flow's condition, or "". BPMN ignores conditions after a parallel gateway."""
    if source.tag == "parallelGateway":
        return ""
    if when := formulas.formal(reader, child(flow, "conditionExpression")):
        when.flow = flow.get("id", "")
    return when


def _wire_compensation(reader: Reader, association: Element) -> None:
    """Turn an association between a boundary event and its compensation handler into a flow."""
    ends = reader.ends(association)
    # An association may be drawn in either direction.
    for event, handler in (ends, ends[::-1]):
        if event is None or handler not in reader.hosts or event.tag != "boundaryEvent":
            continue
        has_no_flow = all(way.tag == "association" for way in reader.incoming[handler])
        if event in reader.exits and handler is not None and has_no_flow:
            reader.chain(reader.exits[event], reader.entries[handler])
            # With something incoming, the handler is not started along with its scope.
            reader.incoming[handler].append(association)
            # A boundary on each item lies within the activity's own scope. So must its handler.
            inner = reader.draft.scopes[reader.exits[event]]
            entry = next(n for n in reader.draft.nodes if n["id"] == reader.entries[handler])
            entry["scope"] = inner


def _wire_links(reader: Reader, nodes: list[Element]) -> None:
    """Add a flow from each link throw event to the catch event with its name in the same scope."""
    links = {node: name for node in nodes if (name := events.link_name(node)) is not None}
    catches = [event for event in links if event.tag == "intermediateCatchEvent"]
    targets = {(reader.parents[catch], links[catch]): catch for catch in catches}
    for event, name in links.items():
        throws = event.tag == "intermediateThrowEvent" and event in reader.exits
        if (target := targets.get((reader.parents[event], name))) is None:
            what = f"links to {name[:80]!r}, which nothing catches"
            reader.complain(event, what, "Add that link.")
        elif throws and target in reader.entries:
            reader.chain(reader.exits[event], reader.entries[target])
        elif event.tag == "intermediateCatchEvent" and target is not event:
            what = f"catches the link {name[:80]!r}, but only {target.get('id')!r} gets its tokens"
            reader.warn(event, what, "A link has one target, so rename one, or fork after it.")


def _wire_beginning(reader: Reader, container: Element) -> None:
    """Join the beginning of a process or subprocess with no start event to its first nodes.

    As BPMN specifies, those are the nodes that no flow leads to. If there are start events, only
    report any second one that waits for no message.
    """
    scope = None if container is reader.process else reader.id(container)
    nodes = [element for element in container if element.tag in elements.NODES]
    starts = [node for node in nodes if node.tag == "startEvent" or flag(node, "instantiate")]
    plain = [node for node in starts if reader.entries.get(node) == BEGIN]
    for extra in plain[1:]:
        reader.complain(extra, "is a second start with no message", "Keep one, or give it one.")
    if starts:
        return
    firsts = [node for node in nodes if not (_is_aside(node) or reader.incoming[node])]
    if container.tag == "adHocSubProcess" and firsts:
        ad_hoc.wire(reader, container, firsts)
        return
    for node in firsts:
        reader.chain(begin_of(scope), reader.entries[node])
    # An empty process or subprocess gets one node, which a token passes straight through.
    if not nodes:
        reader.chain(begin_of(scope), reader.add(container, scope, {"kind": "gateway"}, "empty"))


def _is_aside(node: Element) -> bool:
    """Say whether a node needs no incoming flow, and runs only when it is triggered."""
    is_a_handler = flag(node, "triggeredByEvent") or flag(node, "isForCompensation")
    return is_a_handler or node.tag == "boundaryEvent" or events.link_name(node) is not None
