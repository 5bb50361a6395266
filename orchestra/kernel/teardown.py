"""Withdrawing tokens. Cancel, timeout, error boundary and terminate all come through here."""

from collections.abc import Iterable

from orchestra.kernel import incidents
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, Resolution, Role, TaskStatus, TokenStatus, Wait


def withdraw(turn: Turn, tokens: Iterable[Token]) -> None:
    """Cancel the tokens and all below them, with their tasks, timers and incidents."""
    doomed = [found for token in list(tokens) for found in (token, *turn.tree.under(token))]
    for token in doomed:
        if token.live:
            _cancel(turn, token)


def disarm(turn: Turn, token: Token) -> None:
    withdraw(turn, turn.tree.children(token, Role.WATCHER))


def interrupt(turn: Turn, host: Token, boundary: str, **trail: object) -> None:
    """Leave a node by one of its boundaries instead of by its flows."""
    branch_off(turn, host, boundary, **trail)
    withdraw(turn, [host])


def branch_off(turn: Turn, host: Token, boundary: str, **trail: object) -> None:
    branch = turn.spawn(turn.tree.scope(host), boundary, like=host)
    if trail:
        branch.remember(trail={**branch.trail, **trail})
    turn.push(branch)


def close_task(turn: Turn, token: Token) -> None:
    if token.waits_for is Wait.TASK and token.status is TokenStatus.PARKED:
        turn.delta.tasks.move(token.memo["task"], token, TaskStatus.CANCELLED)


def _cancel(turn: Turn, token: Token) -> None:
    close_task(turn, token)
    incidents.resolve(turn, token, Resolution.WITHDRAWN)
    if token.role is not Role.WATCHER and token.waits_for is not Wait.ARRIVAL:
        turn.record(token, EventKind.NODE_WITHDRAWN)
    turn.tree.remove(token, TokenStatus.CANCELLED)
