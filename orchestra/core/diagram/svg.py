"""A graph as SVG: with its file's coordinates if it has them, else laid out."""

import math
from functools import lru_cache
from xml.etree.ElementTree import Element, tostring

from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import get_language

from orchestra.core.diagram import picture
from orchestra.core.diagram.captions import Labels, flow_caption, node_caption, shape_of
from orchestra.core.diagram.geometry import LINE, Box, Layout, Point, lines_of
from orchestra.core.diagram.layout import lay_out
from orchestra.core.diagram.parts import Marks, add_flow, add_node, add_text, canvas
from orchestra.core.diagram.shapes import add, icon_of
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.picture import Figure, Picture
from orchestra.core.graph.specs import BoundarySpec, NodeSpec


def draw(graph: Graph, marks: Marks, labels: Labels, drawn: Picture | None = None) -> SafeString:
    if drawn and drawn.figures:
        svg = picture.render(graph, drawn, marks)
    else:
        svg = _render(graph, labels, _layout(graph, tuple(labels.items()), get_language()), marks)
    return mark_safe(tostring(svg, encoding="unicode"))


@lru_cache(maxsize=64)
def _layout(graph: Graph, labels: tuple[tuple[str, str], ...], language: str | None) -> Layout:
    """The language is a part of the cache's key, since captions are translated."""
    return lay_out(graph, dict(labels))


def _render(graph: Graph, labels: Labels, layout: Layout, marks: Marks) -> Element:
    svg = canvas(graph.name, Box(0, 0, layout.width, layout.height))
    # Scopes lie under flows, and boundaries over their hosts.
    nodes = sorted(graph.nodes.values(), key=lambda node: isinstance(node, BoundarySpec))
    for node in (node for node in nodes if node.traits.is_scope):
        add_node(svg, _figure(graph, labels, node, layout), marks)
    for flow in sorted(graph.document.flows, key=lambda flow: flow.id in marks.visited):
        if not (way := layout.flows.get(flow.id)):
            continue
        start = _on_the_outline(graph, layout, flow.source, way[0])
        end = _on_the_outline(graph, layout, flow.target, way[-1])
        group = add_flow(svg, flow.id, [start, *way[1:-1], end], flow.id in marks.visited)
        caption = marks.captions.get(flow.source) or flow_caption(graph, labels, flow)
        ends = [
            marks.captions.get(id) or node_caption(graph, labels, graph.nodes[id])
            for id in (flow.source, flow.target)
        ]
        add(group, "title").text = " → ".join(
            filter(None, dict.fromkeys([ends[0], caption, ends[1]]))
        )
        if foot := layout.captions.get(flow.id):
            lines = lines_of(caption, 18, 2)
            add_text(group, lines, Point(foot.x, foot.y - LINE * (len(lines) - 1)))
    for node in (node for node in nodes if not node.traits.is_scope and node.id in layout.nodes):
        add_node(
            svg,
            _figure(graph, labels, node, layout),
            marks,
            captioned=not isinstance(node, BoundarySpec),
        )
    return svg


def _on_the_outline(graph: Graph, layout: Layout, id: str, point: Point) -> Point:
    """A flow ends at a node's bounds. Lead it on to where it meets a circle or a diamond."""
    box = layout.nodes[id]
    shape = shape_of(graph, graph.nodes[id])
    if shape not in ("circle", "diamond") or point.x == box.centre.x:
        return point
    half = box.width / 2
    offset = abs(point.y - box.centre.y)
    reach = half - offset if shape == "diamond" else math.sqrt(half**2 - offset**2)
    return Point(box.centre.x + math.copysign(reach, point.x - box.centre.x), point.y)


def _figure(graph: Graph, labels: Labels, node: NodeSpec, layout: Layout) -> Figure:
    return Figure(
        id=node.id,
        shape=shape_of(graph, node),
        kind=node.kind,
        bounds=layout.nodes[node.id],
        name=node_caption(graph, labels, node),
        icon=icon_of(node),
        aside=isinstance(node, BoundarySpec) and not node.interrupt,
        repeats=bool(getattr(node, "for_each", None)),
    )


def from_left_to_right(graph: Graph, labels: Labels) -> list[str]:
    boxes = _layout(graph, tuple(labels.items()), get_language()).nodes
    return sorted(boxes, key=lambda id: (boxes[id].centre.x, boxes[id].centre.y))
