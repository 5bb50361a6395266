"""A timer: parked until its time."""

from datetime import timedelta

from orchestra.graph.specs import TimerSpec
from orchestra.kernel import routing
from orchestra.kernel.evaluation import time_of
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import TokenStatus, Wait


def start(turn: Turn, token: Token, node: TimerSpec) -> None:
    due = time_of(turn, token, node.until) if node.until else turn.now + (node.after or timedelta())
    token.wait(TokenStatus.PARKED, Wait.TIMER, due)


def fire(turn: Turn, token: Token) -> None:
    routing.finish(turn, token)
