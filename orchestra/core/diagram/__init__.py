"""A workflow drawn as SVG, in BPMN's shapes."""

from orchestra.core.diagram.parts import HOTTEST, Heat, Marks
from orchestra.core.diagram.svg import draw, from_left_to_right

__all__ = ["HOTTEST", "Heat", "Marks", "draw", "from_left_to_right"]
