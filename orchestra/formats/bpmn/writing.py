"""Writing a graph as a BPMN file with a layout.

What BPMN cannot express goes into `orchestra:options`. To find that, the plain file is read back
and compared with the graph. So the options never repeat, and never override, anything that an
analyst can edit.
"""

import json
import re
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from django.utils import translation
from isodate import duration_isoformat

from orchestra.core.diagram.captions import Captions, Labels
from orchestra.core.diagram.layout import lay_out
from orchestra.core.expressions import FEEL, JUEL, untagged
from orchestra.core.graph import specs
from orchestra.core.graph.compiler import compile_draft
from orchestra.core.graph.document import Flow, begin_of
from orchestra.core.graph.fields import Frozen, Raw
from orchestra.core.graph.graph import Graph
from orchestra.formats.bpmn import extras, xml
from orchestra.formats.bpmn.loading import load

NAMESPACES = {
    f"xmlns:{prefix}".rstrip(":"): name
    for name, prefix in reversed(xml.PREFIXES.items())
    if prefix not in ("spiffworkflow:", "drools:")
}
NAMESPACES["xmlns:camunda"] = "http://camunda.org/schema/1.0/bpmn"
NAMESPACES["xmlns:xsi"] = "http://www.w3.org/2001/XMLSchema-instance"
NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# The ids that `export` and `_diagram` give to their own elements.
_FIXED_IDS = ("definitions", "diagram", "plane")


class Exporter:
    """Builds the XML elements for a graph's nodes. `ids` maps node and flow ids to XML ids."""

    def __init__(
        self, graph: Graph, labels: Labels, root: Element, process: Element, ids: dict[str, str]
    ) -> None:
        self.graph = graph
        self.root = root
        self.process = process
        self.ids = ids
        self.captions = Captions(graph, labels, translation)
        self._made: dict[str, Element] = {}
        self._named: dict[tuple[str, ...], str] = {}

    def container(self, scope: str | None) -> Element:
        """Return the XML element that holds a scope's nodes: a subprocess, or the process."""
        return self.node(self.graph.nodes[scope]) if scope else self.process

    def node(self, node: specs.NodeSpec) -> Element:
        """Return a node's element, making it and its enclosing subprocesses at first use."""
        if node.id not in self._made:
            attributes = {"id": self.ids[node.id], "orchestra:id": node.id}
            if name := self.captions.of_node(node):
                attributes["name"] = name
            element = SubElement(self.container(node.scope), self._tag(node), attributes)
            self._made[node.id] = element
            self._describe(element, node)
        return self._made[node.id]

    def _tag(self, node: specs.NodeSpec) -> str:
        """Choose the BPMN element for a node. BPMN allows a boundary event only on an activity."""
        if isinstance(node, specs.BoundarySpec):
            attachable = isinstance(self.graph.nodes[node.host], specs.ActivitySpec)
            return "boundaryEvent" if attachable else "intermediateThrowEvent"
        if isinstance(node, specs.StartSpec) and (node.message or node.id == begin_of(node.scope)):
            return "startEvent"
        if isinstance(node, specs.GatewaySpec):
            conditional = any(f.conditional or f.default for f in self.graph.outgoing[node.id])
            plain = "parallel" if node.join == "all" and not conditional else "inclusive"
            return f"{'exclusive' if node.split == 'first' else plain}Gateway"
        return node.traits.bpmn_element

    def _describe(self, element: Element, node: Any) -> None:
        """Write those of a node's options that BPMN has attributes or child elements for."""
        if element.tag == "boundaryEvent":
            element.set("attachedToRef", self.ids[node.host])
            element.set("cancelActivity", str(node.interrupt).lower())
        # A boundary that `_tag` could not attach is written as a throw event. It gets no event
        # definition, since other tools would take that for something to throw.
        if element.tag == "boundaryEvent" or not isinstance(node, specs.BoundarySpec):
            self._trigger(element, node)
        if isinstance(node, specs.ReceiveSpec):
            element.set("messageRef", self._name("message", node.message, node.match))
        if isinstance(node, specs.CallSpec):
            element.set("calledElement", _process_id(node.workflow))
        if isinstance(node, specs.TaskSpec) and isinstance(node.groups, tuple) and node.groups:
            element.set("camunda:candidateGroups", ",".join(node.groups))
        if each := getattr(node, "for_each", None):
            loop = SubElement(element, "multiInstanceLoopCharacteristics")
            loop.set("isSequential", str(each.concurrency == 1).lower())
            loop.set("camunda:collection", _in_file_syntax(each.over, "items"))
            loop.set("camunda:elementVariable", each.item)

    def _trigger(self, element: Element, node: Any) -> None:
        """Add the event definition, such as a timer or a message, if the node has one."""
        kind = node.traits.bpmn_event
        if isinstance(node, specs.EndSpec) and node.error:
            kind = "error"
        elif isinstance(node, specs.EndSpec) and node.terminate:
            kind = "terminate"
        elif isinstance(node, specs.StartSpec | specs.SendSpec) and node.message:
            kind = "signal" if getattr(node, "broadcast", False) else "message"
        if kind is None:
            return
        definition = SubElement(element, f"{kind}EventDefinition")
        names = (getattr(node, option, None) for option in ("message", "code", "error"))
        if name := next(filter(None, names), None):
            definition.set(f"{kind}Ref", self._name(kind, name, getattr(node, "match", None)))
        elif kind == "conditional":
            holds = getattr(node, "holds", None)  # BPMN has no word for `on_change`.
            _add_expression(definition, "condition", _in_file_syntax(holds, "false"))
        elif kind == "timer":
            _add_expression(definition, *_time_of(node))

    def _name(self, tag: str, name: str, key: object) -> str:
        """Return the id of a message, signal, error or escalation, declaring it at first use."""
        # A correlation key is part of a declaration, so one name with two keys is declared twice. A
        # key that is a function cannot be written.
        identity = (tag, name, key if isinstance(key, str) else "")
        if identity not in self._named:
            self._named[identity] = id = f"{tag}.{len(self._named) + 1}"
            element = Element(tag, id=id, name=name)
            self.root.insert(0, element)
            if tag in ("error", "escalation"):
                element.set(f"{tag}Code", name)
            elif identity[2]:
                holder = SubElement(element, "extensionElements")
                SubElement(holder, "zeebe:subscription", correlationKey=f"={untagged(identity[2])}")
        return self._named[identity]


def export(graph: Graph, name: str, labels: Labels, texts: Labels | None = None) -> bytes:
    """Return a graph as the bytes of a BPMN file. `name` is the process's display name.

    `texts` has the text of each `notify` node, which is no part of the graph.
    """
    root = Element("definitions", NAMESPACES, id="definitions", targetNamespace=xml.OURS)
    ids = _xml_ids(graph)
    process = SubElement(root, "process", id=ids[":process"], isExecutable="true")
    process.attrib |= {"name": name, "orchestra:id": graph.name}
    exporter = Exporter(graph, labels, root, process, ids)
    nodes = {id: exporter.node(node) for id, node in graph.nodes.items()}
    for id, text in (texts or {}).items():
        if isinstance(graph.nodes.get(id), specs.NotifySpec):
            nodes[id].insert(0, documentation := Element("documentation"))
            documentation.text = str(text)
    flows = {flow.id: _flow(exporter, flow) for flow in graph.document.flows}
    _diagram(root, graph, labels, ids)
    _drop_what_xml_cannot_hold(root)

    # Read the plain file back. Whatever differs from the graph goes into `orchestra:options`, with
    # the order of the nodes and flows, which is part of a version's hash.
    read = compile_draft(load(tostring(root), None).draft, {})[0]
    read_flows = {flow.id: flow for flow in read.document.flows}
    for order, node in enumerate(graph.nodes.values()):
        _annotate(nodes[node.id], {"order": order} | _difference(read.nodes.get(node.id), node))
    for order, flow in enumerate(graph.document.flows):
        _annotate(flows[flow.id], {"order": order} | _difference(read_flows.get(flow.id), flow))
    options = graph.document.dump().get("options", {})
    _annotate(process, options | {"variables": json.loads(options.get("variables", "{}"))})
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _drop_what_xml_cannot_hold(root: Element) -> None:
    """Put a space in place of each control character. The options keep those that matter."""
    for element in root.iter():
        element.text = element.text and NOT_IN_XML.sub(" ", element.text)
        for name, value in element.items():
            element.set(name, NOT_IN_XML.sub(" ", value))


def _add_expression(parent: Element, tag: str, text: str) -> None:
    SubElement(parent, tag, {"xsi:type": "tFormalExpression"}).text = text


def _time_of(timer: Any) -> tuple[str, str]:
    """Return the tag and the text of the element that says when a timer or a timeout fires."""
    if getattr(timer, "every", None):
        return "timeCycle", f"R{timer.times or ''}/{duration_isoformat(timer.every)}"
    if timer.after is not None:
        return "timeDuration", duration_isoformat(timer.after)
    cycle = getattr(timer, "cycle", None)
    at = cycle or getattr(timer, "at", None) or getattr(timer, "until", None)
    expression = untagged(at) if isinstance(at, str) else "now()"
    # A time in months is stored as a quoted text, and other engines need it bare.
    if fixed := re.fullmatch(r'"((R\d*/)?P[^"]+)"', expression):
        return "timeCycle" if cycle else "timeDuration", fixed[1]
    return "timeCycle" if cycle else "timeDate", f"={expression}"


def _in_file_syntax(expression: object, placeholder: str = "") -> str:
    """Return an expression as a BPMN file spells it: `=…` for FEEL, and `${…}` for JUEL.

    A Python function cannot be written, and gives `placeholder`.
    """
    if not isinstance(expression, str):
        return placeholder
    if expression.startswith(FEEL):
        return f"={untagged(expression)}"
    return f"${{{untagged(expression)}}}" if expression.startswith(JUEL) else expression


def _xml_ids(graph: Graph) -> dict[str, str]:
    """Map each node and flow id to a unique, valid XML id. The process's is made from its name."""
    xml_ids = {":process": _process_id(graph.name)}
    taken = {*_FIXED_IDS, xml_ids[":process"]}
    for id in (*graph.nodes, *(flow.id for flow in graph.document.flows)):
        wanted = _as_an_id(id)
        while wanted in taken:
            wanted += "_"
        taken.add(xml_ids.setdefault(id, wanted))
    return xml_ids


def _process_id(workflow: str) -> str:
    """Return the id of a workflow's process, by which the export of a caller names it too."""
    is_valid = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.-]*", workflow)
    # The ids of messages and of shapes end so.
    may_be_taken = re.search(r"\.([0-9]+|shape|edge)$", workflow)
    id = workflow if is_valid and not may_be_taken else _as_an_id(workflow)
    return f"{id}_" if id in _FIXED_IDS else id


def _as_an_id(name: str) -> str:
    """Return an XML id that is like a name. It has no dot, and does not start with a digit."""
    id = re.sub(r"[^A-Za-z0-9_]+", "_", name)
    return f"_{id}" if id[0].isdigit() else id


def _flow(exporter: Exporter, flow: Flow) -> Element:
    """Add a flow's <sequenceFlow>, with any condition, and return the element."""
    ids = exporter.ids
    scope = exporter.graph.nodes[flow.source].scope
    ends = {"id": ids[flow.id], "sourceRef": ids[flow.source], "targetRef": ids[flow.target]}
    element = SubElement(exporter.container(scope), "sequenceFlow", ends)
    source = exporter.node(exporter.graph.nodes[flow.source])
    if flow.default and source.tag.endswith(("Event", "eventBasedGateway")):
        element.set("name", "otherwise")  # These have no default flow, so the options say it.
    elif flow.default:
        source.set("default", ids[flow.id])
    elif condition := extras.spell_outcome(flow.on) if flow.on else flow.when:
        caption = untagged(condition) if isinstance(condition, str) else "if …"
        element.set("name", flow.on or caption)
        if isinstance(condition, str):
            _add_expression(element, "conditionExpression", _in_file_syntax(condition))
    return element


def _diagram(root: Element, graph: Graph, labels: Labels, ids: dict[str, str]) -> None:
    """Lay the graph out, and add the shapes and edges to the file."""
    layout = lay_out(graph, Captions(graph, labels, translation))
    diagram = SubElement(root, "bpmndi:BPMNDiagram", id="diagram")
    plane = SubElement(diagram, "bpmndi:BPMNPlane", id="plane", bpmnElement=ids[":process"])
    for id, box in layout.nodes.items():
        shape = SubElement(plane, "bpmndi:BPMNShape", id=f"{ids[id]}.shape", bpmnElement=ids[id])
        if graph.nodes[id].traits.is_scope:
            shape.set("isExpanded", "true")
        SubElement(shape, "dc:Bounds", {name: str(round(n)) for name, n in box._asdict().items()})
    for id, way in layout.flows.items():
        edge = SubElement(plane, "bpmndi:BPMNEdge", id=f"{ids[id]}.edge", bpmnElement=ids[id])
        for x, y in way:
            SubElement(edge, "di:waypoint", x=str(round(x)), y=str(round(y)))


def _difference(read: Frozen | None, wanted: Frozen) -> Raw:
    """Return the options in which `wanted` differs from what was read back. None removes one."""
    was, now = (
        part.model_dump(mode="json", exclude_defaults=True) if part else {}
        for part in (read, wanted)
    )
    return {name: now.get(name) for name in {**was, **now} if was.get(name) != now.get(name)}


def _annotate(element: Element, options: Raw) -> None:
    text = json.dumps(options, ensure_ascii=False)
    element.set("orchestra:options", NOT_IN_XML.sub(lambda found: json.dumps(found[0])[1:-1], text))
