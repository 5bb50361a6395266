"""An end: the branch is over."""

from orchestra.graph.specs import EndSpec
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import Wait


def start(turn: Turn, token: Token, node: EndSpec) -> None:
    token.run.end_node = node.id
    turn.push(token, Wait.ROUTE)
