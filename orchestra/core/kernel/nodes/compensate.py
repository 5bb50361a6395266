"""A `compensate` node: its token undoes the finished visits one by one, and then goes on."""

from datetime import timedelta
from uuid import UUID

from orchestra.core.graph.document import begin_of
from orchestra.core.graph.specs import CompensateSpec
from orchestra.core.kernel import compensation, overruns, routing, teardown
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait

PAUSE = timedelta(seconds=5)


def start(turn: Turn, token: TokenState, node: CompensateSpec) -> None:
    """List the finished visits that the node is to undo, and begin with the newest."""
    if node.terminate:
        others = turn.tree.children(turn.tree.scope(token), Role.BRANCH)
        teardown.withdraw(turn, [other for other in others if other is not token])
    graph = turn.graph(token.instance)
    target = graph.nodes[node.of or begin_of(node.scope)]  # A beginning stands for its scope.
    # Of a scope that runs several times, only this visit.
    visits = {**token.undoing, **compensation.scopes_around(turn, token)}
    # The filters keep the visits that are at or inside the target, in this run of the target's
    # scope, in that scope at all, and in no other scope that is still running.
    debts = [
        visit.debt
        for visit in turn.tree.visits_to_undo(token.instance)
        if target.traits.is_beginning or target.id in _nodes_around(turn, visit)
        if not target.scope or visits.get(target.scope) in (None, *visit.enclosing_scopes)
        if not target.scope or target.scope in _nodes_around(turn, visit)
        if not _is_in_a_running_scope(turn, visit, set(visits.values()))
    ]
    token.debts_left = sorted(filter(None, debts))
    # The compensations run as branches under this token. With `branch_ended`, the loop calls
    # `gather` each time that none is left, and does not drop the token.
    token.branch_ended = True
    if not _wait_for_detached(turn, token):
        gather(turn, token, node)


def _nodes_around(turn: Turn, visit: TokenState) -> list[str]:
    """List a visit's node and the scopes around it. A call is inside its function."""
    graph = turn.graph(visit.instance)
    if graph.has_functions:
        around = (turn.tree.find(visit.instance, id) for id in visit.enclosing_scopes)
        if function := next((token for token in around if token and token.is_function), None):
            return [visit.node, *graph.around(function.node)]
    return list(graph.around(visit.node))


def _is_in_a_running_scope(turn: Turn, visit: TokenState, own_scopes: set[UUID]) -> bool:
    """Say whether a visit lies in an unfinished scope that the compensating token is not in.

    Such a visit is left alone, since that scope would go on as if nothing had been undone.
    """
    scopes = (turn.tree.token(visit.instance, id) for id in {*visit.enclosing_scopes} - own_scopes)
    return any(scope and _may_go_on(scope) and not scope.detached for scope in scopes)


def _may_go_on(scope: TokenState) -> bool:
    """A function that has let an error out goes on too, if its incident is retried."""
    is_a_function_at_work = scope.can_be_stopped or scope.failed_since is not None
    return scope.waits_for in (Wait.SCOPE, Wait.ITEMS) or is_a_function_at_work


def _wait_for_detached(turn: Turn, token: TokenState) -> bool:
    """Move detached compensations under this token, to wait for them. Say if there were any.

    A compensation is detached when the branch that began it is withdrawn before it has finished.
    """
    instance = token.instance
    if not instance.last_debt:
        return False
    turn.tree.load_clusters(instance, [instance.cluster])
    around = compensation.scopes_around(turn, token).values()
    detached = [
        other
        for other in turn.tree.children(instance, Role.BRANCH)
        if other.detached and other.debts_left is not None and other.id not in around
    ]
    for other in detached:
        teardown.move_under(turn, other, token)
        # The loop then calls `gather` once the detached compensations have ended.
        token.branch_ended = True
        token.wait(TokenStatus.ACTIVE, Wait.SCOPE)
    return bool(detached)


def gather(turn: Turn, token: TokenState, node: CompensateSpec) -> None:
    """Start the next compensation, or with none left, leave the node."""
    while debts := token.debts_left:
        visit = turn.tree.visit_to_undo(token.instance, debts[-1])
        if visit and overruns.holds_up_the_undo(turn, visit):
            # The step to undo is still running, so a worker looks again after a pause.
            token.wait(TokenStatus.READY, Wait.GATHER, turn.now + PAUSE)
            return
        token.debts_left = debts[:-1]
        if visit and compensation.start_undoing(turn, token, visit):
            token.wait(TokenStatus.ACTIVE, Wait.SCOPE)
            return
    routing.finish(turn, token)
