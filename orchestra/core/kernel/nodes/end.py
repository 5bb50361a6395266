"""An end: of the branch, of its whole scope, with an error, or to continue as a new instance."""

from orchestra.core.graph.specs import EndSpec
from orchestra.core.kernel import clocks, closing, continuing, dropping, errors, incidents, teardown
from orchestra.core.kernel.evaluation import evaluate, name_from
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import (
    EventKind,
    IncidentKind,
    InstanceStatus,
    Role,
    TokenStatus,
    Wait,
)

_INHERITED = (
    InstanceState.depth,
    InstanceState.caller_id,
    InstanceState.set_variables,
    InstanceState.lane_place,
    InstanceState.resource_lineage,
    InstanceState.borrows_resources,
    InstanceState.is_undone_by_a_caller,
)


def start(turn: Turn, token: TokenState, node: EndSpec) -> None:
    """End the token's branch, after doing what the kind of end asks for."""
    if node.scope is None:
        token.instance.end_node = node.id
    if node.error:
        message = node.says and evaluate(turn, token, node.says, may_be_unset=True)
        code = name_from(turn, token, node.coded) or node.error
        _raise_error(turn, token, code, "" if message is None else str(message))
        return
    # An instance that was stopped must end, so in a cleanup this is a plain end.
    if node.continue_as_new and token.instance.status is not InstanceStatus.CLOSING:
        continue_as_new(turn, token)
        return
    if node.terminate:
        # Terminating the instance overrides another branch's wait to continue as new.
        if node.scope is None:
            del token.instance.continues_at
        others = turn.tree.children(turn.tree.scope(token), Role.BRANCH)
        teardown.withdraw(turn, [other for other in others if other is not token])
    turn.push(token, Wait.ROUTE)


def _raise_error(turn: Turn, token: TokenState, code: str, message: str) -> None:
    """Hand an error end's code to a boundary. If none catches it, the instance usually fails."""
    if errors.catch(turn, token, code, message):
        return
    instance = token.instance
    if token.undoing and instance.was_stopped:
        # This compensation has failed. The cleanup goes on with the others.
        dropping.drop(turn, token)
        return
    if errors.would_leave_an_undo(turn, token, code):
        message = f"The branch that undoes has ended with the error {code!r}."
        raise Fault(kind=IncidentKind.UNCAUGHT_ERROR, message=message, cause=code)
    instance.end_node = token.node
    instance.error_code = code
    if message:
        instance.error_message = incidents.printable(token, message)
    closing.fail(turn, instance, at=token.node, message=code)


def continue_as_new(turn: Turn, token: TokenState) -> None:
    """End the instance and start a fresh one, or first wait for its busy handlers to finish.

    That successor takes over the variables, the unique key, the seat in the lane and the caller.
    """
    instance = token.instance
    if continuing.is_held_up(turn, token):
        instance.continues_at = token.node
        turn.tree.remove(token, TokenStatus.CONSUMED)
        turn.settle_later(turn.tree.scope(token))
        return
    successor = turn.host.successor(instance, turn.now)
    successor.variables = {**successor.variables, **instance.variables}
    successor.unique_key = instance.unique_key
    successor.lane = instance.lane
    successor.predecessor_id = instance.id
    successor.copy_from(instance, *_INHERITED)
    if instance.lane:
        successor.inherited_seat = instance.seat_in_lane(instance.id)
    successor.first_predecessor_id = instance.first_predecessor_id or instance.id
    successor.inherit_from(instance)
    clocks.inherit(successor, instance)
    clocks.start(successor, turn.now)
    # The calling token must now wait for the successor, and not wake when this instance ends.
    if instance.parent_id:
        parent = turn.tree.instance(instance.parent_id)
        if caller := turn.tree.token(parent, instance.caller_id):
            caller.child_id = successor.id
    turn.tree.remove(token, TokenStatus.CONSUMED)
    closing.close(turn, instance, InstanceStatus.CONTINUED, successor=successor.id)
    # The seat has passed to the successor, even if `close` would have kept it for this instance.
    instance.lane = None
    turn.tree.add_instance(successor)
    # The count of visits carries on, so that continuing for ever with no wait is detected.
    turn.streaks[successor.cluster] = turn.streaks[token.cluster]
    turn.record(successor, EventKind.STARTED, continues=instance.id)
    turn.push(turn.spawn(successor, successor.entry))
