"""A race: the nodes that follow all wait, under this token, until one of them finishes."""

from orchestra.core.graph.specs import RaceSpec
from orchestra.core.kernel import routing
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait


def start(turn: Turn, token: TokenState, node: RaceSpec) -> None:
    """Start a contender on each flow that is taken. `teardown.win_race` ends the race."""
    if not (flows := routing.choose(turn, token, turn.graph(token.instance).outgoing[node.id])):
        turn.push(token, Wait.ROUTE)
        return
    token.wait(TokenStatus.ACTIVE, Wait.RACE)
    contenders = [
        turn.spawn(token, flow.target, role=Role.CONTENDER, flow=flow.id) for flow in flows
    ]
    for contender in reversed(contenders):
        turn.push(contender)
