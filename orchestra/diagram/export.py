"""A graph as a BPMN file with a layout.

What BPMN cannot say goes into `orchestra:options`. That is found by reading the plain file back, so
it never repeats, and so never overrides, what an analyst can edit.
"""

import json
import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from orchestra.diagram.export_nodes import Exporter
from orchestra.diagram.layout import lay_out
from orchestra.graph import bpmn
from orchestra.graph.bpmn import extras, xml
from orchestra.graph.compiler import compile_draft
from orchestra.graph.document import Flow
from orchestra.graph.fields import Frozen, Raw
from orchestra.graph.graph import Graph
from orchestra.graph.workflow import Definition

NAMESPACES = {
    f"xmlns:{prefix}".rstrip(":"): name for name, prefix in reversed(xml.PREFIXES.items())
}
NAMESPACES["xmlns:camunda"] = "http://camunda.org/schema/1.0/bpmn"
NAMESPACES["xmlns:xsi"] = "http://www.w3.org/2001/XMLSchema-instance"


def export(definition: Definition) -> bytes:
    graph = definition.graph
    root = Element("definitions", NAMESPACES, id="definitions", targetNamespace=xml.OURS)
    ids = _xml_ids(
        [":process", *graph.nodes, *(flow.id for flow in graph.document.flows)], graph.name
    )
    process = SubElement(root, "process", id=ids[":process"], isExecutable="true")
    process.attrib |= {"name": str(definition.workflow.label), "orchestra:id": graph.name}
    exporter = Exporter(graph, root, process, ids)
    nodes = {id: exporter.node(node) for id, node in graph.nodes.items()}
    flows = {flow.id: _flow(exporter, flow) for flow in graph.document.flows}
    _diagram(root, graph, ids)

    read = compile_draft(bpmn.load(tostring(root), None).draft, {})[0]
    read_flows = {flow.id: flow for flow in read.document.flows}
    for order, node in enumerate(graph.nodes.values()):
        _annotate(nodes[node.id], {"order": order} | _difference(read.nodes.get(node.id), node))
    for order, flow in enumerate(graph.document.flows):
        _annotate(flows[flow.id], {"order": order} | _difference(read_flows.get(flow.id), flow))
    options = graph.document.dump().get("options", {})
    _annotate(process, options | {"variables": json.loads(options.get("variables", "{}"))})
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _xml_ids(ids: list[str], name: str) -> dict[str, str]:
    found: dict[str, str] = {}
    taken = {"definitions", "diagram", "plane"}
    for id in ids:
        wanted = re.sub(r"[^A-Za-z0-9_]+", "_", name if id == ":process" else id)
        wanted = "_" * wanted[0].isdigit() + wanted
        while wanted in taken:
            wanted += "_"
        taken.add(found.setdefault(id, wanted))
    return found


def _flow(exporter: Exporter, flow: Flow) -> Element:
    ids, scope = exporter.ids, exporter.graph.nodes[flow.source].scope
    ends = {"id": ids[flow.id], "sourceRef": ids[flow.source], "targetRef": ids[flow.target]}
    element = SubElement(exporter.container(scope), "sequenceFlow", ends)
    if flow.default:
        exporter.node(exporter.graph.nodes[flow.source]).set("default", ids[flow.id])
    elif condition := extras.spell_outcome(flow.on) if flow.on else flow.when:
        element.set("name", flow.on or (condition if isinstance(condition, str) else "if …"))
        if isinstance(condition, str):
            exporter.formal(element, "conditionExpression", condition)
    return element


def _diagram(root: Element, graph: Graph, ids: dict[str, str]) -> None:
    layout, diagram = lay_out(graph), SubElement(root, "bpmndi:BPMNDiagram", id="diagram")
    plane = SubElement(diagram, "bpmndi:BPMNPlane", id="plane", bpmnElement=ids[":process"])
    for id, box in layout.nodes.items():
        shape = SubElement(plane, "bpmndi:BPMNShape", id=f"{ids[id]}.shape", bpmnElement=ids[id])
        if graph.nodes[id].kind == "scope":
            shape.set("isExpanded", "true")
        SubElement(shape, "dc:Bounds", {name: str(round(n)) for name, n in box._asdict().items()})
    for id, way in layout.flows.items():
        edge = SubElement(plane, "bpmndi:BPMNEdge", id=f"{ids[id]}.edge", bpmnElement=ids[id])
        for x, y in way:
            SubElement(edge, "di:waypoint", x=str(round(x)), y=str(round(y)))


def _difference(read: Frozen | None, wanted: Frozen) -> Raw:
    was, now = (
        part.model_dump(mode="json", exclude_defaults=True) if part else {}
        for part in (read, wanted)
    )
    return {name: now.get(name) for name in {**was, **now} if was.get(name) != now.get(name)}


def _annotate(element: Element, options: Raw) -> None:
    element.set("orchestra:options", json.dumps(options, ensure_ascii=False))
