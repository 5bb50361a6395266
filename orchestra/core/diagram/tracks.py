"""Giving each column its x, and each link that must turn a vertical track in its channel.

A channel is the space between two columns, and a link is the part of a flow that lies in one. A run
is the vertical piece of a link that changes height, and a track is an x at which runs are drawn.
"""

from collections import defaultdict
from dataclasses import dataclass
from itertools import count

from orchestra.core.diagram.grid import Grid, Link, Port

MARGIN = 12
TRACK = 16
NEAR = 8  # Two lines that are closer than this look like one.
OVERLAP = 100  # How much worse that is than a crossing.


@dataclass(eq=False)
class Run:
    """A vertical line, with the heights at which lines join it from the left and the right."""

    links: list[Link]
    lefts: list[float]
    rights: list[float]

    def __post_init__(self) -> None:
        self.top = min(self.lefts + self.rights)
        self.bottom = max(self.lefts + self.rights)


def spread(grid: Grid) -> float:
    """Set each cell's x and each link's turns, and return the width of the whole grid."""
    x = 0.0
    # Channel -1 lies left of the first column, for loops that lead back into that column.
    for column in range(-1, max(grid.columns) + 1):
        cells = grid.columns.get(column, [])
        width = max((cell.width for cell in cells), default=0)
        for cell in cells:
            cell.x = x + width / 2
        x += width + MARGIN
        x += _route(grid.channels[column], x)
    return x


def _route(links: list[Link], left: float) -> float:
    """Note where each link of a channel turns, and return the width that this takes."""
    runs = _in_order(_runs(links))
    firsts, lasts, middles = _untangle(runs, links)
    tracks: dict[Run, int] = {}
    for group in (firsts, runs, lasts):
        lowest = max(tracks.values(), default=-1) + 1
        for run in group:
            beside = [track + 1 for other, track in tracks.items() if _are_side_by_side(run, other)]
            tracks[run] = max([lowest, *beside])
    xs = defaultdict(list)
    for run, track in tracks.items():
        for link in run.links:
            xs[link].append(left + TRACK * track)
    for link, found in xs.items():
        heights = [middles[link], link.end.y] if link in middles else [link.end.y]
        link.turns = list(
            zip(found if link.start.on_the_right else found[::-1], heights, strict=True)
        )
    return TRACK * max(tracks.values()) + MARGIN + 4 if tracks else 0


def _runs(links: list[Link]) -> list[Run]:
    """Return the vertical lines that a channel's links need. Links that share a port share one."""
    groups: dict[Port | Link, list[Link]] = defaultdict(list)
    for link in links:
        shared = [port for port in (link.start, link.end) if len(port.links) > 1]
        groups[shared[0] if shared else link].append(link)
    runs = []
    for group in groups.values():
        ports = {port for link in group for port in (link.start, link.end)}
        # A port on the right of its cell meets the run from the left.
        lefts = [port.y for port in ports if port.on_the_right]
        rights = [port.y for port in ports if not port.on_the_right]
        if len({port.y for port in ports}) > 1:
            runs.append(Run(group, lefts, rights))
    return runs


def _are_side_by_side(one: Run, other: Run) -> bool:
    """Say whether two runs overlap in height, or nearly, and so cannot share a track."""
    return one.top < other.bottom + 2 * NEAR and other.top < one.bottom + 2 * NEAR


def _cost(left: Run, right: Run) -> int:
    """Return the penalty for the crossings and overlaps if run `left` is put left of `right`."""
    if not _are_side_by_side(left, right):
        return 0
    crossings = sum(right.top < y < right.bottom for y in left.rights)
    crossings += sum(left.top < y < left.bottom for y in right.lefts)
    return crossings + OVERLAP * _overlap(left, right)


def _overlap(left: Run, right: Run) -> bool:
    """Say whether a line that leaves the left run would lie on one that enters the right run."""
    return any(abs(one - other) < NEAR for one in left.rights for other in right.lefts)


def _in_order(runs: list[Run]) -> list[Run]:
    """Order runs from left to right, by inserting each where it adds the least cost."""
    ordered: list[Run] = []
    for run in sorted(runs, key=lambda run: run.top):
        costs = [sum(_cost(run, other) for other in ordered)]
        for other in ordered:
            costs.append(costs[-1] - _cost(run, other) + _cost(other, run))
        ordered.insert(costs.index(min(costs)), run)
    return ordered


def _untangle(runs: list[Run], links: list[Link]) -> tuple[list[Run], list[Run], dict[Link, float]]:
    """Split each run that overlaps another into two steps, and remove it from `runs`.

    Two links that swap heights overlap in either order. Returns the first halves, the last halves,
    and the height at which each split link passes between its halves.
    """
    firsts = []
    lasts = []
    middles = {}
    taken = [port.y for link in links for port in (link.start, link.end)]
    for run in list(runs):
        at = runs.index(run)
        overlaps = any(_overlap(other, run) for other in runs[:at])
        overlaps = overlaps or any(_overlap(run, other) for other in runs[at + 1 :])
        if overlaps and len(run.lefts) == len(run.rights) == 1:
            middle = _free_height((run.top + run.bottom) / 2, taken)
            taken.append(middle)
            middles[run.links[0]] = middle
            firsts.append(Run(run.links, run.lefts, [middle]))
            lasts.append(Run(run.links, [middle], run.rights))
            runs.remove(run)
    return firsts, lasts, middles


def _free_height(wanted: float, taken: list[float]) -> float:
    """Return the y nearest to `wanted` that is clear of all the heights that are taken."""
    nearby = (wanted + step * side for step in count() for side in (1, -1))
    return next(y for y in nearby if all(abs(y - other) >= NEAR for other in taken))
