"""Reading histories into figures for each node."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from orchestra.core.graph.graph import Graph
from orchestra.reading.insight.conditions import FAILURES

_ANSWERS = ("step_completed", "task_completed", "signalled", "timer_fired", "message_received")
KINDS = ("migrated", "node_entered", "node_withdrawn", "condition_met", *_ANSWERS, *FAILURES)


class Line(NamedTuple):
    """What is read of one event."""

    kind: str
    node: str
    at: datetime
    flow: str | None
    item: str | None
    mapping: str | None  # Of a migration, as JSON.


@dataclass
class Tally:
    visits: int = 0
    waits: list[timedelta] = field(default_factory=list)  # Of the visits that are over.
    waiting: int = 0  # The visits that are not.
    failures: int = 0
    rework: int = 0


Tallies = defaultdict[str, Tally]


class History:
    """One instance's. A visit lasts until a flow leaves its node, or it is withdrawn."""

    def __init__(self, graph: Graph, tallies: Tallies) -> None:
        self._graph = graph
        self._tallies = tallies
        # The open visits: when each began, and the id that its node had then.
        self._arrivals: dict[str, deque[tuple[datetime, str]]] = defaultdict(deque)
        self._answered: dict[str, datetime] = {}
        self._left_by: dict[str, tuple[datetime, set[str]]] = {}  # Its last departure's flows.
        self._visits: Counter[str] = Counter()

    def read(self, lines: Iterable[Line], *, is_over: bool) -> None:
        previous = None
        for line in lines:
            if line.kind == "node_entered":
                self._enter(line)
            elif line.kind == "migrated":
                self._rename(json.loads(line.mapping or "{}"))
            elif line.kind in FAILURES:
                # The last attempt and the incident that it opens are one failure.
                is_its_incident = line.kind == "incident_opened" and previous == (
                    "step_failed",
                    line.node,
                    line.at,
                )
                self._tallies[line.node].failures += not is_its_incident
            elif line.item is not None:
                self._answered[line.node] = line.at
            elif line.kind == "node_withdrawn" or self._ends_its_branch(line.node):
                self._close(line.node, line.at)
            previous = line[:3]
        if is_over:
            for node, at in self._answered.items():
                self._close(node, at)  # A for-each that no flow leaves is over with its last item.
            return
        for node, arrivals in self._arrivals.items():
            if arrivals and node in self._graph.nodes and self._graph.nodes[node].traits.waits:
                self._tallies[node].waiting += len(arrivals)

    def _rename(self, mapping: dict[str, str]) -> None:
        before = self._arrivals
        self._arrivals = defaultdict(deque)
        for node, arrivals in before.items():
            self._arrivals[mapping.get(node, node)].extend(arrivals)

    def _enter(self, line: Line) -> None:
        if line.flow:
            self._leave(line.flow.rpartition(f"->{line.node}")[0], line.flow, line.at)
        is_known = line.node in self._graph.nodes
        if is_known and self._graph.merges(line.node) and self._arrivals[line.node]:
            return  # Another branch has come to a join that is waiting.
        self._arrivals[line.node].append((line.at, line.node))
        self._visits[line.node] += 1
        tally = self._tallies[line.node]
        tally.visits += 1
        if self._visits[line.node] > 1 and line.node in _repeatable(self._graph):
            tally.rework += 1

    def _leave(self, node: str, flow: str, at: datetime) -> None:
        """A fork leaves by several flows at once, and that is one departure."""
        when, flows = self._left_by.get(node, (None, set()))
        if when == at and flow not in flows:
            flows.add(flow)
        else:
            self._left_by[node] = (at, {flow})
            self._close(node, at)

    def _close(self, node: str, at: datetime) -> None:
        if self._arrivals[node]:
            since, entered_as = self._arrivals[node].popleft()
            self._tallies[entered_as].waits.append(at - since)

    def _ends_its_branch(self, node: str) -> bool:
        return node in self._graph.nodes and not self._graph.outgoing[node]


@lru_cache(maxsize=64)
def _repeatable(graph: Graph) -> set[str]:
    """Find the nodes at which a second visit is work done again.

    They are on a loop, or in a scope that is. A join has several arrivals, and a node in a for-each
    one visit for each item, so neither counts.
    """
    loops = {id for id in graph.nodes if id in graph.downstream(graph.successors(id))}
    found = set()
    for id, node in graph.nodes.items():
        around = list(graph.around(id))
        is_per_item = any(getattr(graph.nodes[scope], "for_each", None) for scope in around[1:])
        if (
            node.traits.waits
            and loops.intersection(around)
            and not is_per_item
            and not graph.merges(id)
        ):
            found.add(id)
    return found
