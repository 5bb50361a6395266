"""A layout as SVG. It has classes and no styles, and all its text is escaped as it is written."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from xml.etree.ElementTree import Element, tostring

from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import get_language
from django.utils.translation import gettext as _

from orchestra.diagram.captions import flow_caption, node_caption, shape_of
from orchestra.diagram.geometry import LINE, Box, Layout, Point, lines_of
from orchestra.diagram.layout import lay_out
from orchestra.diagram.shapes import add, draw_shape
from orchestra.graph.graph import Graph
from orchestra.graph.specs import BoundarySpec, NodeSpec
from orchestra.graph.workflow import registry

FITS = 1500  # A wider diagram scrolls, since shrinking it would make it unreadable.


@dataclass(frozen=True, kw_only=True)
class Marks:
    visited: Collection[str] = ()  # Nodes and flows.
    live: Mapping[str, int] = field(default_factory=dict)
    stopped: Collection[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)


def draw(graph: Graph, marks: Marks) -> SafeString:
    layout = _layout(graph, registry.get(graph.name), get_language())
    width, height = round(layout.width), round(layout.height)
    svg = Element(
        "svg", {"class": "orchestra-diagram" + " fits" * (width <= FITS), "role": "group"}
    )
    svg.attrib |= {"viewBox": f"0 0 {width} {height}", "width": str(width), "height": str(height)}
    svg.set("aria-label", _("Diagram of %s") % graph.name)
    definitions = add(svg, "defs")
    for name in ("flow", "taken"):
        size = {"markerWidth": "9", "markerHeight": "8", "markerUnits": "userSpaceOnUse"}
        marker = add(
            definitions, "marker", id=f"orchestra-{name}", refX=9, refY=4, orient="auto", **size
        )
        add(marker, "path", f"arrow {name}", d="M0 0L9 4L0 8z")
    # Scopes lie under flows, and boundaries over their hosts.
    nodes = sorted(graph.nodes.values(), key=lambda node: isinstance(node, BoundarySpec))
    for node in (node for node in nodes if node.kind == "scope"):
        _node(svg, graph, node, layout.nodes[node.id], marks)
    for flow in sorted(graph.document.flows, key=lambda flow: flow.id in marks.visited):
        group = add(
            svg, "g", "flow" + " taken" * (flow.id in marks.visited), **{"data-flow": flow.id}
        )
        arrow = f"url(#orchestra-{'taken' if flow.id in marks.visited else 'flow'})"
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in layout.flows[flow.id])
        add(group, "polyline", points=points, **{"marker-end": arrow})
        if foot := layout.captions.get(flow.id):
            add(group, "title").text = caption = flow_caption(graph, flow)
            loops = layout.flows[flow.id][-1].x < layout.flows[flow.id][0].x
            lines = lines_of(caption, 30, 1) if loops else lines_of(caption, 18, 2)
            _text(group, lines, Point(foot.x, foot.y - LINE * (len(lines) - 1)))
    for node in (node for node in nodes if node.kind != "scope"):
        _node(svg, graph, node, layout.nodes[node.id], marks)
    return mark_safe(tostring(svg, encoding="unicode"))


@lru_cache(maxsize=64)
def _layout(graph: Graph, *what_the_labels_depend_on: object) -> Layout:
    return lay_out(graph)


def _node(svg: Element, graph: Graph, node: NodeSpec, box: Box, marks: Marks) -> None:
    shape, caption = shape_of(graph, node), node_caption(graph, node)
    states = {"visited": marks.visited, "live": marks.live, "stopped": marks.stopped}
    css = ["node", f"is-{node.kind}", *(name for name, ids in states.items() if node.id in ids)]
    css += ["aside"] * (isinstance(node, BoundarySpec) and not node.interrupt)
    group = add(svg, "g", " ".join(css), **{"data-node": node.id})
    if node.id in marks.links:
        group = add(group, "a", href=marks.links[node.id])
    add(group, "title").text = f"{caption} ({node.id})" if caption not in ("", node.id) else node.id
    draw_shape(group, node, shape, box)
    (x, y), lines = box.centre, lines_of(caption)
    if shape == "scope":
        _text(
            group,
            lines_of(caption, int(box.width / 7), 1),
            Point(box.x + 10, box.y + 17),
            "heading",
        )
    elif shape == "box":
        _text(group, lines, Point(x, y + 5 - LINE * (len(lines) - 1) / 2))
    elif not isinstance(node, BoundarySpec):
        _text(group, lines, Point(x, box.y + box.height + LINE))
    if count := marks.live.get(node.id):
        width, right = 12 + 7 * len(str(count)), box.x + box.width + 6
        add(group, "rect", "badge", x=right - width, y=box.y - 8, width=width, height=18, rx=9)
        add(group, "text", "count", x=right - width / 2, y=box.y + 5).text = str(count)


def _text(parent: Element, lines: list[str], first: Point, css: str = "") -> None:
    for index, line in enumerate(lines):
        add(parent, "text", css, x=first.x, y=first.y + LINE * index).text = line
