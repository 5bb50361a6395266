"""Withdrawing tokens. Cancel, timeout, error boundary and terminate all come through here."""

from collections.abc import Iterable

from orchestra.kernel import compensation, incidents
from orchestra.kernel.host import Where
from orchestra.kernel.state import Run, Token
from orchestra.kernel.turn import Disown, Turn
from orchestra.kernel.vocabulary import EventKind, Resolution, Role, TaskStatus, TokenStatus, Wait


def withdraw(turn: Turn, tokens: Iterable[Token]) -> None:
    """Cancel the tokens and all below them, with their tasks, timers and incidents."""
    tops = list(tokens)
    doomed = _with_all_below(turn, tops)
    if any(token.stored and token.memo.get("unfinished") for token in doomed):
        turn.tree.load_all(tops[0].run)  # Each item of a for-each is a cluster of its own.
        doomed = _with_all_below(turn, tops)
    _pin(turn, [token for token in doomed if _effect_matters(token)])
    for token in doomed:
        if token.live:
            _cancel(turn, token)


def clear(turn: Turn, run: Run, *, spare_ready: bool = False) -> None:
    """Withdraw all of an instance's work, but for the steps that may be abandoned."""
    turn.tree.load_clusters(run, [run.cluster])
    tokens = list(turn.tree.under(run))
    if "abandoned" in run.memo or any(token.memo.get("unfinished") for token in tokens):
        tokens = turn.tree.load_all(run)
    _pin(turn, loose := [t for t in tokens if "abandon" in t.memo and t.waits_for is Wait.WORKER])
    spared = [TokenStatus.RUNNING, *([TokenStatus.READY] if spare_ready else [])]
    for token in loose:
        if token.status in spared:
            disarm(turn, token)
            turn.tree.reparent(token, None, Role.ABANDONED)
            run.remember(abandoned=True)
    doomed = [t for t in turn.tree.under(run) if not (t in loose and t.status in spared)]
    if run.memo.get("redrivable") and "closing" not in run.memo:
        for token in doomed:  # A redrive starts from these rows.
            token.keep = True
            token.remember(stood={"status": token.status, "due_at": token.due_at})
    withdraw(turn, [token for token in doomed if token.parent_id is None])


def _effect_matters(token: Token) -> bool:
    """A job that is running may yet have an effect to compensate, or be using a resource."""
    cares = "compensable" in token.memo or token.run.may_use_resources
    return cares and token.live and token.waits_for is Wait.WORKER


def _pin(turn: Turn, jobs: list[Token]) -> None:
    if stored := [token.id for token in jobs if token.stored]:
        turn.tree.load(jobs[0].run, Where(ids=stored, lock=True))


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
    lease = token.due_at if token.status is TokenStatus.RUNNING and _effect_matters(token) else None
    turn.tree.remove(token, TokenStatus.CANCELLED)
    if lease:  # It keeps its lease, and so is waited for, until it reports or that lapses.
        token.due_at = lease
    if compensation.in_doubt(token):
        compensation.owe(turn, token, None)
