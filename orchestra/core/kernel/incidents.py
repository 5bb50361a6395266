"""Stopping a token on a fault, and closing the incident that says so."""

from datetime import timedelta
from typing import Any

from orchestra.core.kernel import causes
from orchestra.core.kernel.delta import ENGINE, Author
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import (
    STAGES,
    EventKind,
    IncidentKind,
    IncidentStatus,
    Resolution,
    TokenStatus,
    Wait,
)
from orchestra.core.values import masking, storable_text

MAX_MESSAGE = 2_000
MAX_TRACEBACK = 20_000

ROLLOUT = timedelta(minutes=10)  # How long old and new code are expected to run side by side.
SHORTEST_PAUSE = timedelta(seconds=2)
LONGEST_PAUSE = timedelta(seconds=30)
MAX_LOCK_FAILURES = 15  # With their pauses, that is about ten minutes.
LONGEST_LOCK_PAUSE = timedelta(minutes=1)


def halt(turn: Turn, token: TokenState, fault: Fault) -> None:
    """Stop a token on a fault, and open an incident for it.

    A transient fault, or code that is missing during a deploy, first leaves the token for a worker
    to try again.
    """
    if fault.transient and _postpone(turn, token, fault):
        return
    if fault.kind is IncidentKind.DEPLOYMENT and _leave_for_newer_code(turn, token, fault):
        return
    id = turn.host.new_id()
    token.wait(TokenStatus.ERROR, token.waits_for)
    token.incident_id = id
    message = summary(token, fault)
    error_type = storable_text(fault.cause, 500)
    turn.delta.incidents.open(
        id,
        token,
        IncidentStatus.OPEN,
        kind=fault.kind,
        message=message,
        traceback=printable(token, fault.traceback, MAX_TRACEBACK),
        fingerprint=causes.fingerprint(
            token.instance.workflow, token.node, fault.kind, error_type, message
        ),
    )
    record_failure(turn, token, EventKind.INCIDENT_OPENED, fault, incident=id)


def _postpone(turn: Turn, token: TokenState, fault: Fault) -> bool:
    """Leave the token for a worker after a transient fault, and say whether it was left.

    The pause doubles with each failure to get a lock. After too many, this returns False.
    """
    pause = timedelta()
    # A lapsed lease is no lock failure. `ExpireLease` counts lapses, and has its own limit.
    if fault.kind is not IncidentKind.LEASE_LAPSED:
        if token.lock_failures == MAX_LOCK_FAILURES:
            fault.message = f"It could not get a lock, time after time. {fault.message}"
            return False
        # Inline work gets no pause after its first failure, since it now moves to a worker anyway.
        if token.lock_failures or token.waits_for is Wait.WORKER:
            pause = min(timedelta(seconds=2**token.lock_failures), LONGEST_LOCK_PAUSE)
        token.lock_failures += 1
    token.wait(TokenStatus.READY, _stage_to_resume(token), turn.now + pause)
    turn.record(token, EventKind.STEP_POSTPONED, message=summary(token, fault))
    return True


def record_failure(
    turn: Turn, token: TokenState, kind: EventKind, fault: Fault, **data: Any
) -> None:
    """Add a fault to the history, and leave its exception with the event for the log."""
    turn.record(token, kind, message=summary(token, fault), **data)
    if fault.error:
        error = masking.hide_in_error(fault.error, *secret_sources(token))
        turn.delta.events[-1] = turn.delta.events[-1]._replace(error=error)


def _leave_for_newer_code(turn: Turn, token: TokenState, fault: Fault) -> bool:
    """In a rolling deploy, leave the token for a process that has the code. Say if it was left."""
    since = token.left_for_newer_code_at or turn.now
    if turn.now - since >= ROLLOUT:
        return False
    # A sweep that retried it has the code, whatever the order of the versions.
    may_pass = fault.may_pass or token.stage_retried_after_deploy is not None
    if not (may_pass or turn.host.has_older_code(token)):
        return False
    if token.left_for_newer_code_at is None:
        token.left_for_newer_code_at = since
        why = f" {summary(token, fault)}" if fault.may_pass else ""
        message = f"Left for a process with newer code.{why}"
        turn.record(token, EventKind.STEP_POSTPONED, message=message)
    pause = min(max((turn.now - since) / 4, SHORTEST_PAUSE), LONGEST_PAUSE)
    token.wait(TokenStatus.READY, _stage_to_resume(token), turn.now + pause)
    return True


def _stage_to_resume(token: TokenState) -> Wait:
    """Return the stage of its visit at which a worker should pick the token up."""
    if token.waits_for in (*STAGES, Wait.WORKER):
        return token.waits_for
    # A worker cannot lease a wait, so the token repeats the stage that led to the wait.
    return Wait.ARRIVAL if token.waits_for is Wait.JOIN else Wait.START


def resolve(turn: Turn, token: TokenState, resolution: Resolution, by: Author = ENGINE) -> None:
    """Close the token's open incident, if it has one."""
    if id := token.incident_id:
        del token.incident_id
        turn.delta.incidents.move(
            id,
            token,
            IncidentStatus.RESOLVED,
            resolution=resolution,
            resolved_at=turn.now,
            resolved_by_id=by.key,
            reason=by.reason,
        )
        turn.record(token, EventKind.INCIDENT_RESOLVED, by, incident=id, resolution=resolution)


def try_again(turn: Turn, token: TokenState) -> None:
    """Reset a token's failures and attempts, and have it repeat only the stage that failed."""
    token.attempts = 0
    since = token.left_for_newer_code_at
    token.forget_failures()
    if since and token.difference:  # If the replay still differs, that is said at once.
        token.left_for_newer_code_at = since
    if token.waits_for is Wait.JOIN:
        token.status = TokenStatus.JOINING
        turn.settle_later(turn.tree.scope(token))
    elif token.waits_for is Wait.WORKER:
        token.wait(TokenStatus.READY, Wait.WORKER, turn.now)
    else:
        turn.push(token, token.waits_for if token.waits_for in STAGES else Wait.START)


def summary(token: TokenState, fault: Fault) -> str:
    """Return a fault's message as it is stored, with secrets masked."""
    prefix = "Undoing it failed: " if token.compensates else ""
    return printable(token, prefix + fault.message)


def printable(token: TokenState, text: str, limit: int = MAX_MESSAGE) -> str:
    """Make text fit to be stored and shown, with none of the secrets that the token could read."""
    return storable_text(masking.hide(text, *secret_sources(token)), limit)


def secret_sources(token: TokenState) -> tuple[object, ...]:
    """Return all the values that a token can read, for `masking` to search for secrets."""
    given = (
        token.inputs,
        token.reported_locals,
        token.result,
        masking.Secrets([*token.error_secrets, *token.given_secrets]),
    )
    return token.locals, token.from_owners, token.instance.variables, *given
