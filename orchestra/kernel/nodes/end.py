"""An end: of the branch, of its whole scope, with an error, or to continue as a new instance."""

from orchestra.graph.specs import EndSpec
from orchestra.kernel import clocks, closing, dropping, errors, teardown
from orchestra.kernel.nodes import compensate
from orchestra.kernel.state import InstanceState, TokenState
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, InstanceStatus, Role, TokenStatus, Wait

_INHERITED = (
    InstanceState.depth,
    InstanceState.caller_id,
    InstanceState.set_variables,
    InstanceState.lane_place,
    InstanceState.resource_lineage,
    InstanceState.borrows_resources,
)


def start(turn: Turn, token: TokenState, node: EndSpec) -> None:
    if node.scope is None:
        token.instance.end_node = node.id
    if node.error:
        _raise_error(turn, token, node.error)
        return
    if node.continue_as_new and token.instance.status is not InstanceStatus.CLOSING:
        _continue_as_new(turn, token)
        return
    if node.terminate:
        others = turn.tree.children(turn.tree.scope(token), Role.BRANCH)
        teardown.withdraw(turn, [other for other in others if other is not token])
    turn.push(token, Wait.ROUTE)


def _raise_error(turn: Turn, token: TokenState, code: str) -> None:
    if errors.catch(turn, token, code):
        return
    instance = token.instance
    if token.undoing and instance.was_stopped:
        # This compensation has failed. The cleanup goes on with the others.
        dropping.drop(turn, token)
        return
    instance.end_node = token.node
    instance.error_code = code
    closing.fail(turn, instance, at=token.node, message=code)


def _continue_as_new(turn: Turn, token: TokenState) -> None:
    instance = token.instance
    if closing.is_compensating(turn, instance):
        # No successor could finish the compensation, so a token waits here until it is over.
        turn.tree.remove(token, TokenStatus.CONSUMED)
        teardown.clear(turn, instance)
        compensate.wait_for_detached(turn, turn.spawn(instance, token.node, like=token))
        return
    successor = turn.host.successor(instance, turn.now)
    successor.variables = {**successor.variables, **instance.variables}
    successor.unique_key = instance.unique_key
    successor.lane = instance.lane
    successor.predecessor_id = instance.id
    successor.copy_from(instance, *_INHERITED)
    if instance.lane:
        successor.inherited_seat = instance.seat_in_lane(instance.id)
    successor.inherit_from(instance)
    clocks.inherit(successor, instance)
    clocks.start(successor, turn.now)
    if instance.parent_id:
        parent = turn.tree.instance(instance.parent_id)
        if caller := turn.tree.token(parent, instance.caller_id):
            caller.child_id = successor.id
    turn.tree.remove(token, TokenStatus.CONSUMED)
    closing.close(turn, instance, InstanceStatus.CONTINUED, successor=successor.id)
    instance.lane = None
    turn.tree.add_instance(successor)
    turn.streaks[successor.cluster] = turn.streaks[token.cluster]
    turn.record(successor, EventKind.STARTED, continues=instance.id)
    turn.push(turn.spawn(successor, successor.entry))
