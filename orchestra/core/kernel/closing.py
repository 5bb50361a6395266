"""The one way that an instance ends.

`stop` withdraws its work and begins its cleanup. `continue_cleanup` starts the next part of that
whenever nothing is running. `close` is the last act of every ending.

A cleanup is what a cancelled, failed or timed-out instance does before it ends: it waits for its
children, compensates its finished visits, and runs the workflow's cleanup branch.
"""

from datetime import datetime
from typing import Any

from orchestra.core.graph.document import CLEANUP
from orchestra.core.kernel import clocks, compensation, incidents, overruns, teardown
from orchestra.core.kernel.delta import ENGINE, Author
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.turn import Settle, StopChild, Turn
from orchestra.core.kernel.vocabulary import (
    CleanupOutcome,
    EventKind,
    InstanceStatus,
    Resolution,
    Role,
    TokenStatus,
    Wait,
)

CAUSES = {
    InstanceStatus.CANCELLED: "cancel",
    InstanceStatus.FAILED: "failure",
    InstanceStatus.TIMED_OUT: "timeout",
}
_STOPPED = (*CAUSES, InstanceStatus.CLOSING, InstanceStatus.TERMINATED)


def stop(
    turn: Turn,
    instance: InstanceState,
    ending: InstanceStatus,
    by: Author = ENGINE,
    limit: datetime | None = None,
    /,
    **details: Any,
) -> None:
    """Withdraw an instance's work and begin its cleanup, which may take until `limit`.

    It then ends with the status `ending`. The `details` go into its history.
    """
    # The agenda is a stack, so the children that `clear` adds to it are stopped before this.
    turn.agenda.append(Settle(instance))
    # `teardown.clear` reads this flag, and then keeps the tokens' rows for a redrive.
    if ending is InstanceStatus.FAILED:
        instance.redrivable = True
    teardown.clear(
        turn, instance, spare_ready=ending is InstanceStatus.TIMED_OUT, cause=CAUSES[ending]
    )
    due = _cleanup_due(turn, instance)
    if instance.status is InstanceStatus.QUEUED:
        # It has had no token, so a redrive must not try to restore any from it.
        instance.never_admitted = True
    _take_over_compensations(turn, instance)
    instance.status = InstanceStatus.CLOSING
    instance.check_at = clocks.earliest(limit, instance.deadline)
    if instance.check_at:
        overruns.wait_no_longer_than(turn, instance, instance.check_at)
    # Setting any part of the `closing` note is what makes `was_stopped` true.
    instance.closing_status = ending
    instance.closing_cause = CAUSES[ending]
    instance.closing_details = details
    instance.cleanup_due = due
    if due:
        turn.record(
            instance,
            EventKind.CLEANUP_STARTED,
            by,
            cause=CAUSES[ending],
            until=instance.check_at,
            **details,
        )
    turn.closers[instance.id] = by


def _take_over_compensations(turn: Turn, instance: InstanceState) -> None:
    """Make the compensations that have begun a part of the instance's cleanup.

    Any that waits for a retry or has an incident is tried again at once. A `compensate` node starts
    no further compensation, because the cleanup now undoes all the visits that are left.
    """
    for parent in list(turn.tree.children(instance, Role.BRANCH)):
        for token in [parent, *turn.tree.under(parent)]:
            # This is a `compensate` node's token, which `teardown` has spared and detached.
            if token.detached and token.debts_left is not None:
                instance.undone_whole = [*instance.undone_whole, *token.undone_whole]
                token.debts_left = []
            if token.status in (TokenStatus.READY, TokenStatus.ERROR):
                incidents.resolve(turn, token, Resolution.WITHDRAWN)
                incidents.try_again(turn, token)
            elif token.waits_for is Wait.SCOPE:  # A suspension may have held it up.
                turn.settle_later(token)
        turn.changed[instance.id] = instance


def fail(turn: Turn, instance: InstanceState, by: Author = ENGINE, /, **details: Any) -> None:
    """Stop an instance as failed. If it is cleaning up already, end that cleanup as failed."""
    if instance.status is InstanceStatus.CLOSING:
        failure = {**details, "sequence": instance.sequence}
        close(turn, instance, ending_of(instance), by, CleanupOutcome.FAILED, failure=failure)
    else:
        stop(turn, instance, InstanceStatus.FAILED, by, **details)


def continue_cleanup(turn: Turn, instance: InstanceState) -> None:
    """Do the next part of a cleanup: children, compensations, the cleanup branch, then close."""
    if any(turn.tree.live_children(instance)) or compensation.start_next(turn, instance):
        return
    may_begin_branch = instance.cleanup_due and not instance.cleanup_branch_begun
    if may_begin_branch and _has_cleanup_branch(turn, instance):
        instance.cleanup_branch_begun = True
        turn.push(turn.spawn(instance, CLEANUP))
    elif instance.cleanup_due and clocks.overdue(instance, turn.host.now()):
        # The clock is read again, since inline cleanup steps may have run since the turn began.
        enforce_deadline(turn, instance)
    else:
        outcome = instance.cleanup_shortfall or CleanupOutcome.COMPLETED
        close(turn, instance, ending_of(instance), turn.closers.get(instance.id, ENGINE), outcome)


def close(
    turn: Turn,
    instance: InstanceState,
    status: InstanceStatus,
    by: Author = ENGINE,
    outcome: str = "",
    /,
    **details: Any,
) -> None:
    """End an instance now. `outcome` is what became of its cleanup, and is kept if any was due."""
    was_compensating = bool(outcome) and is_compensating(turn, instance)
    teardown.clear(turn, instance, force=True)
    # The time is up, so a step that hangs must no longer hold up a release or the lane.
    if outcome == CleanupOutcome.EXPIRED:
        overruns.wait_no_longer_than(turn, instance, turn.now)
    # An instance that was never stopped, as when it is terminated, has no `cleanup_due` note.
    if outcome:
        if instance.was_stopped:
            due = instance.cleanup_due
        else:
            due = was_compensating or _cleanup_due(turn, instance)
        if due:
            instance.cleanup_outcome = outcome
    # A compensation was left out, so the instance must not report that all was undone.
    if instance.compensation_dropped and instance.cleanup_outcome in ("", CleanupOutcome.COMPLETED):
        instance.cleanup_outcome = CleanupOutcome.FAILED
    if instance.cleanup_outcome:
        details["cleanup_outcome"] = instance.cleanup_outcome
    if not turn.tree.is_leaf(instance) and (
        abandoned := [token.node for token in turn.tree.children(instance, Role.ABANDONED)]
    ):
        details["abandoned"] = abandoned
    instance.status = status
    turn.record(
        instance, EventKind.FINISHED, by, status=status, **(instance.closing_details | details)
    )
    mark_ended(turn, instance)
    if instance.cleanup_outcome not in ("", CleanupOutcome.COMPLETED):
        _pass_shortfall_to_ancestors(turn, instance, instance.cleanup_outcome)


def _pass_shortfall_to_ancestors(turn: Turn, instance: InstanceState, outcome: str) -> None:
    """Note a child's incomplete cleanup on the ancestors that were stopped with it.

    A child's cleanup is a part of its parent's, so the parent must not report success.
    """
    while instance.parent_id:
        instance = turn.tree.instance(instance.parent_id)
        if instance.status not in _STOPPED:
            return
        if instance.live:
            # This ancestor is still closing. `close` keeps its outcome only if a cleanup was due,
            # and then passes the outcome further up.
            instance.cleanup_shortfall = instance.cleanup_shortfall or outcome
            instance.cleanup_due = True
            return
        instance.cleanup_outcome = instance.cleanup_outcome or outcome


def mark_ended(turn: Turn, instance: InstanceState) -> None:
    """List an instance in the delta as ended, and tell its parent and its children.

    The store then frees its unique key and marks its resources for release.
    """
    instance.ended_at = instance.ended_at or turn.now
    instance.check_at = None
    turn.delta.ended.append(instance)
    if not instance.redrivable:  # The history has all that is still needed of them.
        del instance.known_facts
    # The seat in the lane is kept while a withdrawn step still runs or resources may be held.
    # `store.lanes.next_to_admit` frees such a seat later.
    is_in_use = instance.lane and instance.stored and overruns.still_running(turn, instance)
    if instance.resource_lineage is None and not is_in_use:
        instance.lane = None
    # Settling an instance that has ended wakes the token that called it.
    if instance.parent_id:
        turn.agenda.append(Settle(instance))
    for child in turn.tree.live_children(instance):
        turn.agenda.append(StopChild(instance, child.id))


def after_last_branch(turn: Turn, instance: InstanceState) -> None:
    """Move on an instance that has no branch left: clean up, continue as new, or end.

    If every branch was dropped and none reached an end, the instance is cancelled.
    """
    if instance.status is InstanceStatus.CLOSING:
        continue_cleanup(turn, instance)
    elif instance.continues_at:
        token = turn.spawn(instance, instance.continues_at)
        token.only_continues = True
        turn.push(token, Wait.START)
        del instance.continues_at
    elif has_ended(instance):
        close(turn, instance, InstanceStatus.COMPLETED)
    else:
        stop(turn, instance, InstanceStatus.CANCELLED)


def enforce_deadline(turn: Turn, instance: InstanceState) -> None:
    """Act on an instance whose `check_at` has passed.

    Before the hard deadline, its work is stopped and its cleanup begins. After the hard deadline,
    or if it is the cleanup's time that is up, the instance ends at once.
    """
    if instance.status is InstanceStatus.CLOSING:
        ending = ending_of(instance)
        # The limit may instead be a cancel's `within`, or the time that the parent has left.
        hard = instance.check_at == instance.deadline and not instance.stopped_by_parent
        # The instance's own deadline overrides the ending for which it was cleaning up.
        if hard and ending is not InstanceStatus.TIMED_OUT:
            close(turn, instance, InstanceStatus.TIMED_OUT, ENGINE, CleanupOutcome.PREEMPTED)
        else:
            close(turn, instance, ending, ENGINE, CleanupOutcome.EXPIRED)
        return
    clock = "overall" if instance.deadline == instance.overall_deadline else "run"
    times = {"clock": clock, "work_deadline": instance.check_at, "deadline": instance.deadline}
    if instance.deadline and turn.now < instance.deadline:
        stop(turn, instance, InstanceStatus.TIMED_OUT, **times, detected_at=turn.now)
    else:
        close(turn, instance, InstanceStatus.TIMED_OUT, ENGINE, CleanupOutcome.EXPIRED, **times)


def stop_child(turn: Turn, parent: InstanceState, child: InstanceState) -> None:
    """Stop a child instance that its parent no longer waits for.

    The child's cleanup gets only the time that the parent has left.
    """
    if not child.live:
        return
    if parent.status is InstanceStatus.TERMINATED:
        close(turn, child, InstanceStatus.TERMINATED, ENGINE, CleanupOutcome.PREEMPTED)
    elif parent.status in CAUSES:
        # The parent has ended already, so no time is left for the child's cleanup.
        close(turn, child, ending_of(child), ENGINE, CleanupOutcome.EXPIRED)
    elif child.status is not InstanceStatus.CLOSING:
        child.stopped_by_parent = True
        # A redrive of the parent may resume the child too, so the child's rows must be kept.
        child.redrivable = parent.redrivable
        limit = parent.check_at if parent.status is InstanceStatus.CLOSING else parent.deadline
        stop(turn, child, InstanceStatus.CANCELLED, ENGINE, limit)


def ending_of(instance: InstanceState) -> InstanceStatus:
    """Return the status in which a stopped instance ends once its cleanup is over."""
    return InstanceStatus(instance.closing_status)


def has_ended(instance: InstanceState) -> bool:
    """Say whether any branch of the instance has reached an end. The instance may still be live."""
    return bool(instance.branch_ended or instance.end_node)


def is_compensating(turn: Turn, instance: InstanceState) -> bool:
    """Say whether a `compensate` node is at its work, or a function has yet to clean up."""
    return any(
        token.can_be_stopped or compensation.is_under_way(turn, token)
        for token in teardown.live_tokens(turn, instance)
    )


def _cleanup_due(turn: Turn, instance: InstanceState) -> bool:
    """Say whether stopping the instance leaves a compensation or a cleanup branch to run."""
    if instance.status is InstanceStatus.QUEUED:
        return False
    return (
        compensation.has_debts(instance)
        or is_compensating(turn, instance)
        or _has_cleanup_branch(turn, instance)
    )


def _has_cleanup_branch(turn: Turn, instance: InstanceState) -> bool:
    """Say whether the instance's workflow has a cleanup branch."""
    try:
        return CLEANUP in turn.graph(instance).nodes
    except Fault:
        return True  # It may have one. Its token then opens the incident.
