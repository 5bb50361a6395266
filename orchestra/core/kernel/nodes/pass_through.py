"""Nodes with no work of their own: a beginning, a gateway, a boundary that has fired."""

from orchestra.core.graph.specs import NodeSpec
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Wait


def start(turn: Turn, token: TokenState, node: NodeSpec) -> None:
    turn.push(token, Wait.ROUTE)
