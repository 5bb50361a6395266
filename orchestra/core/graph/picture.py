"""A diagram as its author drew it. It is no part of a version."""

from dataclasses import dataclass, field

Bounds = tuple[float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class Figure:
    id: str
    shape: str  # A circle, diamond, box, scope or lane.
    kind: str  # That of the node that it looks like.
    bounds: Bounds
    name: str = ""
    icon: str | None = None
    name_bounds: Bounds | None = None
    aside: bool = False
    repeats: bool = False


@dataclass(frozen=True, kw_only=True)
class Stroke:
    source: str
    target: str
    points: list[tuple[float, float]]
    name: str = ""
    name_bounds: Bounds | None = None


@dataclass
class Picture:
    figures: list[Figure] = field(default_factory=list)
    strokes: list[Stroke] = field(default_factory=list)
    # The element that each node comes from, and the figure that hides each that is not drawn.
    origins: dict[str, str] = field(default_factory=dict)
    hidden_in: dict[str, str] = field(default_factory=dict)
