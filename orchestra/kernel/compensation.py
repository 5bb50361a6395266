"""Undoing finished visits during cleanup: newest first, each as a job of its own.

A visit that can be compensated leaves its token's row behind, numbered, with its result.
"""

from math import inf
from typing import Any

from orchestra.kernel.state import Run, Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, TokenStatus, Wait


def owe(token: Token, result: Any) -> None:
    run = token.run
    if token.debt is None and "closing" not in run.memo:
        run.remember(debts=run.memo.get("debts", 0) + 1)
        token.debt, token.keep = run.memo["debts"], True
        token.remember(owed=result)


def acquit(token: Token) -> None:
    """Note that a claim of a job ended with no effect to undo."""
    if "compensable" in token.memo:
        token.remember(compensable=token.memo["compensable"] + 1)


def in_doubt(token: Token) -> bool:
    """Say whether a worker took the job and never told what came of it."""
    return token.waits_for is Wait.WORKER and token.fence > token.memo.get("compensable", inf)


def pay_next(turn: Turn, run: Run) -> bool:
    """Start the next compensation. Returns False if none is left."""
    while number := run.memo.get("debts"):
        debtor = turn.tree.debtor(run, number)
        if debtor and debtor.due_at:  # It was withdrawn while it ran, and has yet to report.
            return True
        run.remember(debts=number - 1)
        if debtor:
            token = turn.spawn(run, debtor.node, like=debtor, queue=debtor.queue)
            token.remember(compensates=debtor.id, result=debtor.memo.get("owed"))
            turn.push(token, Wait.START)
            return True
    return False


def advance(turn: Turn, token: Token) -> None:
    if token.waits_for is Wait.ROUTE:
        turn.tree.remove(token, TokenStatus.CONSUMED)
        turn.stir(token.run)
    else:
        token.wait(TokenStatus.READY, Wait.WORKER, turn.now)


def succeed(turn: Turn, token: Token) -> None:
    turn.record(token, EventKind.COMPENSATED, attempt=token.attempts)
    turn.push(token, Wait.ROUTE)
