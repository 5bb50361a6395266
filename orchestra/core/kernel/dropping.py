"""Dropping a token so that what surrounds it goes on without it."""

from copy import copy

from orchestra.core.kernel import compensation, foreach, record, teardown
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role


def drop(turn: Turn, token: TokenState) -> None:
    """Withdraw a token, and let its for-each, its race or its scope go on without it."""
    # A function would wait for ever for a call that has been dropped, so it goes with the call.
    if token.role is Role.CALL:
        token = record.function_of(turn, token)
    # A function that is withdrawn leaves its place, to clean up at the top level.
    parent, scope, place = turn.tree.parent(token), turn.tree.scope(token), copy(token)
    # Nothing will start this undoing again, so the instance must not report that all was undone.
    if compensation.is_undoing(turn, token):
        compensation.note_left_out(token.instance)
    # Without `force`, a `compensate` node that has begun would be spared and would go on.
    teardown.withdraw(turn, [token], force=compensation.is_under_way(turn, token))
    if place.role is Role.ITEM:
        foreach.item_gone(turn, place)
        return
    # A race that has lost its last contender can never be won.
    if parent and place.role is Role.CONTENDER and not any(turn.tree.children(parent, place.role)):
        teardown.withdraw(turn, [parent])
    turn.settle_later(scope)
