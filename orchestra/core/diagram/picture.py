"""An imported workflow, drawn where its author put things."""

from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element

from orchestra.core.diagram.captions import Translator
from orchestra.core.diagram.geometry import LINE, Box, Point, lines_of
from orchestra.core.diagram.parts import Marks, add_flow, add_node, add_text, canvas
from orchestra.core.diagram.shapes import add
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.picture import Bounds, Figure, Picture

MARGIN = 50


def render(graph: Graph, picture: Picture, marks: Marks, translator: Translator) -> Element:
    """Draw lanes and scopes, then flows, then the other nodes, each over the ones before."""
    boxes = [Box(*figure.bounds) for figure in picture.figures]
    boxes += [Box(x, y, 0, 0) for stroke in picture.strokes for x, y in stroke.points]
    left = min(b.x for b in boxes) - MARGIN
    top = min(b.y for b in boxes) - MARGIN / 2
    right = max(b.x + b.width for b in boxes)
    bottom = max(b.y + b.height for b in boxes)
    svg = canvas(
        graph.name, Box(left, top, right - left + MARGIN, bottom - top + MARGIN), translator
    )

    def origin(node: str) -> str:
        return picture.origins.get(node, node)

    taken = {
        (origin(f.source), origin(f.target)) for f in graph.document.flows if f.id in marks.visited
    }
    marks = _by_figure(picture, marks)
    large_first = sorted(picture.figures, key=lambda figure: -figure.bounds[2] * figure.bounds[3])
    for figure in (figure for figure in large_first if figure.shape in ("lane", "scope")):
        if figure.shape == "lane":
            _lane(svg, figure)
        else:
            add_node(svg, figure, marks, translator)
    for stroke in picture.strokes:
        ends = stroke.source, stroke.target
        group = add_flow(svg, "->".join(ends), [Point(*p) for p in stroke.points], ends in taken)
        add_text(group, *_caption(stroke.name, stroke.name_bounds, stroke.points))
    for figure in (figure for figure in large_first if figure.shape not in ("lane", "scope")):
        add_node(svg, figure, marks, translator)
    return svg


def _by_figure(picture: Picture, marks: Marks) -> Marks:
    """Return the marks keyed by the file's figures, and not by nodes.

    One figure may stand for several nodes, and then shows the greatest of their marks.
    """

    def figure(node: str) -> str:
        element = picture.origins.get(node, node)
        return picture.hidden_in.get(element, element)

    # Both rely on a later entry replacing an earlier one for the same figure.
    def greatest(by_node: Mapping[str, Any]) -> dict[str, Any]:
        return {figure(node): by_node[node] for node in sorted(by_node, key=by_node.__getitem__)}

    def link_of_greatest(links: Mapping[str, str], by_node: Mapping[str, Any]) -> dict[str, str]:
        nodes = [*links, *sorted(links.keys() & by_node, key=by_node.__getitem__)]
        return {figure(node): links[node] for node in nodes}

    return Marks(
        visited=set(map(figure, marks.visited)),
        live=greatest(marks.live),
        stopped=greatest(marks.stopped),
        heat=greatest(marks.heat),
        # The worst flag comes first, so reversing the order lets it win.
        flags={figure(node): flag for node, flag in reversed([*marks.flags.items()])},
        chosen=figure(marks.chosen),
        links=link_of_greatest(marks.links, marks.heat or marks.live),
        links_to_stopped=link_of_greatest(marks.links_to_stopped, marks.stopped),
    )


def _caption(
    name: str, bounds: Bounds | None, way: list[tuple[float, float]]
) -> tuple[list[str], Point]:
    """Return a flow's name as lines, and where the first goes: in `bounds`, or above the middle."""
    lines = lines_of(name)
    if bounds:
        x, y = Box(*bounds).centre
        return lines, Point(x, y + 4 - LINE * (len(lines) - 1) / 2)
    (x1, y1), (x2, y2) = way[len(way) // 2 - 1 : len(way) // 2 + 1]
    return lines, Point((x1 + x2) / 2, (y1 + y2) / 2 - 4 - LINE * (len(lines) - 1))


def _lane(svg: Element, figure: Figure) -> None:
    """Draw a swimlane, with its name along the left side or across the top."""
    box = Box(*figure.bounds)
    group = add(svg, "g", "lane")
    add(group, "rect", x=box.x, y=box.y, width=box.width, height=box.height)
    x = box.x + 18
    y = box.centre.y
    lying = box.width >= box.height
    place = (
        f"translate({x} {y}) rotate(-90)" if lying else f"translate({box.centre.x} {box.y + 18})"
    )
    add(group, "text", transform=place).text = figure.name
