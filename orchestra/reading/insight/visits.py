"""Reading histories into figures for each node.

Rework is each visit after an instance's first to a node that waits and is on a loop.
"""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from django.utils import timezone

from orchestra.core.graph.graph import Graph
from orchestra.reading.insight.conditions import FAILURES

_ENDS_OF_WAITS = ("timer_fired", "message_received")
_ANSWERS = ("step_completed", "task_completed", "signalled", *_ENDS_OF_WAITS)
KINDS = ("migrated", "node_entered", "node_withdrawn", "condition_met", *_ANSWERS, *FAILURES)


class EventRow(NamedTuple):
    """What is read of one event."""

    kind: str
    node: str
    at: datetime
    flow: str | None
    item: str | None
    call: str | None
    mapping: str | None  # Of a migration, as JSON.


class CallRow(NamedTuple):
    """What is read of a function's call of a node."""

    node: str
    made_at: datetime
    ended_at: datetime | None


@dataclass
class Tally:
    visits: int = 0
    waits: list[timedelta] = field(default_factory=list)  # How long each finished visit took.
    waiting: int = 0  # How many visits are still open.
    waited_so_far: timedelta = timedelta()  # By the visits that are still open.
    failures: int = 0
    rework: int = 0
    former_ids: list[str] = field(default_factory=list)

    def absorb(self, id: str, former: "Tally") -> None:
        """Add the tally that was kept under one of the node's former ids."""
        self.visits += former.visits
        self.waits += former.waits
        self.waiting += former.waiting
        self.waited_so_far += former.waited_so_far
        self.failures += former.failures
        self.rework += former.rework
        self.former_ids += [id, *former.former_ids]


Tallies = defaultdict[str, Tally]


def merge_renamed(tallies: Tallies, renames: dict[str, str]) -> None:
    """Move the tally of each renamed node to the node's newest id."""
    for old in renames:
        path = [old]
        while (new := renames.get(path[-1])) and new not in path:
            path.append(new)
        # A node that was renamed and renamed back stays under whichever id comes last.
        if old in tallies and (target := path[-1]) != old and (not new or target in tallies):
            tallies[target].absorb(old, tallies.pop(old))


class History:
    """Adds one instance's events to the tallies of its nodes.

    A visit lasts from entering a node until a flow leaves the node, or the token is withdrawn.
    No flow leaves a node that a function calls, so such a visit is timed by its call.
    """

    def __init__(self, graph: Graph, tallies: Tallies) -> None:
        self._graph = graph
        self._tallies = tallies
        # The open visits: when each began, and the id that its node had then.
        self._arrivals: dict[str, deque[tuple[datetime, str]]] = defaultdict(deque)
        # For each node with a for-each, when its latest item finished.
        self._answered: dict[str, datetime] = {}
        self._left_by: dict[str, tuple[datetime, set[str]]] = {}  # Its last departure's flows.
        self._visits: Counter[str] = Counter()
        self.renames: dict[str, str] = {}  # The new id of each node that a migration renamed.

    def read(self, events: Iterable[EventRow], *, is_over: bool) -> None:
        """Tally the events, oldest first. `is_over` says that the instance has ended."""
        previous = None
        for event in events:
            if event.kind == "node_entered":
                self._enter(event)
            elif event.kind == "migrated":
                self._rename(json.loads(event.mapping or "{}"))
            elif event.kind in FAILURES:
                # The last attempt and the incident that it opens are one failure.
                follows_attempt = previous == ("step_failed", event.node, event.at)
                if not (event.kind == "incident_opened" and follows_attempt):
                    self._tallies[event.node].failures += 1
            elif event.kind in _ENDS_OF_WAITS and self._is_a_function(event.node):
                pass  # One of its sleeps or receives has ended, and the function goes on.
            elif event.item is not None:
                # One item of a for-each has ended. The visit lasts until the last item has.
                self._answered[event.node] = event.at
            elif event.kind == "node_withdrawn" or self._ends_its_branch(event.node):
                # No flow will leave the node, so no later `node_entered` would close the visit.
                self._close(event.node, event.at)
            previous = event[:3]
        if is_over:
            for node, at in self._answered.items():
                self._close(node, at)  # A for-each that no flow leaves is over with its last item.
            return
        for node, arrivals in self._arrivals.items():
            if arrivals and node in self._graph.nodes and self._graph.nodes[node].traits.waits:
                self._tallies[node].waiting += len(arrivals)
                now = timezone.now()
                for since, _ in arrivals:
                    self._tallies[node].waited_so_far += now - since

    def time_calls(self, calls: Iterable[CallRow]) -> None:
        """Tally how long each of the instance's calls took, or has taken so far."""
        for node, made_at, ended_at in calls:
            if ended_at:
                self._tallies[node].waits.append(ended_at - made_at)
            else:
                self._tallies[node].waiting += 1
                self._tallies[node].waited_so_far += timezone.now() - made_at

    def _rename(self, mapping: dict[str, str]) -> None:
        """Move the open visits to the ids that a migration gave their nodes."""
        self.renames |= {old: new for old, new in mapping.items() if old not in self._graph.nodes}
        self._visits = Counter(mapping.get(node, node) for node in self._visits.elements())
        before = self._arrivals
        self._arrivals = defaultdict(deque)
        for node, arrivals in before.items():
            self._arrivals[mapping.get(node, node)].extend(arrivals)

    def _enter(self, event: EventRow) -> None:
        """Close the visit that the event's flow comes from, and open one at its node."""
        if event.flow:
            # A flow's id is "<source>-><target>", perhaps followed by a number.
            self._leave(event.flow.rpartition(f"->{event.node}")[0], event.flow, event.at)
        # After a migration, older events may name nodes that this version lacks.
        is_known = event.node in self._graph.nodes
        if is_known and self._graph.merges(event.node) and self._arrivals[event.node]:
            return  # Another branch has come to a join that is waiting.
        if event.call is None:
            self._arrivals[event.node].append((event.at, event.node))
        self._visits[event.node] += 1
        tally = self._tallies[event.node]
        tally.visits += 1
        if self._visits[event.node] > 1 and event.node in _repeatable(self._graph):
            tally.rework += 1

    def _leave(self, node: str, flow: str, at: datetime) -> None:
        """Close a visit to `node`, which a token has left by `flow`.

        A fork leaves a node by several flows at the same moment, and that closes only one visit.
        """
        when, flows = self._left_by.get(node, (None, set()))
        if when == at and flow not in flows:
            flows.add(flow)
        else:
            self._left_by[node] = (at, {flow})
            self._close(node, at)

    def _close(self, node: str, at: datetime) -> None:
        """Record how long the oldest open visit to `node` took."""
        if self._arrivals[node]:
            since, entered_as = self._arrivals[node].popleft()
            self._tallies[entered_as].waits.append(at - since)

    def _is_a_function(self, node: str) -> bool:
        return node in self._graph.nodes and self._graph.nodes[node].kind == "function"

    def _ends_its_branch(self, node: str) -> bool:
        return node in self._graph.nodes and not self._graph.outgoing[node]


@lru_cache(maxsize=64)
def _repeatable(graph: Graph) -> set[str]:
    """Return the nodes at which a second visit counts as rework.

    Those are the nodes that wait, and that are on a loop or inside a scope on a loop. A join has
    several arrivals, and a node in a for-each has one visit for each item, so neither counts.
    """
    loops = {id for id in graph.nodes if id in graph.downstream(graph.successors(id))}
    repeatable = set()
    for id, node in graph.nodes.items():
        around = list(graph.around(id))
        is_per_item = any(getattr(graph.nodes[scope], "for_each", None) for scope in around[1:])
        is_on_a_loop = not loops.isdisjoint(around)
        if node.traits.waits and is_on_a_loop and not is_per_item and not graph.merges(id):
            repeatable.add(id)
    return repeatable
