"""The kernel's entry point."""

from datetime import datetime

from orchestra.kernel import loop
from orchestra.kernel.delta import Delta
from orchestra.kernel.host import Host
from orchestra.kernel.triggers.base import Trigger
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import InstanceStatus, TokenStatus


def decide(host: Host, trigger: Trigger, now: datetime, budget: int | None = None) -> Delta:
    turn = Turn(host, now, budget)
    trigger(turn)
    loop.drain(turn)
    for token in turn.delta.tokens.values():
        holds_work = token.status is TokenStatus.ACTIVE and turn.streaks[token.cluster]
        if holds_work and turn.visits >= turn.budget:  # It may be a loop around that work.
            token.streak = turn.streaks[token.cluster]
        token.paused = token.live and token.instance.status is InstanceStatus.SUSPENDED
    return turn.delta
