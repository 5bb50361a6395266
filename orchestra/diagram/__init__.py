"""A workflow drawn as SVG, in BPMN's shapes."""

from orchestra.diagram.parts import Marks
from orchestra.diagram.svg import draw

__all__ = ["Marks", "draw"]
