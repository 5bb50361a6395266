"""A layered layout, from left to right. Nodes take the even columns, and captions the odd.

Each flow has a port of its own wherever a node has room, so that it can be followed by eye.

The grid's cells, channels, links and ports are described in `grid`.
"""

import math
from collections import defaultdict

from orchestra.core.diagram import ordering, ranking, stacking, tracks
from orchestra.core.diagram.captions import Captions, shape_of
from orchestra.core.diagram.geometry import LINE, Box, Layout, Point, lines_of, width_of
from orchestra.core.diagram.grid import SPACING, Cell, Grid, Link, Port
from orchestra.core.graph.document import Flow
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import BoundarySpec

SIZES = {"box": (116, 62), "diamond": (40, 40), "circle": (32, 32)}
# A node with more flows than this gives its unconditional or its incoming flows one shared port.
MAX_PORTS_OUT = {"box": 5, "scope": 5, "diamond": 4, "circle": 2}
MAX_PORTS_IN = {"box": 5, "scope": 5, "diamond": 3, "circle": 1}
BOUNDARY = 24
PAD = 12
TITLE = 20
CALLED_IN_A_ROW = 4  # Or more, under a flow that is wider.


def lay_out(graph: Graph, captions: Captions) -> Layout:
    """Return where each node, flow and caption goes. Inner scopes are laid out first."""
    members: dict[str | None, list[str]] = defaultdict(list)
    called = []
    for node in graph.nodes.values():
        if not node.scope and graph.can_be_called(node.id):
            called.append(node.id)
        elif not isinstance(node, BoundarySpec):
            members[node.scope].append(node.id)
    scopes: list[str | None] = [None]
    # The list grows during the loop, so each scope comes after the one that holds it.
    for scope in scopes:
        scopes += [id for id in members[scope] if graph.nodes[id].traits.is_scope]
    done: dict[str | None, Layout] = {}
    for scope in reversed(scopes):
        done[scope] = _Sheet(graph, captions, members[scope], done).finish()
    if not called:
        return done[None]
    return _with_called(done[None], [_Sheet(graph, captions, [id], {}).finish() for id in called])


def _with_called(flow: Layout, called: list[Layout]) -> Layout:
    """Put the nodes that functions call, each laid out alone, in rows in a frame under the flow."""
    width = max(SIZES["box"][0] + 2 * PAD, *(one.width for one in called))
    height = max(one.height for one in called)
    in_a_row = min(len(called), max(CALLED_IN_A_ROW, int(flow.width // width)))
    rows = math.ceil(len(called) / in_a_row)
    frame = Box(0, flow.height, max(in_a_row, 2) * width, TITLE + rows * height)
    whole = Layout(max(flow.width, frame.width + PAD), frame.y + frame.height + PAD / 2)
    whole.include(flow, (whole.width - flow.width) / 2, 0)
    whole.called = frame._replace(x=(whole.width - frame.width) / 2)
    left = (whole.width - in_a_row * width) / 2
    for number, one in enumerate(called):
        row, column = divmod(number, in_a_row)
        x = left + column * width + (width - one.width) / 2
        whole.include(one, x, frame.y + TITLE + row * height + (height - one.height) / 2)
    return whole


class _Sheet:
    """Lays out the nodes of one scope, given the finished layouts of the scopes inside it."""

    def __init__(
        self, graph: Graph, captions: Captions, nodes: list[str], inner: dict[str | None, Layout]
    ) -> None:
        self.graph = graph
        self.captions = captions
        self.inner = inner
        self.grid = Grid()
        self.shapes = {id: shape_of(graph, graph.nodes[id]) for id in nodes}
        self.sizes: dict[str, tuple[float, float]] = {}
        self.caption_cells: dict[str, Cell] = {}
        self.button_cells: dict[str, Cell] = {}
        self.shared_ports: dict[tuple[str, bool], Port] = {}
        ranks, loops = ranking.rank(graph, nodes)
        self.cells = {id: self.grid.add(Cell(2 * ranks[id], is_node=True)) for id in nodes}
        flows = [flow for id in nodes for flow in ranking.flows_from(graph, id)]
        self.links = {flow: self._route(flow, goes_back=flow in loops) for flow in flows}
        ordering.arrange(self.grid)
        for id in nodes:
            self._measure(id)
        stacking.stack(self.grid)
        self.width = tracks.spread(self.grid)

    def _route(self, flow: Flow, *, goes_back: bool) -> list[Link]:
        """Return a flow's links, after giving it a cell in each column that it crosses.

        A flow that goes back also crosses the columns of its two ends. The first cell holds the
        caption.
        """
        port = self._port_out(flow)
        first = port.cell.column
        last = self.cells[flow.target].column
        columns = range(first, last - 1, -1) if goes_back else range(first + 1, last)
        cells = [self.grid.add(Cell(column)) for column in columns]
        if lines := lines_of(self.captions.of_flow(flow), 18, 2):
            cells[0].width = width_of(lines)
            cells[0].above = LINE * len(lines)
            self.caption_cells[flow.id] = cells[0]
        if size := self.captions.button_size:
            cells[0].width = max(cells[0].width, size)
            cells[0].above += size / 2
            cells[0].below = size / 2
            self.button_cells[flow.id] = cells[0]
        links = []
        for cell in cells:
            links.append(self.grid.connect(port, cell.add_port(on_the_right=goes_back)))
            port = cell.add_port(on_the_right=not goes_back)
        return [*links, self.grid.connect(port, self._port_in(flow))]

    def _port_out(self, flow: Flow) -> Port:
        """Return the port by which a flow leaves. A node's unconditional flows may share one."""
        node = ranking.tail_of(self.graph, flow)
        # The flow leaves a boundary, which has no cell and so uses a port on its host.
        if node != flow.source:
            return self._shared_port(flow.source, node, on_the_right=True)
        is_crowded = len(self.graph.outgoing[node]) > MAX_PORTS_OUT[self.shapes[node]]
        if is_crowded and not (flow.conditional or flow.default):
            return self._shared_port(node, node, on_the_right=True)
        return self.cells[node].add_port(on_the_right=True)

    def _port_in(self, flow: Flow) -> Port:
        """Return the port by which a flow enters. A node with many incoming flows has only one."""
        node = flow.target
        if len(self.graph.incoming[node]) > MAX_PORTS_IN[self.shapes[node]]:
            return self._shared_port(node, node, on_the_right=False)
        return self.cells[node].add_port(on_the_right=False)

    def _shared_port(self, owner: str, node: str, *, on_the_right: bool) -> Port:
        """Return the port that flows share on one side of a node.

        `owner` is the node itself, or one of its boundaries, which each have a port of their own.
        """
        if (owner, on_the_right) not in self.shared_ports:
            port = self.cells[node].add_port(on_the_right=on_the_right, is_boundary=owner != node)
            self.shared_ports[owner, on_the_right] = port
        return self.shared_ports[owner, on_the_right]

    def _measure(self, id: str) -> None:
        """Size a node to its ports and boundaries, and space the ports out."""
        cell = self.cells[id]
        sides = (cell.left, [port for port in cell.right if not port.is_boundary])
        for ports in sides:
            for number, port in enumerate(ports):
                port.offset = SPACING * (number - (len(ports) - 1) / 2)
        width, height = self.sizes[id] = self._size(id, SPACING * (max(map(len, sides)) - 1))
        cell.width = width
        cell.above = height / 2 + 6
        cell.below = height / 2 + (BOUNDARY / 2 if self.graph.boundaries[id] else 0)
        if self.shapes[id] in ("circle", "diamond"):
            lines = lines_of(self.captions.of_node(self.graph.nodes[id]))
            cell.width = max(width, width_of(lines))
            cell.below += LINE * len(lines) + 2
        elif remark := lines_of(self.captions.under(self.graph.nodes[id]), 20, 2):
            cell.below += LINE * len(remark) + 2
        for number, port in enumerate(port for port in cell.right if port.is_boundary):
            cell.below = port.offset = height / 2 + BOUNDARY + SPACING * number

    def _size(self, id: str, span_of_ports: float) -> tuple[float, float]:
        """Return a node's width and height, with room for its ports, boundaries and contents."""
        shape = self.shapes[id]
        inner = self.inner.get(id)
        width, height = (inner.width, inner.height + TITLE + 6) if inner else SIZES[shape]
        if shape in ("circle", "diamond"):
            side = max(width, span_of_ports + 12)
            return side, side
        for_boundaries = len(self.graph.boundaries[id]) * (BOUNDARY + 4) + 52
        return max(width, for_boundaries), max(height, span_of_ports + 22)

    def finish(self) -> Layout:
        """Turn the arranged grid into coordinates, with padding around them."""
        sheet = Layout()
        for id, cell in self.cells.items():
            width, height = self.sizes[id]
            box = sheet.nodes[id] = Box(cell.x - width / 2, cell.y - height / 2, width, height)
            if id in self.inner:
                sheet.include(self.inner[id], box.x, box.y + TITLE)
            for number, boundary in enumerate(self._boundaries_from_the_right(id), 1):
                x = box.x + width - (BOUNDARY + 4) * number - 2
                sheet.nodes[boundary] = Box(x, box.y + height - BOUNDARY / 2, BOUNDARY, BOUNDARY)
        sheet.flows |= {flow.id: self._points_of(flow, sheet) for flow in self.links}
        lift = 4 + self.captions.button_size / 2
        sheet.captions |= {id: Point(c.x, c.y - lift) for id, c in self.caption_cells.items()}
        sheet.buttons |= {id: Point(cell.x, cell.y) for id, cell in self.button_cells.items()}
        heights = [
            y for cell in self.grid.cells for y in (cell.y - cell.above, cell.y + cell.below)
        ]
        heights += [point.y for way in sheet.flows.values() for point in way]
        whole = Layout(self.width + PAD, max(heights) - min(heights) + 2 * PAD)
        whole.include(sheet, PAD / 2, PAD - min(heights))
        return whole

    def _boundaries_from_the_right(self, id: str) -> list[str]:
        """Return a node's boundaries from right to left, so that their flows do not cross."""
        # The further right a boundary is, the less its flow drops before turning right.
        drops = {}
        for boundary in self.graph.boundaries[id]:
            port = self.shared_ports.get((boundary.id, True))
            drops[boundary.id] = port.offset if port else math.inf
        return sorted(drops, key=drops.__getitem__)

    def _points_of(self, flow: Flow, sheet: Layout) -> list[Point]:
        """Return the corner points of a flow's line, from its source to its target."""
        links = self.links[flow]
        start = links[0].start
        if start.is_boundary:
            box = sheet.nodes[flow.source]
            way = [Point(box.centre.x, box.y + box.height), Point(box.centre.x, start.y)]
        else:
            way = [Point(start.cell.x + self.sizes[flow.source][0] / 2, start.y)]
        for x, y in (turn for link in links for turn in link.turns):
            if y != way[-1].y:
                way += [Point(x, way[-1].y), Point(x, y)]
        end = links[-1].end
        return [*way, Point(end.cell.x - self.sizes[flow.target][0] / 2, way[-1].y)]
