"""A layered layout, from left to right. Nodes take the even columns, and captions the odd."""

from collections import defaultdict
from itertools import pairwise

from orchestra.diagram import ranking
from orchestra.diagram.captions import Labels, flow_caption, node_caption, shape_of
from orchestra.diagram.geometry import LINE, Box, Layout, Point, lines_of, width_of
from orchestra.diagram.grid import GAP, Cell, Grid
from orchestra.graph.document import Flow
from orchestra.graph.graph import Graph
from orchestra.graph.specs import BoundarySpec

SIZES = {"box": (116, 62), "diamond": (40, 40), "circle": (32, 32)}
BOUNDARY = 24
DROP = 18
PAD = 12
TITLE = 20

Turn = tuple[int, object, float]  # A channel, the track in it, and the height at which it leaves.


def lay_out(graph: Graph, labels: Labels) -> Layout:
    members: dict[str | None, list[str]] = defaultdict(list)
    for node in graph.nodes.values():
        if not isinstance(node, BoundarySpec):
            members[node.scope].append(node.id)
    scopes: list[str | None] = [None]
    for scope in scopes:
        scopes += [id for id in members[scope] if graph.nodes[id].traits.is_scope]
    done: dict[str | None, Layout] = {}
    for scope in reversed(scopes):
        done[scope] = _Sheet(graph, labels, members[scope], done).finish()
    return done[None]


class _Sheet:
    """One scope, whose inner scopes are laid out already."""

    def __init__(
        self, graph: Graph, labels: Labels, nodes: list[str], inner: dict[str | None, Layout]
    ) -> None:
        self.graph = graph
        self.inner = inner
        self.grid = Grid()
        self.labels = labels
        self.sizes = {id: self._size(id) for id in nodes}
        self.drops: dict[str, float] = {}  # How far below its host's line a boundary's flows run.
        self.captions: dict[str, Cell] = {}
        ranks, loops = ranking.rank(graph, nodes)
        self.cells = {id: self._cell(id, 2 * ranks[id]) for id in nodes}
        onward = [
            flow for id in nodes for flow in ranking.flows_from(graph, id) if flow not in loops
        ]
        chains = {flow: self._chain(flow) for flow in onward}
        self.grid.stack()
        for flow, chain in sorted(chains.items(), key=lambda pair: -pair[1][-2].y):
            tail = self._tail(flow)
            cells = chain[:-1]
            if not tail.feeders and len(ranking.flows_from(graph, flow.source)) == 1:
                cells = [tail, *cells]  # Nothing else holds it at its height.
            self.grid.level(cells, max(cell.y for cell in chain))
        self.top = min(
            cell.y - cell.above for cells in self.grid.columns.values() for cell in cells
        )
        self.turns = {flow: self._turns(flow, chain) for flow, chain in chains.items()}
        for flow in sorted(loops, key=lambda f: self._tail(f).column - self.cells[f.target].column):
            self.turns[flow] = self._loop(flow)
        self.grid.spread()

    def _size(self, id: str) -> tuple[float, float]:
        shape = shape_of(self.graph, self.graph.nodes[id])
        inner = self.inner.get(id)
        width, height = (inner.width, inner.height + TITLE + 6) if inner else SIZES[shape]
        for_boundaries = len(self.graph.boundaries[id]) * (BOUNDARY + 4)
        if shape == "box":
            for_boundaries += 52
        return max(width, for_boundaries), height

    def _cell(self, id: str, column: int) -> Cell:
        (width, height) = self.sizes[id]
        node = self.graph.nodes[id]
        cell = Cell(column, width, above=height / 2 + 6, below=height / 2)
        if shape_of(self.graph, node) in ("circle", "diamond"):
            lines = lines_of(node_caption(self.graph, self.labels, node))
            cell.width = max(width, width_of(lines))
            cell.below = cell.below + LINE * len(lines) + 2
        for index, boundary in enumerate(self.graph.boundaries[id], 1):
            cell.below = self.drops[boundary.id] = height / 2 + 8 + DROP * index
        return self.grid.add(cell)

    def _tail(self, flow: Flow) -> Cell:
        return self.cells[ranking.tail_of(self.graph, flow)]

    def _chain(self, flow: Flow) -> list[Cell]:
        tail = self._tail(flow)
        head = self.cells[flow.target]
        chain = [self.grid.add(Cell(column)) for column in range(tail.column + 1, head.column)]
        if lines := lines_of(flow_caption(self.graph, self.labels, flow), 18, 2):
            chain[0].width = width_of(lines)
            chain[0].above = LINE * len(lines) - GAP + 6
            self.captions[flow.id] = chain[0]
        for feeder, cell in pairwise([tail, *chain, head]):
            cell.feeders.append((feeder, self.drops.get(flow.source, 0) if feeder is tail else 0))
        return [*chain, head]

    def _turns(self, flow: Flow, chain: list[Cell]) -> list[Turn]:
        turns: list[Turn] = []
        y = self._start(flow)
        for cell in chain:
            # Flows share a track where they fork from one node, or meet at one.
            key = flow.source if cell is chain[0] else cell
            self.grid.reserve(cell.column - 1, key, y, cell.y)
            y = cell.y
            turns.append((cell.column - 1, key, y))
        return turns

    def _loop(self, flow: Flow) -> list[Turn]:
        """Go back over the top of everything."""
        tail = self._tail(flow)
        head = self.cells[flow.target]
        lines = lines_of(flow_caption(self.graph, self.labels, flow), 30, 1)
        lane = self.top - 8
        self.top = self.top - 12 - LINE * len(lines)
        self.grid.reserve(tail.column, flow, self._start(flow), lane)
        self.grid.reserve(head.column - 1, head, lane, head.y)
        if lines:
            self.captions[flow.id] = self.grid.add(Cell(tail.column, y=lane))
        return [(tail.column, flow, lane), (head.column - 1, head, head.y)]

    def _start(self, flow: Flow) -> float:
        return self._tail(flow).y + self.drops.get(flow.source, 0)

    def finish(self) -> Layout:
        sheet = Layout()
        for id, cell in self.cells.items():
            width, height = self.sizes[id]
            box = sheet.nodes[id] = Box(cell.x - width / 2, cell.y - height / 2, width, height)
            if id in self.inner:
                sheet.include(self.inner[id], box.x, box.y + TITLE)
            for index, boundary in enumerate(self.graph.boundaries[id], 1):
                x, y = box.x + width - (BOUNDARY + 4) * index - 2, box.y + height - BOUNDARY / 2
                sheet.nodes[boundary.id] = Box(x, y, BOUNDARY, BOUNDARY)
        sheet.flows |= {flow.id: self._way(flow, sheet) for flow in self.turns}
        sheet.captions |= {id: Point(cell.x, cell.y - 4) for id, cell in self.captions.items()}
        bottom = max(cell.y + cell.below for cells in self.grid.columns.values() for cell in cells)
        whole = Layout(self.grid.width + PAD, bottom - self.top + 2 * PAD)
        whole.include(sheet, PAD / 2, PAD - self.top)
        return whole

    def _way(self, flow: Flow, sheet: Layout) -> list[Point]:
        source = sheet.nodes[flow.source]
        y = self._start(flow)
        way = [Point(source.x + source.width, y)]
        if flow.source in self.drops:
            way = [Point(source.centre.x, source.y + source.height), Point(source.centre.x, y)]
        for channel, key, to in self.turns[flow]:
            if to != y and (x := self.grid.track(channel, key)) is not None:
                way += [Point(x, y), Point(x, to)]
                y = to
        return [*way, Point(sheet.nodes[flow.target].x, y)]
