"""Where everything in a diagram is."""

import unicodedata
from dataclasses import dataclass, field
from textwrap import wrap
from typing import NamedTuple

LINE = 14  # The height of a line of text.


class Point(NamedTuple):
    x: float
    y: float


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def centre(self) -> Point:
        return Point(self.x + self.width / 2, self.y + self.height / 2)


@dataclass
class Layout:
    width: float = 0
    height: float = 0
    nodes: dict[str, Box] = field(default_factory=dict)
    flows: dict[str, list[Point]] = field(default_factory=dict)
    captions: dict[str, Point] = field(default_factory=dict)  # Bottom centre, by flow id.
    buttons: dict[str, Point] = field(default_factory=dict)  # Centre, by flow id.
    called: Box | None = None  # The frame around the nodes that functions call.

    def include(self, inner: "Layout", x: float, y: float) -> None:
        """Add another layout's nodes, flows and captions, shifted by `x` and `y`."""
        self.nodes |= {id: b._replace(x=b.x + x, y=b.y + y) for id, b in inner.nodes.items()}
        self.flows |= {
            id: [Point(p.x + x, p.y + y) for p in way] for id, way in inner.flows.items()
        }
        self.captions |= {id: Point(p.x + x, p.y + y) for id, p in inner.captions.items()}
        self.buttons |= {id: Point(p.x + x, p.y + y) for id, p in inner.buttons.items()}


def lines_of(text: str, columns: int = 16, most: int = 3) -> list[str]:
    """Wrap text into at most `most` lines, with an ellipsis if it is cut. CJK text wraps sooner."""
    if len(text) <= columns and text.isascii() and text.isprintable() and text == text.strip():
        return [text] if text else []  # Most captions are short, and wrapping is slow.
    wide = any(unicodedata.east_asian_width(char) in "WF" for char in text)
    lines = wrap(text, columns // 2 + 1 if wide else columns)
    return lines if len(lines) <= most else [*lines[: most - 1], lines[most - 1][:-1] + "…"]


def width_of(lines: list[str]) -> float:
    """Estimate the width of the longest line, in pixels."""

    def advance(char: str) -> float:
        if unicodedata.east_asian_width(char) in "WF":
            return 12
        return 8 if char.isupper() else 6.4

    return max((sum(map(advance, line)) for line in lines), default=0)
