"""A step: Python that runs in this turn, or as a job for a worker."""

import hashlib
from dataclasses import replace
from functools import partial

from orchestra.core.graph.specs import NodeSpec, StepSpec
from orchestra.core.graph.specs.policies import LimitSpec, RetrySpec
from orchestra.core.kernel import (
    calls,
    closing,
    compensation,
    errors,
    incidents,
    inputs,
    record,
    results,
    routing,
    variables,
)
from orchestra.core.kernel.evaluation import evaluate
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.nodes.message import as_key
from orchestra.core.kernel.notes import CallError, JobLimit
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
from orchestra.core.values import masking
from orchestra.core.values.keys import plain_number
from orchestra.exceptions import InvalidInput

INLINE_RETRY = RetrySpec(attempts=1)
BACKGROUND_RETRY = RetrySpec(attempts=3)
MAX_SECRETS = 100  # With more in one variable, a limit's key is masked without a search.


def start(turn: Turn, token: TokenState, node: StepSpec) -> None:
    """Run an inline step now, or leave a background step's token ready as a job."""
    if node.background:
        # If an expression fails here, a retry must come back here, and not go straight to a worker.
        note_job_options(turn, token, node, claims_without_effect=token.fence)
        due_at = max(turn.now, token.instance.run_after or turn.now)
        token.wait(TokenStatus.READY, Wait.WORKER, due_at)
        return
    token.attempts += 1
    accept = partial(storable, turn, token, node)
    call = Call(token=token, role="run", variables=turn.variables(token), accept=accept)
    try:
        success = turn.host.call(call)
    except Fault as fault:
        fail(turn, token, node, fault)
    else:
        succeed(turn, token, success)


def note_job_options(
    turn: Turn, token: TokenState, node: StepSpec, claims_without_effect: int
) -> None:
    """Copy a step's options to its token, so that leasing or withdrawing it needs no graph.

    `claims_without_effect` is how many of the token's leases so far left nothing to undo. It starts
    the count that `compensation.may_have_run` reads.
    """
    limit = node.limit and _job_limit(turn, token, node.limit)
    given = inputs.of_a_job(turn, token, node) if node.topic else {}
    token.queue = token.instance.job_queue or node.queue
    # A retry or a migration calls this again, so options that the node lacks must be cleared.
    if token.memo:
        del token.timeout, token.may_be_abandoned, token.limit, token.topic, token.inputs
    if limit:
        token.limit = limit
    if node.topic:
        token.topic = node.topic
        token.inputs = given
        token.offered_at = token.offered_at or turn.now
    if node.timeout:
        token.timeout = node.timeout
    if node.abandon:
        token.may_be_abandoned = True
    graph = turn.graph_of(token)
    # If the job is withdrawn while it runs, that scope's compensation must wait for it.
    if compensation.is_undone_from_around(turn, token):
        token.is_undone_by_a_scope = True
    if token.instance.is_part_of_an_undo or compensation.is_in_an_undo_branch(turn, token):
        token.is_part_of_an_undo = True
    # Having a count marks the job as one that can be compensated. A count that has begun is kept.
    if graph.compensable(node.id) and token.claims_without_effect is None:
        compensation.note_undo_branch(turn, token)
        token.claims_without_effect = claims_without_effect


def _job_limit(turn: Turn, token: TokenState, limit: LimitSpec) -> JobLimit:
    """Return a limit as a job stores it: a digest of the key to match by, and a key fit to show."""
    key = digest = ""
    if limit.key is not None:
        key = evaluate(turn, token, limit.key, lambda value: as_key(plain_number(value)))
        digest = hashlib.sha256(key.encode()).hexdigest()[:32]
        # A function may have read any secret.
        is_masked = not isinstance(limit.key, str) or masking.is_secret(limit.key)
        key = masking.MASK if is_masked else _without_secrets(turn, token, key)
    return {
        "name": limit.name or f"{token.instance.workflow}.{token.node}",
        "key": key,
        "key_digest": digest,
        "concurrency": limit.concurrency,
        "rate": limit.rate,
        "per": limit.per,
    }


def _without_secrets(turn: Turn, token: TokenState, key: str) -> str:
    """Return a limit's key with any secret from the token's variables masked.

    Each variable is searched once in a turn, and not once for each item of a for-each.
    """
    secrets = masking.Secrets(token.error_secrets)
    for layer in turn.variables(token).maps:
        for name, value in layer.items():
            if (name, id(value)) not in turn.secrets:
                turn.secrets[name, id(value)] = (value, list(masking.secrets_in({name: value})))
            _, found = turn.secrets[name, id(value)]
            if len(found) > MAX_SECRETS:
                return masking.MASK
            secrets += found
    return masking.hide(key, secrets)


def storable(turn: Turn, token: TokenState, node: StepSpec, success: Success) -> Success:
    """Return a plain copy of what a step gave back, or raise `Fault` if it cannot be stored."""
    success = results.copied(node.id, success)
    try:
        # An item's result sets no variable until the for-each gathers, and is checked then.
        # A call's result sets none at all.
        if token.role not in (Role.ITEM, Role.CALL):
            variables.check(turn, token.instance, variables.written_by(node, success.result))
    except InvalidInput as error:
        raise results.unstorable(node.id, error) from None
    return success


def succeed(turn: Turn, token: TokenState, success: Success) -> None:
    """Record a step's success, keep its branch variables, and finish the node with its result."""
    _keep_locals(token, success)
    if success.is_flattened:
        token.is_flattened = True
    turn.record(token, EventKind.STEP_COMPLETED, attempt=token.attempts, **success.history)
    routing.finish(turn, token, success.result)


def _keep_locals(token: TokenState, success: Success) -> None:
    """Replace the token's branch variables with those that the step left, if it touched them."""
    if success.locals is not None:
        token.locals = success.locals
        # The outcome is now the step's own, and so counts as a vote at any join.
        if not success.keeps_outcome:
            del token.no_vote_at


def fail(turn: Turn, token: TokenState, node: NodeSpec, fault: Fault) -> None:
    """Deal with a failed attempt at a step, or at the compensation of any node.

    A request to wait, a transient fault and missing code use up no attempt. A business error goes
    to the boundary that catches it. Any other failure is retried while attempts are left, and then
    fails the instance or opens an incident.
    """
    background = token.waits_for is Wait.WORKER
    undoing = token.compensates is not None
    # The count is of failures in a row to get a lock, and this failure is of another kind.
    if not fault.transient:
        del token.lock_failures
    if fault.again_at:
        token.attempts -= 1
        if fault.progress:
            _keep_locals(token, fault.progress)
        kept_writes = fault.may_have_had_an_effect and not background
        if kept_writes and turn.graph_of(token).compensable(node.id):
            compensation.note_undo_branch(turn, token)
            # `compensation.may_have_run` reads this if the step is withdrawn while it waits.
            token.kept_writes = True
        token.wait(TokenStatus.READY, token.waits_for, max(fault.again_at, turn.now))
        turn.record(token, EventKind.STEP_POSTPONED, message=fault.message, retry_at=token.due_at)
        return
    if fault.transient or fault.kind is IncidentKind.DEPLOYMENT:
        token.attempts -= 1
        incidents.halt(turn, token, fault)
        # A replay for the step's arguments has differed, which its function must report too.
        if fault.may_pass and token.role is Role.CALL:
            record.wake(turn, record.function_of(turn, token))
        return
    # No boundary catches a compensation's business error, which counts as any other failure.
    if fault.code is not None and not undoing:
        # For a business error, `cause` holds the error's own message.
        caught = errors.catch(turn, token, fault.code, fault.cause, secrets=fault.secrets)
        if not caught and not errors.catch_above(
            turn, token, fault.code, fault.cause, fault.secrets
        ):
            incidents.halt(turn, token, replace(fault, cause=fault.code))
        return
    retry = getattr(node, "retry", None) or (BACKGROUND_RETRY if background else INLINE_RETRY)
    failed = partial(
        incidents.record_failure, turn, token, EventKind.STEP_FAILED, fault, **fault.history
    )
    if fault.retryable and token.attempts < retry.attempts:
        backoff = fault.backoff
        if backoff is None:
            backoff = retry.delay(token.attempts) * retry.spread(f"{token.id} {token.attempts}")
        token.wait(TokenStatus.READY, token.waits_for, turn.now + backoff)
        failed(attempt=token.attempts, retry_at=token.due_at)
        return
    failed(attempt=token.attempts)
    message = incidents.summary(token, fault)
    if not _fails_its_instance(turn, token.instance, node):
        incidents.halt(turn, token, fault)
    elif call := record.call_around(turn, token):
        error = CallError(code=None, alias="", message=message, shown=message, secrets=[])
        calls.fail(turn, call, error)
    else:
        closing.fail(turn, token.instance, at=node.id, message=message)


def _fails_its_instance(turn: Turn, instance: InstanceState, node: NodeSpec) -> bool:
    """Say whether a step that is out of attempts ends its instance. If not, an incident opens."""
    if instance.status is not InstanceStatus.CLOSING:
        return getattr(node, "on_failure", None) == "fail"
    # A parent that goes on would never show that its child's cleanup had failed.
    if instance.stopped_by_parent and instance.parent_id:
        parent = turn.tree.instance(instance.parent_id)
        if not parent.was_stopped:
            return False
    # A cleanup with no limit waits for an operator, so that a refund is never dropped.
    return instance.check_at is not None
