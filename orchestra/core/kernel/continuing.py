"""The wait before an instance continues as new, while its handlers finish what they accepted.

No token waits at the end node. The instance notes that node in `continues_at`, and a token is put
there again when its last branch has gone. Meanwhile all its work is withdrawn, except for
compensations and for handlers that are at work. The listeners of `flow.during` are paused, as in a
suspension, so that a broadcast or a message to this very instance still finds them. The store
passes the messages that are kept for them on to the successor.

A handler here is a branch that a boundary began, or a branch that has received a message and has
not parked since.

To continue as new is to end the instance and start a fresh one, its successor, with the same
variables.
"""

from collections.abc import Collection
from uuid import UUID

from orchestra.core.graph.specs import BoundarySpec, NodeSpec
from orchestra.core.kernel import compensation, record, teardown
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import InstanceStatus, Role, TokenStatus, Wait

_AT_WORK = (TokenStatus.READY, TokenStatus.RUNNING, TokenStatus.ERROR)
_PARKING_KINDS = ("task", "wait", "receive", "timer", "condition")


def note_a_message(turn: Turn, token: TokenState) -> None:
    """Mark the token's branch as a message's handler, if its workflow can continue as new."""
    if turn.graph(token.instance).continues_as_new:
        token.message_taken_by = token.id


def note_arrival(token: TokenState, node: NodeSpec) -> None:
    """End a branch's time as a message's handler when it comes to a node at which it will park."""
    if node.kind in _PARKING_KINDS:
        del token.message_taken_by


def is_held_up(turn: Turn, at_the_end: TokenState) -> bool:
    """Say whether a handler or a compensation must finish before the instance continues as new."""
    return any(
        compensation.is_under_way(turn, token)
        or token.can_be_stopped
        or (_handler_of(turn, token) and _is_at_work(turn, token))
        for token in teardown.live_tokens(turn, at_the_end.instance)
        if token is not at_the_end
    )


def stops(turn: Turn, token: TokenState) -> bool:
    """Say whether a ready token must be withdrawn because its instance waits to continue as new.

    Handlers and compensations go on.
    """
    return _is_restricted(turn, token) and not _handler_of(turn, token)


def bars(turn: Turn, token: TokenState, boundary: BoundarySpec) -> bool:
    """Say whether a boundary is disabled because its instance is waiting to continue as new.

    Such an instance starts no more side branches, and takes no more messages.
    """
    return _is_restricted(turn, token) and (not boundary.interrupt or boundary.kind == "message")


def _is_restricted(turn: Turn, token: TokenState) -> bool:
    """Say whether the token's instance waits to continue as new. Compensations are exempt."""
    return token.instance.continues_at is not None and not compensation.is_undoing(turn, token)


def withdraw_the_idle(turn: Turn, instance: InstanceState) -> None:
    """In an instance that waits to continue as new, withdraw the tokens that it need not wait for.

    Busy handlers, compensations and paused listeners stay, and so do the tokens above them. This
    runs at the end of a turn, when no token is moving.
    """
    if instance.status is not InstanceStatus.RUNNING or _nothing_has_come_to_rest(turn, instance):
        return
    tokens = teardown.live_tokens(turn, instance)
    busy = set()
    for token in tokens:
        handler = _handler_of(turn, token)
        if handler and handler not in busy and _is_at_work(turn, token):
            busy.add(handler)
    needed = {token for token in tokens if _is_needed(turn, token, busy)}
    for token in list(needed):
        while (parent := turn.tree.parent(token)) and parent not in needed:
            needed.add(token := parent)
    idle = [token for token in tokens if token not in needed]
    tops = [token for token in idle if not token.parent_id or turn.tree.parent(token) in needed]
    teardown.withdraw(turn, tops)
    if not turn.tree.has_branch(instance):
        turn.settle_later(instance)


def _handler_of(turn: Turn, token: TokenState) -> UUID | None:
    """Return an id that the tokens of one handler share, or None if the token is in no handler."""
    if token.role is Role.WATCHER or record.call_around(turn, token):
        host = turn.tree.parent(token)
        return _handler_of(turn, host) if host else None
    if marked := token.side_branch or token.message_taken_by:
        return marked
    graph = turn.graph(token.instance)
    # An interrupting boundary's branch may have no mark. All unmarked tokens that are off the main
    # path count as one handler, under the instance's id.
    return None if graph.main_path.issuperset(graph.around(token.node)) else token.instance.id


def _is_needed(turn: Turn, token: TokenState, busy: Collection[UUID]) -> bool:
    """Say whether a token must be kept while its instance waits to continue as new.

    `busy` has the ids of the handlers that are still at work.
    """
    if token.role is Role.ABANDONED or token.is_paused or compensation.is_undoing(turn, token):
        return True
    # A watcher that would start another handler goes. An approval's reminders and escalations,
    # which have a `duty`, start none.
    starts_more = not token.interrupts or token.waits_for is Wait.MESSAGE
    if token.role is Role.WATCHER and starts_more and not token.duty:
        return False
    return _handler_of(turn, token) in busy


def _is_at_work(turn: Turn, token: TokenState) -> bool:
    """Say whether the token is a job, awaits a retry or has an incident.

    A token at a call is at work if any token of its child instance is, or if that child is queued,
    suspended or cleaning up.
    """
    if token.role is Role.WATCHER:
        return False
    if token.waits_for is not Wait.CHILD:
        return token.status in _AT_WORK
    child = turn.tree.instance(token.child_id)
    if child.status is not InstanceStatus.RUNNING:
        return child.live
    return any(_is_at_work(turn, one) for one in teardown.live_tokens(turn, child))


def _nothing_has_come_to_rest(turn: Turn, instance: InstanceState) -> bool:
    """Say whether this turn can skip the search for idle tokens, which loads every token.

    It can if the instance was already waiting to continue as new, the turn parked and cancelled no
    token, and some work is still going on.
    """
    if not (instance.stored and instance.stored.continues_at):
        return False
    held = [token for token in turn.delta.tokens.values() if token.instance is instance]
    moved = [token for token in held if not token.stored or token.stored.status is not token.status]
    if any(token.status not in (*_AT_WORK, TokenStatus.CONSUMED) for token in moved):
        return False
    # One more row than the turn holds is enough to find a working token that it does not hold.
    stored = turn.host.tokens(instance, TokenFilter(statuses=_AT_WORK, limit=len(held) + 1))
    tokens = [*held, *(token for token in stored if token.id not in turn.delta.tokens)]
    return any(
        t.status in _AT_WORK and t.role in (Role.BRANCH, Role.ITEM, Role.CALL) for t in tokens
    )
