"""Cells in columns, and the links between them.

A flow has a cell of its own in each column that it crosses, and turns only in the channel between
two columns. So no flow can pass through a node.

A link is the part of a flow in one channel, and a port is the point where a link meets a cell.
"""

from collections import defaultdict
from dataclasses import dataclass, field

SPACING = 20  # Between two flows that run side by side.


@dataclass(eq=False)
class Cell:
    """The space in a column that is taken by a node, or by a flow that passes through."""

    column: int
    is_node: bool = False
    width: float = 0
    above: float = 0  # How far it reaches from its middle line.
    below: float = 0
    left: list["Port"] = field(default_factory=list)
    right: list["Port"] = field(default_factory=list)
    place: int = 0  # In its column, from the top.
    x: float = 0  # Of its middle.
    y: float = 0

    def add_port(self, *, on_the_right: bool, is_boundary: bool = False) -> "Port":
        port = Port(self, on_the_right, is_boundary)
        (self.right if on_the_right else self.left).append(port)
        return port


@dataclass(eq=False)
class Port:
    """A point on a cell's side where links meet it. Boundaries' ports lie below a node's own."""

    cell: Cell
    on_the_right: bool
    is_boundary: bool
    links: list["Link"] = field(default_factory=list)
    offset: float = 0  # From the cell's middle line.

    @property
    def y(self) -> float:
        return self.cell.y + self.offset


@dataclass(eq=False)
class Link:
    """The part of a flow that lies in one channel."""

    start: Port
    end: Port
    turns: list[tuple[float, float]] = field(default_factory=list)  # At which x, and to which y.

    @property
    def turns_back(self) -> bool:
        """Whether both ends are in one column, as where a loop makes a U-turn."""
        return self.start.cell.column == self.end.cell.column

    def other(self, port: Port) -> Port:
        """Return the port at the opposite end of the link from `port`."""
        return self.end if port is self.start else self.start


class Grid:
    def __init__(self) -> None:
        self.columns: dict[int, list[Cell]] = defaultdict(list)
        self.channels: dict[int, list[Link]] = defaultdict(list)  # By the column to their left.

    @property
    def cells(self) -> list[Cell]:
        return [cell for cells in self.columns.values() for cell in cells]

    def add(self, cell: Cell) -> Cell:
        self.columns[cell.column].append(cell)
        return cell

    def connect(self, start: Port, end: Port) -> Link:
        """Link two ports, and file the link under the channel that it runs in."""
        link = Link(start, end)
        start.links.append(link)
        end.links.append(link)
        self.channels[start.cell.column - (not start.on_the_right)].append(link)
        return link

    def put_in_order(self, column: int, cells: list[Cell]) -> None:
        """Replace a column's cells with `cells`, and number their places from the top."""
        self.columns[column] = cells
        for place, cell in enumerate(cells):
            cell.place = place
