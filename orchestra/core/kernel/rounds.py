"""A round of a join: who has come, who still can, and so whether it fires.

An `all` join waits for every flow, a `reachable` join only for the flows that a token can still
come down, and a quorum for enough branches to decide it.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from uuid import UUID

from orchestra.core.graph.document import Flow
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import NodeSpec
from orchestra.core.kernel import own_values
from orchestra.core.kernel.state import Scope, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role, Wait

# A straggler is a token whose quorum has fired without it. It carries a mark for that round of that
# quorum, so that in a loop it is not counted towards the next.
Marks = dict[str, UUID]


def marks_at(graph: Graph, token: TokenState, node: str) -> Marks:
    """Return the straggler marks that still apply to the token at `node`.

    A quorum's mark applies at the quorum itself and on the branches that lead to it.
    """
    marks: Marks = token.late_for
    return {join: id for join, id in marks.items() if node in (join, *graph.branches_of(join))}


@dataclass(eq=False)
class Round:
    """The oldest token on each flow into one join. Later ones wait for the next round."""

    graph: Graph
    node: NodeSpec
    arrivals: dict[str, TokenState]
    # For a join inside a handler: the handler of each token in the scope, by the token's id.
    handlers: dict[UUID, UUID]

    @property
    def first(self) -> TokenState:
        return next(iter(self.arrivals.values()))

    @cached_property
    def missing(self) -> list[Flow]:
        """The flows into the join on which no token has arrived."""
        return [flow for flow in self.graph.incoming[self.node.id] if flow.id not in self.arrivals]

    def peers(self, tokens: list[TokenState]) -> list[TokenState]:
        """Return those of `tokens` that could join this round.

        They have the same straggler marks as the round's first token, and are in the same handler.
        """
        marks = self.first.late_for
        handler = self.handlers.get(self.first.id)
        return [
            token
            for token in tokens
            if marks_at(self.graph, token, self.node.id) == marks
            if self.handlers.get(token.id) == handler
        ]

    def expected(self, tokens: list[TokenState]) -> list[Flow]:
        """List the missing flows that one of the tokens can still come down."""
        tokens = self.peers(tokens)
        coming = {token.flow for token in tokens if token.waits_for is Wait.ARRIVAL}
        # At an `all` join, a token may pass through in an earlier round and loop back for this one.
        barred = [] if self.node.join == "all" else [self.node.id]
        places: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for token in tokens:  # A straggler goes no further than the quorum that it is late for.
            late = token.late_for
            places[tuple(join for join in late if join != self.node.id)].add(token.node)
        reach: set[str] = set()
        for absorbers, nodes in places.items():
            reach |= self.graph.downstream(nodes, avoiding=[*barred, *absorbers])
        return [flow for flow in self.missing if flow.source in reach or flow.id in coming]

    def verdict(self, tokens: list[TokenState]) -> str | None:
        """Return the quorum's outcome, or None while `tokens` could still change it."""
        assert self.node.quorum
        hits = sum(token.counts_for_quorum for token in self.arrivals.values())
        total = len(self.graph.incoming[self.node.id])
        return self.node.quorum.verdict(total, hits, len(self.expected(tokens)))

    def fires(self, tokens: list[TokenState]) -> bool:
        """Say whether the join can fire now, given all the branch tokens of its scope."""
        if self.node.quorum:
            return self.verdict(tokens) is not None
        return not self.missing or (self.node.join == "reachable" and not self._awaits(tokens))

    def may_fire(self, others: list[TokenState]) -> bool:
        """Say whether the other tokens can still decide a round that is undecided now."""
        if self.node.join == "all":
            return self.expected(others) == self.missing
        return bool(self.expected(others)) if self.node.quorum else self._awaits(others)

    def _awaits(self, tokens: list[TokenState]) -> bool:
        """Say whether a `reachable` join, BPMN's inclusive join, must wait for one of the tokens.

        It waits for a token that can reach a flow on which none has arrived, unless that token can
        also reach a flow on which one has.
        """
        incoming = self.graph.incoming[self.node.id]
        filled = [flow.source for flow in incoming if flow.id in self.arrivals]
        next_round = self.graph.upstream(filled, avoiding=[self.node.id])
        return bool(self.expected([token for token in tokens if token.node not in next_round]))


def open_rounds(turn: Turn, scope: Scope) -> list[Round]:
    """Group the scope's tokens that wait at joins into rounds."""
    if not (waiting := turn.tree.at_joins(scope)):
        return []
    graph = turn.graph(scope.instance)
    handlers = {join: _handlers(turn, scope, join) for join in {token.node for token in waiting}}
    arrivals: dict[tuple[str, str, UUID | None], dict[str, TokenState]] = defaultdict(dict)
    for token in waiting:
        # Stragglers of different quorum rounds join apart. The text makes their marks hashable.
        marks = repr(sorted(token.late_for.items()))
        handler = handlers[token.node].get(token.id)
        arrivals[token.node, marks, handler].setdefault(token.flow, token)
    return [
        Round(graph, graph.nodes[join], came, handlers[join])
        for (join, _, _), came in arrivals.items()
    ]


def _handlers(turn: Turn, scope: Scope, join: str) -> dict[UUID, UUID]:
    """Return the id of the handler that each token belongs to, by the token's id.

    Several handlers may run the same nodes side by side, and each must join only its own branches.
    A handler with a single token can fill an `all` join only together with others, so that token is
    left out.
    """
    graph = turn.graph(scope.instance)
    if not (origins := graph.origins_before(join)):
        return {}
    tokens = branches(turn, scope)
    own_values.all_owners(turn.tree, tokens)  # One query, and not one for each.
    found = {
        token.id: owner.id
        for token in tokens
        for owner in own_values.owners_of(turn.tree, token)  # The innermost comes last, and wins.
        if owner.node in origins
    }
    sizes = Counter(found.values())
    needs_a_fork = graph.nodes[join].join == "all"
    return {id: owner for id, owner in found.items() if sizes[owner] > 1 or not needs_a_fork}


def branches(turn: Turn, scope: Scope) -> list[TokenState]:
    """List the scope's tokens that will leave their node by a flow."""
    return [token for token in turn.tree.children(scope, Role.BRANCH) if not token.detached]
