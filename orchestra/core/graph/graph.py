"""A document, indexed for walking."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from orchestra.core.graph.document import BEGIN, Document, Flow, begin_of
from orchestra.core.graph.fingerprints import Fingerprints
from orchestra.core.graph.specs import BoundarySpec, CompensationSpec, NodeSpec, StartSpec

CALLABLE_KINDS = ("step", "task", "wait", "receive", "call", "timer", "condition", "notify", "send")


class Graph:
    def __init__(self, document: Document, fingerprints: Fingerprints | None = None) -> None:
        self.document = document
        self.fingerprints = fingerprints or {}  # Releases before 1.2 stored none.
        self.name = document.name
        self.nodes: dict[str, NodeSpec] = {node.id: node for node in document.nodes}
        self.outgoing: dict[str, list[Flow]] = defaultdict(list)
        self.incoming: dict[str, list[Flow]] = defaultdict(list)
        self.boundaries: dict[str, list[BoundarySpec]] = defaultdict(list)
        self._branches: dict[str, set[str]] = {}
        self._origins: dict[str, set[str]] = {}
        self._compensable: dict[str, bool] = {}
        for flow in document.flows:
            self.outgoing[flow.source].append(flow)
            self.incoming[flow.target].append(flow)
        for node in document.nodes:
            if isinstance(node, BoundarySpec):
                self.boundaries[node.host].append(node)

    @cached_property
    def version(self) -> str:
        return self.document.hash()

    @cached_property
    def starts(self) -> dict[str, str]:
        """For each message that starts an instance, the id of the beginning that takes it."""
        nodes = self.nodes.values()
        return {n.message: n.id for n in nodes if isinstance(n, StartSpec) and n.message}

    @cached_property
    def has_joins(self) -> bool:
        """Whether tokens wait for each other at any node, or any node counts their outcomes."""
        return bool(self.votes_after_forks) or any(map(self.merges, self.nodes))

    @cached_property
    def has_boundaries(self) -> bool:
        return any(self.boundaries.values())

    @cached_property
    def quorum_joins(self) -> list[NodeSpec]:
        return [node for node in self.nodes.values() if node.quorum]

    @cached_property
    def votes_after_forks(self) -> dict[str, list[str]]:
        """For each flow or boundary that leaves a fork, the fork's joins that read outcomes.

        A join reads outcomes if it has a quorum or collects them. The kernel uses this to keep an
        outcome that was set before the fork from counting as a branch's vote.
        """
        joins_by_way: dict[str, list[str]] = {}
        for join in self.nodes.values():
            if (join.quorum or "outcome" in join.collect) and self.incoming[join.id]:
                within = self.branches_of(join.id)
                for id in (join.id, *within):
                    ways = [(flow.id, flow.source) for flow in self.incoming[id]]
                    # No flow leads to a boundary, so its own id names the way in from its host.
                    for way, source in ways or [(id, before) for before in self.predecessors(id)]:
                        if source not in within:
                            joins_by_way.setdefault(way, []).append(join.id)
        return joins_by_way

    @cached_property
    def main_path(self) -> set[str]:
        """The nodes that a token can reach without passing through a boundary."""
        beginnings = [id for id, node in self.nodes.items() if node.traits.is_beginning]
        return closure(beginnings, lambda id: [flow.target for flow in self.outgoing[id]])

    @cached_property
    def rounds_of_receives(self) -> dict[str, set[str]]:
        """For each `receive` in a loop that starts side branches, the nodes of one round.

        A round is the rest of the loop, together with the branches that leave the loop and run on
        beside it. Those nodes read the values of the message that began their round.
        """
        rounds = {}
        for id in (id for id, node in self.nodes.items() if node.kind == "receive"):
            loop = self.downstream(self.successors(id)) & self.upstream([id])
            forks = [self.outgoing[node] for node in loop if self.nodes[node].split == "all"]
            sides = [
                flow.target
                for flows in forks
                if any(flow.target in loop and not flow.conditional for flow in flows)
                for flow in flows
                if flow.target not in loop
            ]
            if sides:
                rounds[id] = (loop | self.downstream(sides)) - {id}
        return rounds

    def origins_before(self, node: str) -> set[str]:
        """Find the nodes that begin a handler, and that every path to `node` passes through.

        They are boundaries, and the `receive` nodes that are keys of `rounds_of_receives`.
        """
        if node not in self._origins:
            before = self.upstream([node])
            beginnings = [id for id in before if self.nodes[id].traits.is_beginning]
            self._origins[node] = {
                id
                for id in before - {node}
                if isinstance(self.nodes[id], BoundarySpec) or id in self.rounds_of_receives
                if node not in self.downstream(beginnings, avoiding=[id])
            }
        return self._origins[node]

    def joins_that_count(self, node: str) -> list[str]:
        """List the joins that have this node on a branch, and have a quorum or collect outcomes."""
        joins = {join for listed in self.votes_after_forks.values() for join in listed}
        return sorted(join for join in joins if node in self.branches_of(join))

    def is_undone_with_a_scope(self, node: str) -> bool:
        """Say whether a scope that encloses the node has a compensation."""
        scope = self.nodes[node].scope
        return scope is not None and any(map(self.compensable, self.around(scope)))

    @cached_property
    def continues_as_new(self) -> set[str]:
        """The nodes at which an instance may continue as new."""
        nodes = self.nodes.values()
        return {n.id for n in nodes if n.kind == "function" or getattr(n, "continue_as_new", False)}

    @cached_property
    def has_functions(self) -> bool:
        return any(node.kind == "function" for node in self.nodes.values())

    def can_be_called(self, node: str) -> bool:
        """Say whether a function may call a node: one that does work, and is wired to nothing."""
        is_wired = self.incoming[node] or self.outgoing[node] or self.boundaries[node]
        return self.has_functions and self.nodes[node].kind in CALLABLE_KINDS and not is_wired

    @property
    def first(self) -> str:
        """The id of the beginning for an instance that is started without a message."""
        return BEGIN if self.outgoing[BEGIN] else next(iter(self.starts.values()), BEGIN)

    @property
    def needs_a_message(self) -> bool:
        """Whether only a message can say where an instance begins, since several begin one."""
        return len(self.starts) > 1 and not self.outgoing[BEGIN]

    @property
    def entries(self) -> list[str]:
        """The ids of the beginnings at the top level, including the cleanup's."""
        return [
            id for id, node in self.nodes.items() if node.traits.is_beginning and not node.scope
        ]

    def fingerprint(self, node: str, role: str) -> str | None:
        """Return this version's record of the code that was bound to a node and role, if any."""
        return self.fingerprints.get(node, {}).get(role)

    def undo_branch(self, node: str) -> str | None:
        """Find the beginning of the branch that compensates a node."""
        # A scope's compensation may be on the scope's node, or inside it on its beginning.
        watchers = (*self.boundaries[node], *self.boundaries[begin_of(node)])
        branches = (watcher.id for watcher in watchers if isinstance(watcher, CompensationSpec))
        return next(branches, None)

    def compensable(self, node: str) -> bool:
        """Say whether a node has a function or a branch that undoes its work."""
        if node not in self._compensable:
            undo = getattr(self.nodes[node], "compensate", None) or self.undo_branch(node)
            self._compensable[node] = bool(undo)
        return self._compensable[node]

    def around(self, node: str) -> Iterator[str]:
        """Yield the node, and each scope that it is in."""
        here: str | None = node
        while here:
            yield here
            here = self.nodes[here].scope

    def successors(self, node: str) -> list[str]:
        """List where a token at `node` can be next, by a flow or through a boundary."""
        return [flow.target for flow in self.outgoing[node]] + [b.id for b in self.boundaries[node]]

    def predecessors(self, node: str) -> list[str]:
        """List where a token at `node` can have come from: flows' sources, or a boundary's host."""
        spec = self.nodes[node]
        if isinstance(spec, BoundarySpec):
            return [spec.host]
        return [flow.source for flow in self.incoming[node]]

    def downstream(self, nodes: Iterable[str], *, avoiding: Iterable[str] = ()) -> set[str]:
        """Find `nodes` and every node that they lead to, never entering a node in `avoiding`."""
        return closure(nodes, self.successors, avoiding)

    def upstream(self, nodes: Iterable[str], *, avoiding: Iterable[str] = ()) -> set[str]:
        """Find `nodes` and every node that leads to them, never entering a node in `avoiding`."""
        return closure(nodes, self.predecessors, avoiding)

    def merges(self, node: str) -> bool:
        """Say whether tokens wait for each other at the node."""
        spec = self.nodes[node]
        several = len(self.incoming[node]) > 1
        return spec.join != "each" and bool(several or spec.quorum or spec.collect)

    def branches_of(self, join: str) -> set[str]:
        """Find the nodes between a join and its fork: the last node that all its paths share."""
        if join not in self._branches:
            # Any beginning would do, and `min` makes the choice the same in every process.
            begin = min(id for id in self.upstream([join]) if self.nodes[id].traits.is_beginning)
            sources = self.predecessors(join)
            for fork in self._path_back(join, begin):
                between = self.upstream(sources, avoiding=[fork, join])
                # Walking back from the join cannot get round this node, so all paths share it.
                if begin not in between:
                    self._branches[join] = between
                    break
        return self._branches[join]

    def _path_back(self, node: str, begin: str) -> Iterator[str]:
        """Yield a shortest path from `begin` to `node`, backwards and without `node`."""
        came_from = {begin: begin}
        frontier = deque([begin])
        while node not in came_from:
            here = frontier.popleft()
            for successor in self.successors(here):
                if successor not in came_from:
                    came_from[successor] = here
                    frontier.append(successor)
        while node != begin:
            node = came_from[node]
            yield node


def closure(
    nodes: Iterable[str], neighbours: Callable[[str], Iterable[str]], avoiding: Iterable[str] = ()
) -> set[str]:
    """Return `nodes` and all that is reachable from them through `neighbours`, less `avoiding`."""
    barred = set(avoiding)
    reached = set(nodes) - barred
    frontier = list(reached)
    while frontier:
        for node in neighbours(frontier.pop()):
            if node not in reached and node not in barred:
                reached.add(node)
                frontier.append(node)
    return reached
