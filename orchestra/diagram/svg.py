"""A graph as SVG: with its file's coordinates if it has them, else laid out."""

from functools import lru_cache
from xml.etree.ElementTree import Element, tostring

from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import get_language

from orchestra.diagram import picture
from orchestra.diagram.captions import Labels, flow_caption, node_caption, shape_of
from orchestra.diagram.geometry import LINE, Box, Layout, Point, lines_of
from orchestra.diagram.layout import lay_out
from orchestra.diagram.parts import Marks, add_flow, add_node, add_text, canvas
from orchestra.diagram.shapes import add, icon_of
from orchestra.graph.graph import Graph
from orchestra.graph.picture import Figure, Picture
from orchestra.graph.specs import BoundarySpec, NodeSpec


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
        group = add_flow(svg, flow.id, way, flow.id in marks.visited)
        if foot := layout.captions.get(flow.id):
            add(group, "title").text = caption = flow_caption(graph, labels, flow)
            lines = lines_of(caption, 30, 1) if way[-1].x < way[0].x else lines_of(caption, 18, 2)
            add_text(group, lines, Point(foot.x, foot.y - LINE * (len(lines) - 1)))
    for node in (node for node in nodes if not node.traits.is_scope and node.id in layout.nodes):
        add_node(
            svg,
            _figure(graph, labels, node, layout),
            marks,
            captioned=not isinstance(node, BoundarySpec),
        )
    return svg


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
