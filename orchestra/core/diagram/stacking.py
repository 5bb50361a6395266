"""Setting each cell's y, so that as many links as possible are straight.

A cell is the space of a node or a passing flow in a column. A link is the part of a flow in the
channel between two columns, and meets a cell at a port.
"""

from bisect import bisect
from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise, zip_longest
from statistics import median_low

from orchestra.core.diagram.grid import SPACING, Cell, Grid, Link

PASSES = 4


@dataclass(eq=False)
class Row:
    """Cells that are joined by straight links, and so move together."""

    cells: list[Cell]
    # Pairs of an upper and a lower cell. This row has the lower in `over`, the upper in `under`.
    over: list[tuple[Cell, Cell]] = field(default_factory=list)
    under: list[tuple[Cell, Cell]] = field(default_factory=list)

    def move(self, distance: float) -> None:
        for cell in self.cells:
            cell.y += distance


def stack(grid: Grid) -> None:
    """Set each cell's y. Rows are packed from the top, and then moved towards their neighbours."""
    rows = _rows(grid)
    for cells in grid.columns.values():
        for upper, lower in pairwise(cells):
            rows[lower].over.append((upper, lower))
            rows[upper].under.append((upper, lower))
    after = {row: [rows[upper] for upper, _ in row.over] for row in rows.values()}
    from_the_top = list(TopologicalSorter(after).static_order())
    for row in from_the_top:
        row.move(-min(map(_room, row.over), default=0))
    for number in range(PASSES):
        for row in from_the_top if number % 2 else reversed(from_the_top):
            _move_towards_neighbours(row, rows)
    for cells in grid.columns.values():
        for cell, next_below in zip_longest(cells, cells[1:]):
            _lower_boundary_ports(cell, next_below)


def _rows(grid: Grid) -> dict[Cell, Row]:
    """Line up cells along the links that can be straight, and return the row of each cell."""
    rows = {cell: Row([cell]) for cell in grid.cells}
    for column in sorted(grid.channels):
        for link in _to_straighten(grid.channels[column]):
            left, right = sorted((link.start, link.end), key=lambda port: port.cell.column)
            right.cell.y = left.y - right.offset
            rows[right.cell] = rows[left.cell]
            rows[left.cell].cells.append(right.cell)
    return rows


def _to_straighten(links: list[Link]) -> list[Link]:
    """Return links of one channel that can all be straight: none cross, or share a cell.

    Links in the middle of long flows are preferred, and then those nearest a node's middle line.
    """

    def priority(link: Link) -> tuple[bool, float]:
        ports = (link.start, link.end)
        return any(port.cell.is_node for port in ports), sum(abs(port.offset) for port in ports)

    chosen = []
    places: list[tuple[int, int]] = []
    for link in sorted(links, key=priority):
        cells = sorted((link.start.cell, link.end.cell), key=lambda cell: cell.column)
        left, right = (cell.place for cell in cells)
        at = bisect(places, (left, right))
        fits_above = at == 0 or (places[at - 1][0] < left and places[at - 1][1] < right)
        fits_below = at == len(places) or (left < places[at][0] and right < places[at][1])
        if fits_above and fits_below and not link.turns_back:
            places.insert(at, (left, right))
            chosen.append(link)
    return chosen


def _room(pair: tuple[Cell, Cell]) -> float:
    """Return how much closer an upper and a lower cell could be. It is negative if they overlap."""
    upper, lower = pair
    gap = 14 if upper.is_node or lower.is_node else 6
    return lower.y - upper.y - max(SPACING, upper.below + gap + lower.above)


def _move_towards_neighbours(row: Row, rows: dict[Cell, Row]) -> None:
    """Move a row to the median height of the ports that it links to, as far as there is room."""
    distances = defaultdict(list)
    for port in (port for cell in row.cells for port in (*cell.left, *cell.right)):
        for link in port.links:
            if rows[(other := link.other(port)).cell] is not row:
                distances[link.turns_back].append(other.y - port.y)
    # Links that turn back count only if the row has no others.
    if wanted := distances[False] or distances[True]:
        if (distance := median_low(wanted)) > 0:
            row.move(min([distance, *map(_room, row.under)]))
        elif distance < 0:
            row.move(-min([-distance, *map(_room, row.over)]))


def _lower_boundary_ports(cell: Cell, next_below: Cell | None) -> None:
    """Lower each boundary's port to the y of its link's other end, if the cell below leaves room.

    The boundary's flow then drops once and runs straight on, with no second bend.
    """
    floor = next_below.y - next_below.above - 8 if next_below else float("inf")
    for port in reversed([port for port in cell.right if port.is_boundary]):
        [link, *others] = port.links
        if not others and not link.turns_back and port.y < link.end.y <= floor:
            port.offset = link.end.y - cell.y
            cell.below = max(cell.below, port.offset)
        floor = port.y - SPACING
