"""The kernel's main loop."""

from contextlib import suppress

from orchestra.core.kernel import closing, continuing, dropping, incidents, joins, visit
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.nodes import call, condition
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.turn import Settle, StopChild, Turn
from orchestra.core.kernel.vocabulary import InstanceStatus, Role, TokenStatus, Wait

_HELD_BACK = (InstanceStatus.SUSPENDED, InstanceStatus.QUEUED)


def drain(turn: Turn) -> None:
    """Work until every token waits for something outside this turn."""
    while turn.agenda or turn.unsettled or turn.changed or turn.host.deferred_verbs:
        if turn.host.deferred_verbs:
            request = turn.host.deferred_verbs.popleft()
            request(turn)
        elif turn.changed:
            _, instance = turn.changed.popitem()
            condition.reconsider(turn, instance)
        elif turn.agenda:
            _do(turn, turn.agenda.pop())
        else:
            _, scope = turn.unsettled.popitem()
            _settle(turn, scope)


def see_to_continuations(turn: Turn) -> None:
    """Withdraw the idle tokens of each instance that waits to continue as new.

    That may set other tokens moving, so it is repeated until nothing more happens.
    """
    while waiting := [row for row in turn.delta.instances.values() if row.continues_at]:
        events = len(turn.delta.events)
        for instance in waiting:
            with suppress(Fault):  # A process that can read its version will see to it.
                continuing.withdraw_the_idle(turn, instance)
        drain(turn)
        if len(turn.delta.events) == events:
            return


def _do(turn: Turn, work: TokenState | Settle | StopChild) -> None:
    """Do one piece of work from the agenda."""
    if isinstance(work, TokenState):
        if work.status is TokenStatus.READY and work.due_at is None:  # Else it was withdrawn since.
            visit.advance(turn, work)
    elif isinstance(work, Settle):
        _settle(turn, work.scope)
    else:
        closing.stop_child(turn, work.parent, turn.tree.instance(work.child_id))


def _settle(turn: Turn, scope: Scope) -> None:
    """Go on with a scope in which tokens have moved: fire its joins, or end it if it is empty."""
    # `closing.mark_ended` queues an ended child here, so that its caller is woken.
    if isinstance(scope, InstanceState) and not scope.live:
        call.child_ended(turn, scope)
    elif scope.instance.status in _HELD_BACK:
        return  # Resuming settles every scope.
    elif turn.tree.has_branch(scope):
        _decide_joins(turn, scope)
    elif isinstance(scope, InstanceState):
        closing.after_last_branch(turn, scope)
    elif scope.status is TokenStatus.ACTIVE:
        # If no branch reached an end, all were dropped, and the subflow is dropped with them.
        if scope.branch_ended:
            turn.push(scope, Wait.GATHER)
        else:
            dropping.drop(turn, scope)


def _decide_joins(turn: Turn, scope: Scope) -> None:
    """Fire a join of the scope if one is ready. A fault stops all the tokens that wait at joins."""
    try:
        joins.fire_or_report(turn, scope)
    except Fault as fault:
        for token in turn.tree.children(scope, Role.BRANCH):
            if token.status is TokenStatus.JOINING:
                incidents.halt(turn, token, fault)
