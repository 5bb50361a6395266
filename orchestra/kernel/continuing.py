"""The wait before an instance continues as new, while its handlers finish what they accepted.

No token waits. The instance notes the end that was reached, and a token is put there again when its
last branch has gone. Meanwhile all is withdrawn but compensations, and handlers that are at work.
The listeners of `flow.during` are paused, as in a suspension, so that a broadcast or a message to
this very instance still finds them. The store passes what is kept for them on to the successor.
"""

from collections.abc import Collection

from orchestra.graph.specs import BoundarySpec
from orchestra.kernel import compensation, teardown
from orchestra.kernel.state import InstanceState, TokenState
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import InstanceStatus, Role, TokenStatus, Wait

_AT_WORK = (TokenStatus.READY, TokenStatus.RUNNING, TokenStatus.ERROR)


def is_held_up(turn: Turn, instance: InstanceState) -> bool:
    """Say whether the instance has work that no successor could finish."""
    return any(
        compensation.is_under_way(turn, token) or (token.handling and _is_at_work(turn, token))
        for token in teardown.live_tokens(turn, instance)
    )


def may_go_on(turn: Turn, token: TokenState) -> bool:
    return bool(token.handling) or compensation.is_undoing(turn, token)


def may_arm(boundary: BoundarySpec) -> bool:
    """No side branch starts, and messages are kept for the successor."""
    return boundary.interrupt and boundary.kind != "message"


def withdraw_the_idle(turn: Turn, instance: InstanceState) -> None:
    """Withdraw all that is not waited for. It is called when nothing else is left of a turn."""
    if instance.status is not InstanceStatus.RUNNING or _nothing_has_come_to_rest(turn, instance):
        return
    tokens = teardown.live_tokens(turn, instance)
    busy = {token.handling for token in tokens if token.handling and _is_at_work(turn, token)}
    needed = {token for token in tokens if _is_needed(turn, token, busy)}
    for token in list(needed):
        while (parent := turn.tree.parent(token)) and parent not in needed:
            needed.add(token := parent)
    idle = [token for token in tokens if token not in needed]
    tops = [token for token in idle if not token.parent_id or turn.tree.parent(token) in needed]
    teardown.withdraw(turn, tops)
    if not turn.tree.has_branch(instance):
        turn.settle_later(instance)


def _is_needed(turn: Turn, token: TokenState, busy: Collection[object]) -> bool:
    if token.role is Role.ABANDONED or compensation.is_undoing(turn, token):
        return True
    if token.is_paused:
        return True
    starts_more = not token.interrupts or token.waits_for is Wait.MESSAGE
    if token.role is Role.WATCHER and starts_more and not token.duty:
        return False
    return token.handling in busy


def _is_at_work(turn: Turn, token: TokenState) -> bool:
    """A job, a retry or an incident is work, and so is a child that has any of those."""
    if token.role is Role.WATCHER:
        return False
    if token.waits_for is not Wait.CHILD:
        return token.status in _AT_WORK
    child = turn.tree.instance(token.child_id)
    if child.status is not InstanceStatus.RUNNING:
        return child.live
    return any(_is_at_work(turn, one) for one in teardown.live_tokens(turn, child))


def _nothing_has_come_to_rest(turn: Turn, instance: InstanceState) -> bool:
    """Spare a turn that only moves work along from loading all the other handlers."""
    if not (instance.stored and instance.stored.continues_at):
        return False
    tokens = [token for token in turn.delta.tokens.values() if token.instance is instance]
    moved = [t for t in tokens if not t.stored or t.stored.status is not t.status]
    return all(token.status in (*_AT_WORK, TokenStatus.CONSUMED) for token in moved) and any(
        token.handling and token.role is Role.BRANCH and token.status in _AT_WORK
        for token in tokens
    )
