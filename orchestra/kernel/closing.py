"""The one way that an instance ends.

`stop` withdraws its work and begins cleanup; `proceed` takes cleanup on whenever nothing is
running; `close` is the last act of every ending.
"""

from datetime import datetime
from typing import Any

from orchestra.graph.document import CLEANUP
from orchestra.kernel import clocks, compensation, incidents, teardown
from orchestra.kernel.delta import ENGINE, Author
from orchestra.kernel.host import Fault
from orchestra.kernel.state import Run
from orchestra.kernel.turn import Disown, Settle, Turn
from orchestra.kernel.vocabulary import (
    CleanupOutcome,
    EventKind,
    Resolution,
    Role,
    RunStatus,
    TokenStatus,
    Wait,
)

CAUSES = {
    RunStatus.CANCELLED: "cancel",
    RunStatus.FAILED: "failure",
    RunStatus.TIMED_OUT: "timeout",
}
_STOPPED = (*CAUSES, RunStatus.CLOSING, RunStatus.TERMINATED)


def stop(
    turn: Turn,
    run: Run,
    ending: RunStatus,
    by: Author = ENGINE,
    limit: datetime | None = None,
    /,
    **why: Any,
) -> None:
    turn.agenda.append(Settle(run))  # Below the children's stopping, which comes first.
    if ending is RunStatus.FAILED:
        run.redrivable = True
    teardown.clear(turn, run, spare_ready=ending is RunStatus.TIMED_OUT)
    due = _cleanup_due(turn, run)
    _take_over_compensations(turn, run)
    run.status, run.check_at = RunStatus.CLOSING, clocks.earliest(limit, run.deadline)
    run.closing_status = ending
    run.closing_cause = CAUSES[ending]
    run.closing_details = why
    run.cleanup_due = due
    if due:
        turn.record(
            run, EventKind.CLEANUP_STARTED, by, cause=CAUSES[ending], until=run.check_at, **why
        )
    turn.closers[run.id] = by


def _take_over_compensations(turn: Turn, run: Run) -> None:
    """Have the compensations that have begun go on at once. The cleanup starts all the others."""
    for payer in list(turn.tree.children(run, Role.BRANCH)):
        for token in [payer, *turn.tree.under(payer)]:
            if token.detached and token.debts_left is not None:
                run.undone_whole = [*run.undone_whole, *token.undone_whole]
                token.debts_left = []
            if token.status in (TokenStatus.READY, TokenStatus.ERROR):
                incidents.resolve(turn, token, Resolution.WITHDRAWN)
                incidents.try_again(turn, token)
            elif token.waits_for is Wait.SCOPE:  # A suspension may have held it up.
                turn.stir(token)
        turn.changed[run.id] = run


def fail(turn: Turn, run: Run, by: Author = ENGINE, /, **why: Any) -> None:
    if run.status is RunStatus.CLOSING:
        failure = {**why, "sequence": run.sequence}
        close(turn, run, ending_of(run), by, CleanupOutcome.FAILED, failure=failure)
    else:
        stop(turn, run, RunStatus.FAILED, by, **why)


def proceed(turn: Turn, run: Run) -> None:
    if any(turn.tree.live_children(run)) or compensation.pay_next(turn, run):
        return
    if run.cleanup_due and not run.cleanup_branch_begun and _has_branch(turn, run):
        run.cleanup_branch_begun = True
        turn.push(turn.spawn(run, CLEANUP))
    elif run.cleanup_due and clocks.overdue(run, turn.host.now()):
        enforce(turn, run)
    else:
        outcome = run.cleanup_shortfall or CleanupOutcome.COMPLETED
        close(turn, run, ending_of(run), turn.closers.get(run.id, ENGINE), outcome)


def close(
    turn: Turn, run: Run, status: RunStatus, by: Author = ENGINE, outcome: str = "", /, **why: Any
) -> None:
    """`outcome` is what became of the cleanup, and is kept if any was due."""
    was_compensating = is_compensating(turn, run)
    teardown.clear(turn, run, force=True)
    if outcome:
        due = run.cleanup_due if run.was_stopped else was_compensating or _cleanup_due(turn, run)
        if due:
            run.cleanup_outcome = outcome
    if run.compensation_dropped and run.cleanup_outcome in ("", CleanupOutcome.COMPLETED):
        run.cleanup_outcome = CleanupOutcome.FAILED
    if run.cleanup_outcome:
        why["cleanup_outcome"] = run.cleanup_outcome
    if abandoned := [token.node for token in turn.tree.children(run, Role.ABANDONED)]:
        why["abandoned"] = abandoned
    run.status = status
    turn.record(run, EventKind.FINISHED, by, status=status, **(run.closing_details | why))
    let_go(turn, run)
    if run.cleanup_outcome not in ("", CleanupOutcome.COMPLETED):
        _spoil_ancestors(turn, run, run.cleanup_outcome)


def _spoil_ancestors(turn: Turn, run: Run, outcome: str) -> None:
    """A child's cleanup is a part of that of the parent that stopped it."""
    while run.parent_id and (run := turn.tree.run(run.parent_id)).status in _STOPPED:
        if run.live:
            run.cleanup_shortfall = run.cleanup_shortfall or outcome
            run.cleanup_due = True
            return
        run.cleanup_outcome = run.cleanup_outcome or outcome


def let_go(turn: Turn, run: Run) -> None:
    """The store frees the unique key, and marks the resources, of each run that this has seen."""
    run.ended_at, run.check_at = run.ended_at or turn.now, None
    turn.delta.ended.append(run)
    if run.resource_lineage is None:
        run.lane = None
    if run.parent_id:
        turn.agenda.append(Settle(run))
    turn.agenda.extend(Disown(run, child.id) for child in turn.tree.live_children(run))


def run_dry(turn: Turn, run: Run) -> None:
    """Go on with an instance that has no branch left."""
    if run.status is RunStatus.CLOSING:
        proceed(turn, run)
    elif has_ended(run):
        close(turn, run, RunStatus.COMPLETED)
    else:
        stop(turn, run, RunStatus.CANCELLED)


def enforce(turn: Turn, run: Run) -> None:
    """Act on the deadline that has passed."""
    if run.status is RunStatus.CLOSING:
        ending = ending_of(run)
        hard = run.check_at == run.deadline and not run.stopped_by_parent
        if hard and ending is not RunStatus.TIMED_OUT:
            close(turn, run, RunStatus.TIMED_OUT, ENGINE, CleanupOutcome.PREEMPTED)
        else:
            close(turn, run, ending, ENGINE, CleanupOutcome.EXPIRED)
        return
    clock = "overall" if run.deadline == run.overall_deadline else "run"
    times = {"clock": clock, "work_deadline": run.check_at, "deadline": run.deadline}
    if run.deadline and turn.now < run.deadline:
        stop(turn, run, RunStatus.TIMED_OUT, **times, detected_at=turn.now)
    else:
        close(turn, run, RunStatus.TIMED_OUT, ENGINE, CleanupOutcome.EXPIRED, **times)


def disown(turn: Turn, parent: Run, child: Run) -> None:
    """Stop a child that its parent no longer waits for, within the parent's time."""
    if not child.live:
        return
    if parent.status is RunStatus.TERMINATED:
        close(turn, child, RunStatus.TERMINATED, ENGINE, CleanupOutcome.PREEMPTED)
    elif parent.status in CAUSES:
        close(turn, child, ending_of(child), ENGINE, CleanupOutcome.EXPIRED)
    elif child.status is not RunStatus.CLOSING:
        child.stopped_by_parent = True
        child.redrivable = parent.redrivable
        limit = parent.check_at if parent.status is RunStatus.CLOSING else parent.deadline
        stop(turn, child, RunStatus.CANCELLED, ENGINE, limit)


def ending_of(run: Run) -> RunStatus:
    return RunStatus(run.closing_status)


def has_ended(run: Run) -> bool:
    """Say whether any branch reached its end."""
    return bool(run.branch_ended or run.end_node)


def is_compensating(turn: Turn, run: Run) -> bool:
    return any(compensation.is_paying(turn, token) for token in teardown.live_tokens(turn, run))


def _cleanup_due(turn: Turn, run: Run) -> bool:
    if run.status is RunStatus.QUEUED:
        return False
    return compensation.outstanding(run) or is_compensating(turn, run) or _has_branch(turn, run)


def _has_branch(turn: Turn, run: Run) -> bool:
    try:
        return CLEANUP in turn.graph(run).nodes
    except Fault:
        return True  # It may have one. Its token then opens the incident.
