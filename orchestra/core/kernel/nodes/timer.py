"""A timer: parked until its time."""

from datetime import datetime

from orchestra.core.graph.specs import TimerSpec
from orchestra.core.kernel import times
from orchestra.core.kernel.evaluation import time_of
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import TokenStatus, Wait


def start(turn: Turn, token: TokenState, node: TimerSpec) -> None:
    if node.until:
        park(turn, token, time_of(turn, token, node.until))
    else:
        park(turn, token, times.later(turn, token, node, "after", turn.now))


def park(turn: Turn, token: TokenState, due: datetime) -> None:
    """Park a token until `due`."""
    token.wait(TokenStatus.PARKED, Wait.TIMER, due)
    if due < turn.now:  # A time in the past is no wait, so the count of visits carries on.
        token.streak = turn.streaks[token.cluster]
