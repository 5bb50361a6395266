"""A workflow drawn as SVG, in BPMN's shapes."""

from orchestra.diagram.svg import Marks, draw

__all__ = ["Marks", "draw"]
