"""The parts of a diagram as SVG. They have classes and no styles; text is escaped when written."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element

from orchestra.core.diagram.captions import Translator
from orchestra.core.diagram.geometry import LINE, Box, Point, lines_of
from orchestra.core.diagram.shapes import add, draw_shape
from orchestra.core.graph.picture import Figure

HOTTEST = 4
FITS = 1500  # A wider diagram scrolls, since shrinking it would make it unreadable.


class Heat(NamedTuple):
    """A node's shade in a heat map, and the text for its badge."""

    level: int  # From 0 to `HOTTEST`.
    figure: str


@dataclass(frozen=True, kw_only=True)
class Marks:
    """What is drawn over a workflow. All but `visited` are by node."""

    visited: Collection[str] = ()  # Nodes and flows.
    live: Mapping[str, int] = field(default_factory=dict)  # The count at each, stopped or not.
    stopped: Mapping[str, int] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    links_to_stopped: Mapping[str, str] = field(default_factory=dict)
    heat: Mapping[str, Heat] = field(default_factory=dict)
    captions: Mapping[str, str] = field(default_factory=dict)  # Override boundaries' captions.
    flags: Mapping[str, str] = field(default_factory=dict)  # What a check has found there.
    chosen: str = ""  # The node that is being edited.


def canvas(name: str, box: Box, translator: Translator) -> Element:
    """Return an SVG element that has only the arrowheads that flows refer to."""
    x, y, width, height = map(round, box)
    css = "orchestra-diagram fits" if width <= FITS else "orchestra-diagram"
    svg = Element("svg", {"class": css, "role": "group"})
    svg.attrib |= {
        "viewBox": f"{x} {y} {width} {height}",
        "width": str(width),
        "height": str(height),
    }
    svg.set("aria-label", translator.gettext("Diagram of %s") % name)
    definitions = add(svg, "defs")
    for kind in ("flow", "taken"):
        size = {"markerWidth": "9", "markerHeight": "8", "markerUnits": "userSpaceOnUse"}
        marker = add(
            definitions, "marker", id=f"orchestra-{kind}", refX=9, refY=4, orient="auto", **size
        )
        add(marker, "path", f"arrow {kind}", d="M0 0L9 4L0 8z")
    return svg


def add_flow(svg: Element, id: str, way: list[Point], taken: bool) -> Element:
    """Draw a flow as an arrow through the points of `way`, and return its group."""
    group = add(svg, "g", "flow taken" if taken else "flow", **{"data-flow": id})
    arrow = f"url(#orchestra-{'taken' if taken else 'flow'})"
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in way)
    add(group, "polyline", points=points, **{"marker-end": arrow})
    return group


def add_node(
    svg: Element, figure: Figure, marks: Marks, translator: Translator, *, captioned: bool = True
) -> None:
    """Draw a node with its caption, and with the link, classes and badges that `marks` gives it."""
    _ = translator.gettext
    id = figure.id
    caption = marks.captions.get(id, figure.name)
    box = Box(*figure.bounds)
    states = {"visited": marks.visited, "live": marks.live, "stopped": marks.stopped}
    css = ["node", f"is-{figure.kind}", *(name for name, ids in states.items() if id in ids)]
    if id == marks.chosen:
        css.append("chosen")
    if figure.aside:
        css.append("aside")
    if id in marks.flags:
        css.append(f"has-{marks.flags[id]}")
    if id in marks.heat:
        css.append(f"heat-{marks.heat[id].level}")
    whole = group = add(svg, "g", " ".join(css), **{"data-node": id})
    if id in marks.links:
        group = add(group, "a", href=marks.links[id])
    add(group, "title").text = caption or _("Beginning")
    draw_shape(group, figure)
    if figure.shape == "scope":
        lines = lines_of(caption, max(int(box.width / 7), 4), 1)
        add_text(group, lines, Point(box.x + 10, box.y + 17), "heading")
    elif figure.shape == "box" or figure.name_bounds:
        space = box if figure.shape == "box" else Box(*figure.name_bounds or box)
        columns = max(int(space.width / 7), 8 if figure.shape == "box" else 16)
        lines = lines_of(caption, columns, max(int(box.height / LINE) - 1, 3))
        add_text(
            group, lines, Point(space.centre.x, space.centre.y + 5 - LINE * (len(lines) - 1) / 2)
        )
    elif captioned:
        add_text(group, lines_of(caption), Point(box.centre.x, box.y + box.height + LINE))
    right = box.x + box.width + 6
    if stopped := marks.stopped.get(id):
        link = marks.links_to_stopped.get(id) or marks.links.get(id)
        holder = add(whole, "a", href=link) if link else whole
        right = _add_badge(
            holder, str(stopped), "of-stopped", right, box.y, _("Stopped on an incident")
        )
    # If every token here is stopped, a second badge would only repeat the number.
    if (live := marks.live.get(id)) and live != stopped:
        _add_badge(group, str(live), "of-live", right, box.y, _("Here in all"))
    if id in marks.heat:
        _add_badge(group, marks.heat[id].figure, "of-heat", right, box.y, caption)


def _add_badge(parent: Element, text: str, css: str, right: float, y: float, title: str) -> float:
    """Draw a badge whose right edge is at `right`, and return the right edge for the next badge."""
    width = 12 + 7 * len(text)
    badge = add(parent, "g", css)
    add(badge, "title").text = title
    add(badge, "rect", "badge", x=right - width, y=y - 10, width=width, height=18, rx=9)
    add(badge, "text", "count", x=right - width / 2, y=y + 3).text = text
    return right - width - 3


def add_text(parent: Element, lines: list[str], first: Point, css: str = "") -> None:
    """Draw lines of text one below another, with the first line at the point `first`."""
    for index, line in enumerate(lines):
        add(parent, "text", css, x=first.x, y=first.y + LINE * index).text = line
