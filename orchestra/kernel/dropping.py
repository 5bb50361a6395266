"""Dropping a token so that what surrounds it goes on without it."""

from orchestra.kernel import foreach, teardown
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import CleanupOutcome, Role


def drop(turn: Turn, token: Token) -> None:
    parent = turn.tree.parent(token)
    if plan := token.run.memo.get("closing"):  # A cleanup with a part left out is not a clean one.
        token.run.remember(closing={**plan, "spoilt": CleanupOutcome.FAILED})
    teardown.withdraw(turn, [token])
    if token.role is Role.ITEM:
        foreach.item_gone(turn, token)
        return
    if parent and token.role is Role.CONTENDER and not any(turn.tree.children(parent, token.role)):
        teardown.withdraw(turn, [parent])
    turn.stir(turn.tree.scope(token))
