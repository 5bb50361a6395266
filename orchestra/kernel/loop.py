"""The kernel's main loop."""

from orchestra.kernel import closing, dropping, incidents, joins, visit
from orchestra.kernel.host import Fault
from orchestra.kernel.nodes import call, condition
from orchestra.kernel.state import InstanceState, Scope, TokenState
from orchestra.kernel.turn import StopChild, Turn
from orchestra.kernel.vocabulary import InstanceStatus, Role, TokenStatus, Wait


def drain(turn: Turn) -> None:
    """Work until every token waits for something outside this turn."""
    while turn.host.requests or turn.changed or turn.agenda or turn.unsettled:
        if turn.host.requests:
            turn.host.requests.popleft()(turn)
        elif turn.changed:
            condition.reconsider(turn, turn.changed.popitem()[1])
        elif not turn.agenda:
            _settle(turn, turn.unsettled.popitem()[1])
        elif isinstance(work := turn.agenda.pop(), TokenState):
            if work.status is TokenStatus.READY and work.due_at is None:
                visit.advance(turn, work)
        elif isinstance(work, StopChild):
            closing.stop_child(turn, work.parent, turn.tree.instance(work.child_id))
        else:
            _settle(turn, work.scope)


def _settle(turn: Turn, scope: Scope) -> None:
    if isinstance(scope, InstanceState) and not scope.live:
        call.child_ended(turn, scope)
    elif scope.instance.status in (InstanceStatus.SUSPENDED, InstanceStatus.QUEUED):
        return  # Resuming settles every scope.
    elif turn.tree.has_branch(scope):
        _decide_joins(turn, scope)
    elif isinstance(scope, InstanceState):
        closing.after_last_branch(turn, scope)
    elif scope.status is TokenStatus.ACTIVE:
        turn.push(scope, Wait.GATHER) if scope.branch_ended else dropping.drop(turn, scope)


def _decide_joins(turn: Turn, scope: Scope) -> None:
    try:
        joins.fire_or_report(turn, scope)
    except Fault as fault:
        for token in turn.tree.children(scope, Role.BRANCH):
            if token.status is TokenStatus.JOINING:
                incidents.halt(turn, token, fault)
