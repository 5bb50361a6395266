"""An end: of the branch, of its whole scope, with an error, or to continue as a new instance."""

from orchestra.graph.specs import EndSpec
from orchestra.kernel import clocks, closing, dropping, errors, teardown
from orchestra.kernel.nodes import compensate
from orchestra.kernel.state import Run, Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, Role, RunStatus, TokenStatus, Wait

_INHERITED = (
    Run.depth,
    Run.caller_id,
    Run.set_variables,
    Run.lane_place,
    Run.resource_lineage,
    Run.borrows_resources,
)


def start(turn: Turn, token: Token, node: EndSpec) -> None:
    if node.scope is None:
        token.run.end_node = node.id
    if node.error:
        _raise_error(turn, token, node.error)
        return
    if node.continue_as_new and token.run.status is not RunStatus.CLOSING:
        _continue_as_new(turn, token)
        return
    if node.terminate:
        others = turn.tree.children(turn.tree.scope(token), Role.BRANCH)
        teardown.withdraw(turn, [other for other in others if other is not token])
    turn.push(token, Wait.ROUTE)


def _raise_error(turn: Turn, token: Token, code: str) -> None:
    if errors.catch(turn, token, code):
        return
    run = token.run
    if token.undoing and run.was_stopped:  # This undoing has failed. The others are still owed.
        dropping.drop(turn, token)
        return
    run.end_node = token.node
    run.error_code = code
    closing.fail(turn, run, at=token.node, message=code)


def _continue_as_new(turn: Turn, token: Token) -> None:
    run = token.run
    if closing.is_compensating(turn, run):  # No successor could finish that, so it comes first.
        turn.tree.remove(token, TokenStatus.CONSUMED)
        teardown.clear(turn, run)
        compensate.wait_for_detached(turn, turn.spawn(run, token.node, like=token))
        return
    successor = turn.host.successor(run, turn.now)
    successor.variables = {**successor.variables, **run.variables}
    successor.unique_key = run.unique_key
    successor.lane = run.lane
    successor.predecessor_id = run.id
    successor.copy_from(run, *_INHERITED)
    clocks.inherit(successor, run)
    clocks.start(successor, turn.now)
    if run.parent_id and (caller := turn.tree.token(turn.tree.run(run.parent_id), run.caller_id)):
        caller.child_id = successor.id
    turn.tree.remove(token, TokenStatus.CONSUMED)
    closing.close(turn, run, RunStatus.CONTINUED, successor=successor.id)
    run.lane = None
    turn.tree.add_run(successor)
    turn.streaks[successor.cluster] = turn.streaks[token.cluster]
    turn.record(successor, EventKind.STARTED, continues=run.id)
    turn.push(turn.spawn(successor, successor.entry))
