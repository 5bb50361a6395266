"""Undoing finished visits: newest first, each as a job or a branch of its own.

A visit that can be compensated leaves its token's row behind, numbered, with its result. Its debt
is struck off when the compensation is made, so from then on that must not be lost: `teardown`
spares it, and whatever drops it all the same calls `spoil`.
"""

from math import inf
from typing import Any
from uuid import UUID

from orchestra.kernel.state import Run, Scope, Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import CleanupOutcome, EventKind, Role, TokenStatus, Wait


def owe(turn: Turn, token: Token, result: Any) -> None:
    run = token.run
    if "owed" in token.memo:  # It is owed once, however often its result is stored.
        token.remember(owed=result)
    elif "closing" not in run.memo:
        run.remember(debts=run.memo.get("debts", 0) + 1)
        token.debt, token.keep = run.memo["debts"], True
        token.remember(owed=result, within=list(scopes_around(turn, token).values()))


def note_finished(turn: Turn, token: Token, result: Any) -> None:
    """Owe the compensation of a visit that has had its effect, if its node has one."""
    if turn.graph(token.run).compensable(token.node):
        note_undoer(turn, token)
        owe(turn, token, result)


def scopes_around(turn: Turn, token: Token) -> dict[str, UUID]:
    """Give the token of each scope that this one is in."""
    found: dict[str, UUID] = {}
    while parent := turn.tree.parent(token):
        found.setdefault((token := parent).node, token.id)
    return found


def outstanding(run: Run) -> bool:
    return bool(run.memo.get("debts", 0) > run.memo.get("paid", 0))


def acquit(token: Token) -> None:
    """Note that a claim of a job ended with no effect to undo."""
    if "compensable" in token.memo:
        token.remember(compensable=token.memo["compensable"] + 1)


def in_doubt(token: Token) -> bool:
    """Say whether a worker took the job and never told what came of it."""
    return token.waits_for is Wait.WORKER and token.fence > token.memo.get("compensable", inf)


def is_paying(turn: Turn, token: Token) -> bool:
    """Say whether this is a `compensate` node's token, in the middle of its work."""
    if not token.live or "debts" not in token.memo:
        return False
    return bool(token.memo["debts"]) or any(turn.tree.children(token, Role.BRANCH))


def is_undoing(turn: Turn, token: Token) -> bool:
    """Say whether the token is a part of a cleanup or of a compensation."""
    if "closing" in token.run.memo or is_paying(turn, token):
        return True
    parent = turn.tree.parent(token)
    return parent is not None and is_undoing(turn, parent)


def spoil(run: Run) -> None:
    """Note that a part of a cleanup or a compensation was left out, for the outcome to say."""
    if plan := run.memo.get("closing"):
        run.remember(closing={**plan, "spoilt": CleanupOutcome.FAILED})
    else:
        run.remember(spoilt=True)


def pay_next(turn: Turn, run: Run) -> bool:
    """Start the next compensation. Returns False if none is left."""
    while number := run.memo.get("debts"):
        debtor = turn.tree.debtor(run, number)
        if debtor and debtor.due_at:  # It was withdrawn while it ran, and has yet to report.
            return True
        run.remember(debts=number - 1)
        if debtor and pay(turn, run, debtor):
            return True
    return False


def pay(turn: Turn, payer: Scope, debtor: Token) -> bool:
    """Start one compensation. A scope's own branch answers for all that is inside the scope."""
    forgive(debtor)
    covered = payer.memo.get("covered", [])
    if not set(covered).isdisjoint(debtor.memo["within"]):
        return False
    if "undoer" in debtor.memo:
        payer.remember(covered=[*covered, debtor.id] if "ended" in debtor.memo else covered)
        token = turn.spawn(payer, debtor.memo["undoer"], like=debtor)
        token.remember(trail={"undoing": {debtor.node: debtor.id}})
        turn.push(token)
    else:
        token = turn.spawn(payer, debtor.node, like=debtor, queue=debtor.queue)
        token.remember(compensates=debtor.id, result=debtor.memo.get("owed"))
        turn.push(token, Wait.START)
    return True


def forgive(debtor: Token) -> None:
    debtor.debt = None
    debtor.run.remember(paid=debtor.run.memo.get("paid", 0) + 1)


def note_undoer(turn: Turn, token: Token) -> None:
    if undoer := turn.graph(token.run).undoer(token.node):
        token.remember(undoer=undoer)


def advance(turn: Turn, token: Token) -> None:
    if token.waits_for is Wait.ROUTE:
        turn.tree.remove(token, TokenStatus.CONSUMED)
        turn.stir(turn.tree.scope(token))
    else:
        token.wait(TokenStatus.READY, Wait.WORKER, turn.now)


def succeed(turn: Turn, token: Token) -> None:
    turn.record(token, EventKind.COMPENSATED, attempt=token.attempts)
    turn.push(token, Wait.ROUTE)
