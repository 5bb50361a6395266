"""Dropping a token so that what surrounds it goes on without it."""

from orchestra.core.kernel import compensation, foreach, teardown
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role


def drop(turn: Turn, token: TokenState) -> None:
    """Withdraw a token, and let its for-each, its race or its scope go on without it."""
    parent = turn.tree.parent(token)
    # Nothing will start this undoing again, so the instance must not report that all was undone.
    if compensation.is_undoing(turn, token):
        compensation.note_left_out(token.instance)
    # Without `force`, a `compensate` node that has begun would be spared and would go on.
    teardown.withdraw(turn, [token], force=compensation.is_under_way(turn, token))
    if token.role is Role.ITEM:
        foreach.item_gone(turn, token)
        return
    # A race that has lost its last contender can never be won.
    if parent and token.role is Role.CONTENDER and not any(turn.tree.children(parent, token.role)):
        teardown.withdraw(turn, [parent])
    turn.settle_later(turn.tree.scope(token))
