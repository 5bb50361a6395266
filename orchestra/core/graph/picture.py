"""A diagram as its author drew it. It is no part of a version."""

from dataclasses import dataclass, field

Bounds = tuple[float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A shape in the diagram."""

    id: str
    shape: str  # A circle, diamond, box, scope or lane.
    kind: str  # The kind of node whose style it is drawn in.
    bounds: Bounds
    name: str = ""
    icon: str | None = None
    name_bounds: Bounds | None = None
    aside: bool = False  # It is dashed: an event subprocess, or an event that does not interrupt.
    repeats: bool = False  # It has a loop or a multi-instance marker.


@dataclass(frozen=True, kw_only=True)
class Stroke:
    """A line between two figures."""

    source: str
    target: str
    points: list[tuple[float, float]]
    name: str = ""
    name_bounds: Bounds | None = None


@dataclass
class Picture:
    figures: list[Figure] = field(default_factory=list)
    strokes: list[Stroke] = field(default_factory=list)
    # For each node, the id of the BPMN element that it comes from.
    origins: dict[str, str] = field(default_factory=dict)
    # For each element that is not drawn, the id of the collapsed subprocess that holds it.
    hidden_in: dict[str, str] = field(default_factory=dict)
