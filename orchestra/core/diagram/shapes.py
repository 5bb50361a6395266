"""The outline and the icon of each kind of node."""

from xml.etree.ElementTree import Element, SubElement

from orchestra.core.diagram.geometry import Box
from orchestra.core.graph import specs
from orchestra.core.graph.picture import Figure

# Paths around the origin, about fourteen units across.
ICONS = {
    "clock": "M0-7a7 7 0 1 0 .01 0M0-4V0l3 2",
    "envelope": "M-7-5h14v10h-14zM-7-5l7 5l7-5",
    "error": "M-6 6l3-11l5 6l4-7l-3 11l-5-5z",
    "person": "M0-7a3 3 0 1 0 .01 0M-6 6q0-6 6-6t6 6z",
    "gear": "M0-4a4 4 0 1 0 .01 0M0-7v3M0 4v3M-7 0h3M4 0h3M-5-5l2 2M3 3l2 2M5-5l-2 2M-3 3l-2 2",
    "code": "M-3-4l-4 4l4 4M3-4l4 4l-4 4",
    "signal": "M0-6l6.500 11h-13z",
    "child": "M-6-6h12v12h-12zM-3 0h6M0-3v6",
    "first": "M-6-6l12 12M6-6l-12 12",
    "all": "M-8 0h16M0-8v16",
    "reachable": "M0-8a8 8 0 1 0 .01 0",
    "quorum": "M-8 0h16M0-8v16M-6-6l12 12M6-6l-12 12",
    "race": "M0-7l6.700 4.800l-2.600 7.900h-8.200l-2.600-7.900z",
    "terminate": "M0-8a8 8 0 1 0 .01 0z",
    "again": "M4-5a6.500 6.500 0 1 0 2.500 5M4-5h-4M4-5v-4",
    "escalation": "M0-7l5 13l-5-5l-5 5z",
    "compensate": "M0-4v8l-6-4zM6-4v8l-6-4z",
    "list": "M-5-6h10v12h-10zM-3-3h6M-3 0h6M-3 3h6",
    "link": "M-6-2h6v-3l6 5l-6 5v-3h-6z",
    "tick": "M-6 0l4 5l8-10",
    "table": "M-7-5h14v10h-14zM-7-1.500h14M-2-5v10",
    "items": "M-4-4v8M0-4v8M4-4v8",
}


def add(parent: Element, tag: str, css: str = "", **attributes: object) -> Element:
    """Append an SVG element with the class `css`, and return it. Floats get one decimal place."""
    named = {k: f"{v:.1f}" if isinstance(v, float) else str(v) for k, v in attributes.items()}
    return SubElement(parent, tag, {**({"class": css} if css else {}), **named})


def draw_shape(group: Element, figure: Figure) -> None:
    shape = figure.shape
    box = Box(*figure.bounds)
    x, y = box.centre
    if shape == "circle":
        add(group, "circle", "shape", cx=x, cy=y, r=box.width / 2)
        if figure.kind not in ("begin", "end"):
            add(group, "circle", "ring", cx=x, cy=y, r=box.width / 2 - 2.5)
    elif shape == "diamond":
        corners = f"M{x} {box.y}L{box.x + box.width} {y}L{x} {box.y + box.height}L{box.x} {y}z"
        add(group, "path", "shape", d=corners)
    else:
        add(group, "rect", "shape", x=box.x, y=box.y, width=box.width, height=box.height, rx=8)
        if figure.repeats:
            _icon(group, "items", box.x + 13, box.y + box.height - 9)
        # A box has its icon in the top left corner, to leave the middle for the caption.
        x, y = box.x + 11, box.y + 11
    if (name := figure.icon) and name in ICONS:
        _icon(group, name, x, y, 0.8 if box.width < 30 or shape == "box" else 1)


def _icon(group: Element, name: str, x: float, y: float, scale: float = 1) -> None:
    transform = f"translate({x:.1f} {y:.1f}) scale({scale})"
    add(group, "path", f"icon {name}", d=ICONS[name], transform=transform)


def icon_of(node: specs.NodeSpec) -> str | None:
    if isinstance(node, specs.StepSpec):
        return "gear" if node.background else "code"
    if isinstance(node, specs.EndSpec):
        kinds = {"terminate": node.terminate, "error": node.error, "again": node.continue_as_new}
        return next((name for name, applies in kinds.items() if applies), None)
    if isinstance(node, specs.GatewaySpec):
        return "first" if node.join == "each" else node.join
    return node.traits.icon
