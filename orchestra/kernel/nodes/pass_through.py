"""Nodes with no work of their own: a beginning, a gateway, a boundary that has fired."""

from orchestra.graph.specs import NodeSpec
from orchestra.kernel.state import TokenState
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import Wait


def start(turn: Turn, token: TokenState, node: NodeSpec) -> None:
    turn.push(token, Wait.ROUTE)
