"""Steps that run on after they were given up, and the undos that must wait for them.

A job that is withdrawn while it runs keeps its lease until it reports. An attempt that has failed
by its timeout cannot, since the step's token must go on, to a retry or an incident. So its lease
passes to a row of its own, the **overrun**. That looks like a withdrawn job, and is waited for in
the same way: by a compensation, a release, a lane, and the next job in its limit. Its worker
extends the lease until the thread ends.
"""

from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID, uuid5

from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import TokenStatus, Wait

# A cancelled token's `due_at` is its lease's expiry. The far date matches any that is set.
_WITH_A_LEASE = TokenFilter(
    statuses=[TokenStatus.CANCELLED], due_by=datetime(9000, 1, 1, tzinfo=UTC)
)


def id_of(token_id: UUID, fence: int) -> UUID:
    """Return the id of an attempt's overrun.

    It is derived, because the worker must know it without seeing the turn that makes the row.
    """
    return uuid5(token_id, str(fence))


def begin(turn: Turn, token: TokenState, lease: timedelta) -> None:
    """Make the overrun that holds a timed-out attempt's lease, for the duration `lease`.

    None is made if the instance has stopped waiting for overruns: see `wait_no_longer_than`.
    """
    instance = token.instance
    if instance.waits_until and instance.waits_until <= turn.now:
        return
    id = id_of(token.id, token.fence)
    overrun = TokenState(id=id, instance=instance, node=token.node, cluster=id, keep=True)
    overrun.wait(TokenStatus.CANCELLED, Wait.WORKER, turn.now + lease)
    overrun.fence = token.fence
    overrun.claimed_at = token.claimed_at
    overrun.queue = token.queue
    overrun.line = token.line
    overrun.copy_from(token, TokenState.limit)
    overrun.overrun_of = token.id
    # A token that was withdrawn while it ran had this list made then, by `teardown`.
    overrun.holds_up = visits_held_up_by(turn, token) if token.live else token.holds_up
    _limit(overrun)
    instance.has_overruns = True
    turn.tree.add(overrun)


def visits_held_up_by(turn: Turn, job: TokenState) -> list[UUID]:
    """Return the ids of the tokens whose compensation must wait while this job runs.

    They are the job's own token, its scopes and its callers. The id of the job's instance is also
    added to each calling instance's `runs_on_in`, where `holds_up_the_undo` looks for it.
    """
    # The job's own token is listed only if the job can be compensated, and so has this count.
    visits = [] if job.claims_without_effect is None else [job.id]
    for token in (job, *(turn.tree.callers(job) if job.instance.is_undone_by_a_caller else ())):
        if token is not job:
            visits.append(token.id)
            token.instance.runs_on_in = sorted({*token.instance.runs_on_in, job.instance.id})
        visits += [ancestor.id for ancestor in turn.tree.ancestors(token)]
    return visits


def find(turn: Turn, instance: InstanceState, token_id: UUID, fence: int) -> TokenState | None:
    """Return the overrun of a token's attempt, or None if there is none or its lease has ended."""
    overrun = turn.tree.find(instance, id_of(token_id, fence)) if instance.has_overruns else None
    return overrun if overrun and overrun.due_at else None


def note_late_result(token: TokenState, result: Any) -> None:
    """Keep what a step returned after its timeout, to give to the step's compensation."""
    if token.debt and token.result_to_undo is None:
        # The step is a debt already, as after a withdrawal, and its compensation lacks a result.
        token.result_to_undo = result
    elif token.live and token.claims_without_effect is not None:
        # The count is None unless the step can be compensated. This step is no debt yet, but if it
        # is withdrawn or skipped later, it becomes one with `late_result` as the result to undo.
        token.late_result = result


def holds_up_the_undo(turn: Turn, visit: TokenState) -> bool:
    """Say whether a visit's compensation must wait, because a step that it would undo still runs.

    That step is an attempt of the visit itself, or of a step in its subflow or its child instance.
    """
    # A finished token has a due time only while a worker still holds a lease on it.
    if visit.due_at:
        return True
    instance = visit.instance
    is_a_scope = visit.branch_ended or visit.is_function
    # To save a query, the visit's own instance is searched only if it can have such a job: an
    # overrun, or a job that was withdrawn inside this scope. `runs_on_in` adds the descendants.
    own = [instance] if instance.has_overruns or is_a_scope else []
    places = [*own, *map(turn.tree.instance, instance.runs_on_in)]
    return any(visit.id in job.holds_up for place in places for job in still_running(turn, place))


def wait_no_longer_than(turn: Turn, instance: InstanceState, moment: datetime) -> None:
    """Set the time at which an instance stops waiting for overruns, and cap their leases at it.

    A thread may hang for good, and must not hold up a cleanup beyond the cleanup's time limit.
    """
    instance.waits_until = moment
    for job in still_running(turn, instance) if instance.has_overruns else ():
        if job.overrun_of:
            _limit(job)


def _limit(overrun: TokenState) -> None:
    """End an overrun's lease no later than the time at which its instance stops waiting."""
    if (moment := overrun.instance.waits_until) and overrun.due_at:
        overrun.counts_until = moment
        overrun.due_at = min(overrun.due_at, moment)


def still_running(turn: Turn, instance: InstanceState) -> list[TokenState]:
    """List an instance's overruns and withdrawn jobs that have yet to report."""
    turn.tree.load(instance, _WITH_A_LEASE)
    held = (token for token in turn.delta.tokens.values() if token.instance is instance)
    return [token for token in held if token.status is TokenStatus.CANCELLED and token.due_at]
