"""Ordering the cells of each column, and the ports of each cell, so that few links cross.

The best order is too costly to find. This starts from several, improves each, and keeps the best.

A cell is the space of a node or a passing flow in a column. A link is the part of a flow in the
channel between two columns, and meets a cell at a port.
"""

import random
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from statistics import fmean

from orchestra.core.diagram.grid import Cell, Grid, Link, Port

MAX_STARTS = 16
EFFORT = 1_500  # Starts times cells, so that a large diagram gets fewer starts.
PASSES = 4
TALLEST_TO_SWAP = 24

Order = dict[int, list[Cell]]


def arrange(grid: Grid) -> None:
    """Put the grid's cells and ports in the order with the fewest crossings that can be found."""
    cells = grid.cells
    shuffler = random.Random(0)  # The same graph is always drawn in the same way.
    best: Order = {}
    fewest = None
    for attempt in range(max(1, min(MAX_STARTS, EFFORT // len(cells)))):
        _apply(grid, _walk(cells, shuffler if attempt else None))
        for number in range(PASSES + 1):
            count = sum(map(_crossings, grid.channels.values()))
            if fewest is None or count < fewest:
                fewest = count
                best = {column: list(found) for column, found in grid.columns.items()}
            if not fewest or number == PASSES:
                break
            _follow_neighbours(grid, rightwards=number % 2 == 0)
            _swap_pairs(grid)
        if not fewest:
            break
    _apply(grid, best)
    for cell in cells:
        cell.left.sort(key=_port_order)
        cell.right.sort(key=_port_order)


def _apply(grid: Grid, order: Order) -> None:
    for column, cells in order.items():
        grid.put_in_order(column, cells)


def _walk(cells: list[Cell], shuffler: random.Random | None) -> Order:
    """Order each column's cells depth first along the flows, which keeps each branch together.

    With a `shuffler`, the flows that leave a cell are followed in random order.
    """
    order: Order = defaultdict(list)
    seen = set()
    stack = cells[::-1]
    while stack:
        if (cell := stack.pop()) in seen:
            continue
        seen.add(cell)
        order[cell.column].append(cell)
        links = [link for port in (*cell.right, *cell.left) for link in port.links]
        onward = [link for link in links if link.start.cell is cell]
        if shuffler:
            shuffler.shuffle(onward)
        # Boundaries' flows are followed last, which puts their branches below the node's own.
        onward.sort(key=lambda link: link.start.is_boundary)
        stack += [link.end.cell for link in reversed(onward)]
    return order


def _height(port: Port) -> float:
    """Return a port's rank from the top of its column. A boundary's is half a place lower."""
    return port.cell.place + port.is_boundary / 2


def _crossings(links: list[Link]) -> int:
    """Count the pairs of links that cross in one channel.

    Going down one side of the channel and up the other makes a ring, of which each link is a chord.
    Two chords cross if their ends alternate.
    """
    if len(links) < 2:
        return 0

    def on_the_ring(port: Port) -> float:
        return _height(port) if port.on_the_right else 1e9 - _height(port)

    chords = [sorted((on_the_ring(link.start), on_the_ring(link.end))) for link in links]
    ends: list[float] = []
    count = 0
    for start, end in sorted(chords, key=lambda chord: (chord[0], -chord[1])):
        # Earlier chords start no later, so those that end strictly inside this one cross it.
        count += bisect_left(ends, end) - bisect_right(ends, start)
        insort(ends, end)
    return count


def _follow_neighbours(grid: Grid, *, rightwards: bool) -> None:
    """Sort each column by where its cells' links come from. A cell with none keeps its place."""
    for column in sorted(grid.columns, reverse=not rightwards):
        cells = grid.columns[column]
        wanted = {}
        for cell in cells:
            heights = [
                _height(link.other(port))
                for port in (cell.left if rightwards else cell.right)
                for link in port.links
                if not link.turns_back
            ]
            if heights:
                wanted[cell] = fmean(heights)
        moving = iter(sorted(wanted, key=wanted.__getitem__))
        grid.put_in_order(column, [next(moving) if cell in wanted else cell for cell in cells])


def _swap_pairs(grid: Grid) -> None:
    """Swap each two cells that are next to each other, if fewer links cross then."""
    for column, cells in grid.columns.items():
        if not 1 < len(cells) <= TALLEST_TO_SWAP:
            continue
        beside = (grid.channels[column - 1], grid.channels[column])
        count = sum(map(_crossings, beside))
        for place in range(len(cells) - 1):
            if not count:
                break
            _swap(cells, place)
            if (after := sum(map(_crossings, beside))) < count:
                count = after
            else:
                _swap(cells, place)


def _swap(cells: list[Cell], place: int) -> None:
    """Exchange the cell at `place` in a column with the cell below it."""
    cells[place], cells[place + 1] = cells[place + 1], cells[place]
    cells[place].place = place
    cells[place + 1].place = place + 1


def _port_order(port: Port) -> tuple[bool, int, float]:
    """Return a key that sorts a cell's ports from the top.

    Ports follow the height of their links' other ends. Those of links that turn back go outermost,
    and nest like brackets.
    """
    link = port.links[0]
    height = _height(link.other(port))
    if not link.turns_back:
        return port.is_boundary, 1, height
    return port.is_boundary, 0 if height < port.cell.place else 2, -height
