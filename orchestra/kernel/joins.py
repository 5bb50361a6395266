"""Joins: when the tokens that wait at one go on, and when they never can."""

from collections import defaultdict
from dataclasses import dataclass

from orchestra.graph.document import Flow
from orchestra.graph.graph import Graph
from orchestra.kernel import incidents
from orchestra.kernel.host import Fault
from orchestra.kernel.state import Scope, Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import IncidentKind, Resolution, Role, TokenStatus, Wait


@dataclass
class Round:
    """The oldest token on each flow into one join. Later ones are spares for the next round."""

    graph: Graph
    node: str
    arrivals: dict[str, Token]

    @property
    def missing(self) -> list[Flow]:
        return [flow for flow in self.graph.incoming[self.node] if flow.id not in self.arrivals]

    def expected(self, movers: list[Token]) -> list[Flow]:
        """List the missing flows that one of `movers` can still come down."""
        coming = {token.flow for token in movers if token.waits_for is Wait.ARRIVAL}
        reach = self.graph.downstream({token.node for token in movers})
        return [flow for flow in self.missing if flow.source in reach or flow.id in coming]


def rounds(turn: Turn, scope: Scope) -> dict[str, Round]:
    arrivals: dict[str, dict[str, Token]] = defaultdict(dict)
    for token in turn.tree.children(scope, Role.BRANCH):
        if token.waits_for is Wait.JOIN:
            arrivals[token.node].setdefault(token.flow, token)
    return {node: Round(turn.graph(scope.run), node, came) for node, came in arrivals.items()}


def decide(turn: Turn, scope: Scope) -> None:
    waiting = list(rounds(turn, scope).values())
    for round in waiting:
        if not round.missing:
            fire(turn, scope, round)
            return
    if waiting:
        _report_stuck(turn, scope, waiting)


def fire(turn: Turn, scope: Scope, round: Round) -> None:
    """Merge a round's tokens into one. Their branch variables end here."""
    merged = turn.spawn(scope, round.node)
    for token in round.arrivals.values():
        incidents.resolve(turn, token, Resolution.WITHDRAWN)
        turn.tree.remove(token, TokenStatus.CONSUMED)
    turn.push(merged, Wait.ARMING)
    turn.stir(scope)


def _report_stuck(turn: Turn, scope: Scope, waiting: list[Round]) -> None:
    """Open one incident on each join that nothing can complete, but not on those behind it."""
    movers = [t for t in turn.tree.children(scope, Role.BRANCH) if t.waits_for is not Wait.JOIN]
    while waiting:
        # A join that may fire, or that an operator may skip, can feed the others.
        hopeful = [r for r in waiting if _reported(r) or r.expected(movers) == r.missing]
        if not hopeful:
            hopeful = [_first_cause(waiting)]
            _open_incident(turn, hopeful[0], movers)
        movers += [next(iter(round.arrivals.values())) for round in hopeful]
        waiting = [round for round in waiting if round not in hopeful]


def _reported(round: Round) -> bool:
    return any(token.status is TokenStatus.ERROR for token in round.arrivals.values())


def _first_cause(stuck: list[Round]) -> Round:
    return max(stuck, key=lambda round: len(round.graph.downstream([round.node])))


def _open_incident(turn: Turn, round: Round, movers: list[Token]) -> None:
    expected = round.expected(movers)
    sources = ", ".join(repr(flow.source) for flow in round.missing if flow not in expected)
    message = f"{round.node!r} can never fire: no token can come to it from {sources}."
    token = next(iter(round.arrivals.values()))
    incidents.halt(turn, token, Fault(kind=IncidentKind.STUCK_JOIN, message=message))
