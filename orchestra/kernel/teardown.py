"""Withdrawing tokens. Cancel, timeout, error boundary and terminate all come through here."""

from collections.abc import Iterable

from orchestra.kernel import incidents
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Disown, Turn
from orchestra.kernel.vocabulary import EventKind, Resolution, Role, TaskStatus, TokenStatus, Wait


def withdraw(turn: Turn, tokens: Iterable[Token]) -> None:
    """Cancel the tokens and all below them, with their tasks, timers and incidents."""
    tops = list(tokens)
    doomed = _with_all_below(turn, tops)
    if any(token.stored and token.memo.get("unfinished") for token in doomed):
        turn.tree.load_all(tops[0].run)  # Each item of a for-each is a cluster of its own.
        doomed = _with_all_below(turn, tops)
    for token in doomed:
        if token.live:
            _cancel(turn, token)


def _with_all_below(turn: Turn, tops: list[Token]) -> list[Token]:
    return [token for top in tops for token in (top, *turn.tree.under(top))]


def win(turn: Turn, token: Token) -> None:
    """If the token is in a race, withdraw its rivals and make it an ordinary branch."""
    if token.role is Role.CONTENDER and (race := turn.tree.parent(token)):
        withdraw(turn, [t for t in turn.tree.children(race, Role.CONTENDER) if t is not token])
        disarm(turn, race)
        turn.tree.promote(token, race)


def disarm(turn: Turn, token: Token) -> None:
    withdraw(turn, turn.tree.children(token, Role.WATCHER))


def interrupt(turn: Turn, host: Token, boundary: str, **trail: object) -> None:
    """Leave a node by one of its boundaries instead of by its flows."""
    win(turn, host)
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
    if token.waits_for is Wait.CHILD:
        turn.agenda.append(Disown(token.run, token.memo["child"]))
    if token.role is not Role.WATCHER and token.waits_for not in (Wait.ARRIVAL, Wait.SLOT):
        turn.record(token, EventKind.NODE_WITHDRAWN)
    turn.tree.remove(token, TokenStatus.CANCELLED)
