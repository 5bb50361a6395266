"""A graph as SVG: with its file's coordinates if it has them, else laid out."""

import math
from functools import lru_cache
from xml.etree.ElementTree import Element, tostring

from orchestra.core.diagram import picture
from orchestra.core.diagram.captions import Captions, Labels, Translator, shape_of
from orchestra.core.diagram.geometry import LINE, Box, Layout, Point, lines_of
from orchestra.core.diagram.layout import lay_out
from orchestra.core.diagram.parts import Marks, add_flow, add_node, add_text, canvas
from orchestra.core.diagram.shapes import add
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.picture import Figure, Picture
from orchestra.core.graph.specs import BoundarySpec, NodeSpec


def draw(
    graph: Graph, marks: Marks, labels: Labels, translator: Translator, drawn: Picture | None = None
) -> str:
    """Return SVG markup in which all text is escaped. `drawn` is the picture from a BPMN file."""
    if drawn and drawn.figures:
        svg = picture.render(graph, drawn, marks, translator)
    else:
        layout = _layout(graph, tuple(labels.items()), translator, translator.get_language())
        svg = render(graph, Captions(graph, labels, translator), layout, marks)
    return tostring(svg, encoding="unicode")


@lru_cache(maxsize=64)
def _layout(
    graph: Graph, labels: tuple[tuple[str, str], ...], translator: Translator, language: str | None
) -> Layout:
    """Lay out a graph, and cache the result.

    `language` is only a part of the cache's key, since captions are translated.
    """
    return lay_out(graph, Captions(graph, dict(labels), translator))


def render(graph: Graph, captions: Captions, layout: Layout, marks: Marks) -> Element:
    """Draw a laid-out graph: its scopes, then its flows, then its other nodes."""
    translator = captions.translator
    svg = canvas(graph.name, Box(0, 0, layout.width, layout.height), translator)
    if frame := layout.called:
        group = add(svg, "g", "called")
        add(group, "rect", x=frame.x, y=frame.y, width=frame.width, height=frame.height, rx=8)
        heading = lines_of(captions.of_called(), int(frame.width / 7), 1)
        add_text(group, heading, Point(frame.x + 12, frame.y + 18), "heading")
    # Scopes lie under flows, and boundaries over their hosts.
    nodes = sorted(graph.nodes.values(), key=lambda node: isinstance(node, BoundarySpec))
    for node in (node for node in nodes if node.traits.is_scope):
        add_node(svg, _figure(graph, captions, node, layout), marks, translator)
    # Visited flows are drawn last, so that they show where flows overlap.
    for flow in sorted(graph.document.flows, key=lambda flow: flow.id in marks.visited):
        if not (way := layout.flows.get(flow.id)):
            continue
        start = _on_the_outline(graph, layout, flow.source, way[0])
        end = _on_the_outline(graph, layout, flow.target, way[-1])
        group = add_flow(svg, flow.id, [start, *way[1:-1], end], flow.id in marks.visited)
        caption = marks.captions.get(flow.source) or captions.of_flow(flow)
        ends = [
            marks.captions.get(id) or captions.of_node(graph.nodes[id])
            for id in (flow.source, flow.target)
        ]
        add(group, "title").text = " → ".join(
            filter(None, dict.fromkeys([ends[0], caption, ends[1]]))
        )
        if foot := layout.captions.get(flow.id):
            lines = lines_of(caption, 18, 2)
            add_text(group, lines, Point(foot.x, foot.y - LINE * (len(lines) - 1)))
    for node in (node for node in nodes if not node.traits.is_scope and node.id in layout.nodes):
        figure = _figure(graph, captions, node, layout)
        add_node(svg, figure, marks, translator, captioned=not isinstance(node, BoundarySpec))
        if remark := lines_of(captions.under(node), 20, 2):
            box = layout.nodes[node.id]
            add_text(svg, remark, Point(box.centre.x, box.y + box.height + LINE), "remark")
    return svg


def _on_the_outline(graph: Graph, layout: Layout, id: str, point: Point) -> Point:
    """Move a flow's end from a node's bounding box to the outline of its circle or diamond."""
    box = layout.nodes[id]
    shape = shape_of(graph, graph.nodes[id])
    # A flow that starts at the middle of a shape drops from a boundary, and is on the outline.
    if shape not in ("circle", "diamond") or point.x == box.centre.x:
        return point
    half = box.width / 2
    offset = abs(point.y - box.centre.y)
    reach = half - offset if shape == "diamond" else math.sqrt(half**2 - offset**2)
    return Point(box.centre.x + math.copysign(reach, point.x - box.centre.x), point.y)


def _figure(graph: Graph, captions: Captions, node: NodeSpec, layout: Layout) -> Figure:
    return Figure(
        id=node.id,
        shape=shape_of(graph, node),
        kind=node.kind,
        bounds=layout.nodes[node.id],
        name=captions.of_node(node),
        icon=captions.icon_of(node),
        aside=isinstance(node, BoundarySpec) and not node.interrupt,
        repeats=bool(getattr(node, "for_each", None)),
    )


def from_left_to_right(graph: Graph, labels: Labels, translator: Translator) -> list[str]:
    """Return the ids of the nodes in the order of the layout. Those that are called come last."""
    boxes = _layout(graph, tuple(labels.items()), translator, translator.get_language()).nodes
    ids = sorted(boxes, key=lambda id: (boxes[id].centre.x, boxes[id].centre.y))
    return [id for id in ids if not graph.can_be_called(id)] + [*filter(graph.can_be_called, boxes)]
