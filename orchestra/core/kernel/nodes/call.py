"""A call: a child instance, run in the same turns and under the same lock as its parent."""

from contextlib import suppress

from orchestra.core.expressions import EvaluationError
from orchestra.core.expressions.operators import describe
from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.graph.specs import CallSpec
from orchestra.core.kernel import clocks, compensation, errors, lending, outputs, routing
from orchestra.core.kernel.evaluation import evaluate, inputs_of
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import (
    EventKind,
    IncidentKind,
    InstanceStatus,
    TokenStatus,
    Wait,
)

MAX_DEPTH = 50


def start(turn: Turn, token: TokenState, node: CallSpec) -> None:
    """Create the child instance and start it, unless it must queue in a lane. The token waits."""
    depth = token.instance.depth + 1
    if depth > MAX_DEPTH:
        message = f"Calls would be nested more than the limit of {MAX_DEPTH} deep."
        raise Fault(kind=IncidentKind.ENDLESS_LOOP, message=message)
    inputs = inputs_of(turn, token, node)
    subject = node.subject and evaluate(turn, token, node.subject)
    if node.subject and subject is None:
        raise Fault(kind=IncidentKind.BAD_VALUE, message=f"The subject of {node.id!r} is null.")
    workflow = evaluate(turn, token, node.chooses, _as_name) if node.chooses else node.workflow
    child = turn.host.child(token.instance, workflow, subject, inputs, turn.now)
    child.depth = depth
    child.inherit_from(token.instance)
    child.caller_id = token.id
    if node.all_outputs:  # Only the variables that the child sets are copied back to the parent.
        child.set_variables = []
    # The child may be given a resource's handle, so the release must wait for the child's jobs.
    if token.instance.may_use_resources:
        child.borrows_resources = True
    can_be_undone = turn.graph_of(token).compensable(node.id)
    can_be_undone |= compensation.is_undone_from_around(turn, token)
    # A compensation of this call, or of a scope around it, must wait for the child's running jobs.
    if token.instance.is_undone_by_a_caller or can_be_undone:
        child.is_undone_by_a_caller = True
    if token.instance.was_stopped or compensation.is_in_an_undo_branch(turn, token):
        child.is_part_of_an_undo = True
    turn.tree.add_instance(child)
    token.wait(TokenStatus.ACTIVE, Wait.CHILD)
    token.child_id = child.id
    turn.record(token, EventKind.CHILD_STARTED, child=child.id, workflow=child.workflow)
    turn.record(child, EventKind.STARTED)
    if child.status is InstanceStatus.QUEUED:
        # The seat that the child queues for may be held by an ancestor that waits for the child.
        lending.note_lender(turn, child)
    else:
        clocks.start(child, turn.now)
        turn.push(turn.spawn(child, child.entry))


def _as_name(value: object) -> str:
    if not (isinstance(value, str) and value.isprintable() and 0 < len(value) <= MAX_NAME):
        raise EvaluationError(f"expected the name of a workflow, but got {describe(value)}")
    return value


def child_ended(turn: Turn, child: InstanceState) -> None:
    """Wake the token that called an ended child, and the parent if its cleanup is waiting."""
    if child.parent_id is None:
        return
    parent = turn.tree.instance(child.parent_id)
    if parent.status is InstanceStatus.CLOSING:
        turn.tree.load_clusters(parent, [parent.cluster])
        turn.settle_later(parent)
    token = turn.tree.token(parent, child.caller_id)
    # After a retry, the token waits for another child and not for this one.
    if token and token.status is TokenStatus.ACTIVE and token.child_id == child.id:
        if child.status is InstanceStatus.COMPLETED:  # Its work is done, even if its outputs fail.
            with suppress(Fault):  # Gathering meets the same fault, and opens the incident.
                compensation.note_finished(turn, token, None)
        turn.push(token, Wait.GATHER)


def gather(turn: Turn, token: TokenState, node: CallSpec) -> None:
    """Take a completed child's outputs, or raise its other ending as an error at the call."""
    child = turn.tree.instance(token.child_id)
    if child.status is InstanceStatus.COMPLETED:
        try:
            routing.finish(turn, token, outputs.of(turn, token, node, child))
        except Fault as fault:
            fault.message += " Outputs read the finished child: skip, giving the variables."
            raise
        return
    # To the caller, a terminated child is a cancelled one: both raise `child_cancelled`.
    ending = InstanceStatus.CANCELLED if child.status is InstanceStatus.TERMINATED else child.status
    code = f"child_{ending}"
    message = f"The child {child.workflow!r} ({child.id}) is {child.status}."
    alias = child.error_code
    said = child.error_message or message
    if alias:
        outputs.take_with_an_event(turn, [token])
        if turn.host.is_for_another_engine(token.instance):
            said = child.error_message
    caught = errors.catch(turn, token, code, said, alias=alias)
    if not (caught or (alias and errors.catch_above(turn, token, alias, said))):
        token.waits_for = Wait.START  # A retry starts a new child.
        raise Fault(kind=IncidentKind.CHILD_FAILED, message=f"{code}: {message}", cause=code)
