"""Cells in columns, and the wires between them.

A wire turns only in the channel between two columns, and has a cell of its own in each column that
it crosses. So no wire can pass through a node.
"""

from collections import defaultdict
from dataclasses import dataclass, field

GAP = 18
TRACK = 9
CHANNEL = 11


@dataclass(eq=False)
class Cell:
    column: int
    width: float = 0
    above: float = 0  # How far it reaches from its line.
    below: float = 0
    feeders: list[tuple["Cell", float]] = field(default_factory=list)  # With each one's offset.
    x: float = 0  # Of its middle.
    y: float = 0  # Of its line.


class Grid:
    def __init__(self) -> None:
        self.columns: dict[int, list[Cell]] = defaultdict(list)
        self.width = 0.0
        # The vertical runs in the channel to the right of each column, by what they have in common.
        self._runs: dict[int, dict[object, tuple[float, float]]] = defaultdict(dict)
        self._tracks: dict[tuple[int, object], float] = {}

    def add(self, cell: Cell) -> Cell:
        self.columns[cell.column].append(cell)
        return cell

    def stack(self) -> None:
        """Put each cell level with its highest feeder, or as near below that as there is room."""
        for index in sorted(self.columns):
            for cell in self.columns[index]:
                cell.y = min((feeder.y + offset for feeder, offset in cell.feeders), default=0)
            floor = float("-inf")
            for cell in sorted(self.columns[index], key=lambda cell: cell.y):
                cell.y = max(cell.y, floor + cell.above)
                floor = cell.y + cell.below + GAP

    def level(self, cells: list[Cell], y: float) -> None:
        """Lower cells to one line where there is room, so that a wire has no steps in it."""
        for cell in cells:
            between = (
                other
                for other in self.columns[cell.column]
                if cell.y < other.y and other.y - other.above < y + cell.below + GAP
            )
            if cell.y < y and not any(between):
                cell.y = y

    def reserve(self, channel: int, key: object, start: float, end: float) -> None:
        if start != end:
            known = self._runs[channel].get(key, (start, end))
            self._runs[channel][key] = (
                known[0],
                max(known[1], end, key=lambda y: abs(y - known[0])),
            )

    def spread(self) -> None:
        x = 0.0
        for index in range(-1, max(self.columns) + 1):
            cells = self.columns.get(index, [])
            width = max((cell.width for cell in cells), default=0)
            for cell in cells:
                cell.x = x + width / 2
            x += width + CHANNEL
            # Nested like brackets, runs in one direction do not cross.
            runs = self._runs[index]
            order = {key: -start if end > start else start for key, (start, end) in runs.items()}
            for key in sorted(runs, key=order.__getitem__):
                self._tracks[index, key] = x
                x += TRACK
            x += 6 if runs else 0
        self.width = x

    def track(self, channel: int, key: object) -> float | None:
        return self._tracks.get((channel, key))
