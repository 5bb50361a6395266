"""Withdrawing tokens. Cancel, timeout, error boundary and terminate all come through here."""

from collections.abc import Iterable

from orchestra.core.kernel import compensation, incidents, overruns, record
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.turn import StopChild, Turn
from orchestra.core.kernel.vocabulary import (
    CallKind,
    EventKind,
    Resolution,
    Role,
    TaskStatus,
    TokenStatus,
    Wait,
)

WITHDRAWN = "withdrawn"  # Why a function is stopped, if its instance goes on.


def withdraw(
    turn: Turn, tokens: Iterable[TokenState], *, force: bool = False, cause: str = WITHDRAWN
) -> None:
    """Cancel the tokens and all below them, with their tasks, timers and incidents.

    Without `force`, a compensation that has begun goes on, at the top level of its instance. So
    does a function, which is told the `cause` and may then clean up.
    """
    tops = list(tokens)
    to_cancel = _with_all_below(turn, tops)
    if any(token.stored and token.has_other_clusters for token in to_cancel):
        turn.tree.load_all(tops[0].instance)  # Each item of a for-each is a cluster of its own.
        to_cancel = _with_all_below(turn, tops)
    if not force:
        to_cancel = _stop_functions(turn, _spare_compensations(turn, to_cancel), cause)
    _lock_jobs(turn, [token for token in to_cancel if token.live and effect_matters(token)])
    for token in to_cancel:
        if token.live:
            _cancel(turn, token)


def withdraw_below(turn: Turn, token: TokenState) -> None:
    """Withdraw all that is under a token, and leave the token itself."""
    if token.has_other_clusters:
        turn.tree.load_all(token.instance)
    withdraw(turn, [below for below in turn.tree.under(token) if below.parent_id == token.id])


def _stop_functions(turn: Turn, tokens: list[TokenState], cause: str) -> list[TokenState]:
    """Withdraw the calls of the functions among some tokens, and return the other tokens.

    Each function goes on at the top level, and gets `Cancelled` when it reads the stop.
    """
    functions = [token for token in tokens if token.memo and token.live and token.can_be_stopped]
    _lock_jobs(turn, [token for token in functions if token.waits_for is Wait.WORKER])
    for function in functions:
        for call in record.open_calls(turn, function):
            record.note_withdrawn(turn, call, function.last_entry + 1)
        withdraw_below(turn, function)
        turn.record(function, EventKind.NODE_WITHDRAWN)
        _detach(turn, function)
        record.mark(turn, function, CallKind.STOP, cause)
        function.stop_entry = function.last_entry
        function.is_part_of_an_undo = True
        del function.failed_since, function.failed_calls  # What a bug has led to stays done.
        if function.status is TokenStatus.ERROR:
            incidents.resolve(turn, function, Resolution.WITHDRAWN)
            turn.push(function, Wait.GATHER)
        record.wake(turn, function)
    return [token for token in tokens if token not in functions] if functions else tokens


def _detach(turn: Turn, token: TokenState) -> None:
    """Move a token to the top level, where it only finishes the work that it has begun."""
    disarm(turn, token)
    token.detached = True
    move_under(turn, token, token.instance)


def _spare_compensations(turn: Turn, tokens: list[TokenState]) -> list[TokenState]:
    """Move the compensations that have begun to the top level, and return the other tokens.

    `tokens` must list parents before their children.
    """
    spared: set[TokenState] = set()
    for token in tokens:
        if token not in spared and compensation.is_under_way(turn, token):
            _detach(turn, token)
            spared.update([token, *turn.tree.under(token)])
    return [token for token in tokens if token not in spared]


def move_under(turn: Turn, token: TokenState, parent: Scope) -> None:
    """Make a token, with all below it, a branch of another scope."""
    turn.tree.load_clusters(token.instance, [parent.cluster])
    moved = [token, *turn.tree.under(token)]
    _lock_jobs(
        turn, [job for job in moved if job.status in (TokenStatus.READY, TokenStatus.RUNNING)]
    )
    old_cluster = token.cluster
    for member in moved:
        if member.cluster == old_cluster:  # The items of a for-each keep their own clusters.
            member.cluster = parent.cluster
    turn.tree.reparent(token, parent.id if isinstance(parent, TokenState) else None, Role.BRANCH)


def live_tokens(turn: Turn, instance: InstanceState) -> list[TokenState]:
    """Load all of an instance's live tokens, with no query if they are in one cluster."""
    turn.tree.load_clusters(instance, [instance.cluster])
    if turn.tree.is_leaf(instance) and not instance.abandoned_a_step:
        return []
    tokens = list(turn.tree.under(instance))
    # Each item of a for-each is a cluster of its own, and an abandoned step may be in one.
    if instance.abandoned_a_step or any(token.has_other_clusters for token in tokens):
        return turn.tree.load_all(instance)
    return tokens


def clear(
    turn: Turn,
    instance: InstanceState,
    *,
    spare_ready: bool = False,
    force: bool = False,
    cause: str = WITHDRAWN,
) -> None:
    """Withdraw all of an instance's work, except running steps that have `abandon=True`.

    With `spare_ready`, such steps are left to run even if they have not begun. `force` also
    withdraws compensations that have begun.
    """
    if not (tokens := live_tokens(turn, instance)):
        return
    if not force:
        tokens = _spare_compensations(turn, tokens)
    abandonable = [t for t in tokens if t.may_be_abandoned and t.waits_for is Wait.WORKER]
    # Only a step that can be compensated has `claims_without_effect`. Such a step is withdrawn and
    # not abandoned, because nothing could undo a step that was left to run on.
    if not force:
        abandonable = [t for t in abandonable if t.claims_without_effect is None]
    _lock_jobs(turn, abandonable)
    spared = [TokenStatus.RUNNING, *([TokenStatus.READY] if spare_ready else [])]
    # A call that has not begun could no longer get large arguments from its function.
    abandonable = [t for t in abandonable if t.status is TokenStatus.RUNNING or _has_arguments(t)]
    for token in abandonable:
        if token.status in spared:
            disarm(turn, token)
            if token.role is Role.CALL:
                record.leave_a_row(turn, token)
            turn.tree.reparent(token, None, Role.ABANDONED)
            instance.abandoned_a_step = True
    to_cancel = [t for t in tokens if t.live and not (t in abandonable and t.status in spared)]
    if instance.redrivable and not instance.was_stopped:
        for token in to_cancel:  # A redrive starts from these rows.
            token.keep = True
            token.status_at_failure = token.status
            token.due_at_failure = token.due_at
    withdraw(
        turn, [token for token in to_cancel if token.parent_id is None], force=force, cause=cause
    )


def _has_arguments(step: TokenState) -> bool:
    return step.role is not Role.CALL or step.arguments is not None


def effect_matters(token: TokenState) -> bool:
    """Say whether something must wait for this job to stop running, even if it is withdrawn.

    What may wait is a compensation, the release of a resource, the next instance in the lane, or
    the next job under the same limit.
    """
    instance = token.instance
    return token.waits_for is Wait.WORKER and (
        token.claims_without_effect is not None
        or token.is_undone_by_a_scope
        or instance.is_undone_by_a_caller
        or instance.may_use_resources
        or instance.lane is not None
        or token.limit is not None
    )


def _lock_jobs(turn: Turn, jobs: list[TokenState]) -> None:
    """Lock the jobs' rows, so that no worker leases one while the turn decides about it."""
    if stored := [token.id for token in jobs if token.stored]:
        turn.tree.load(jobs[0].instance, TokenFilter(ids=stored, lock=True))


def _with_all_below(turn: Turn, tops: list[TokenState]) -> list[TokenState]:
    return [token for top in tops for token in (top, *turn.tree.under(top))]


def win_race(turn: Turn, token: TokenState) -> None:
    """If the token is in a race, withdraw its rivals and make it an ordinary branch."""
    if token.role is Role.CONTENDER and (race := turn.tree.parent(token)):
        withdraw(turn, [t for t in turn.tree.children(race, Role.CONTENDER) if t is not token])
        disarm(turn, race)
        turn.tree.promote(token, race)


def disarm(turn: Turn, token: TokenState) -> None:
    """Withdraw the token's timeouts and other watchers."""
    if not turn.tree.is_leaf(token):
        withdraw(turn, turn.tree.children(token, Role.WATCHER))


def close_task(turn: Turn, token: TokenState) -> None:
    """Cancel the token's task, if it has an open one."""
    if token.waits_for is Wait.TASK and token.status is TokenStatus.PARKED:
        turn.delta.tasks.move(token.task_id, token, TaskStatus.CANCELLED)
        del token.drafts


def _cancel(turn: Turn, token: TokenState) -> None:
    """Cancel one token with its task, incident and child, and note anything left to undo."""
    close_task(turn, token)
    incidents.resolve(turn, token, Resolution.WITHDRAWN)
    if token.waits_for is Wait.CHILD:
        turn.agenda.append(StopChild(token.instance, token.child_id))
    # A watcher, a token on its way and an item that has not begun have entered no node.
    is_on_its_way = token.waits_for in (Wait.ARRIVAL, Wait.SLOT)
    has_entered = token.role is not Role.WATCHER and not is_on_its_way
    # A function's withdrawal is recorded when it is stopped.
    if has_entered and token.has_a_node and not token.stop_entry:
        turn.record(token, EventKind.NODE_WITHDRAWN)
    if token.role is Role.CALL and token.withdrawn_after < 0:
        record.note_withdrawn(turn, token, 0)
    lease = token.due_at if token.status is TokenStatus.RUNNING and effect_matters(token) else None
    turn.tree.remove(token, TokenStatus.CANCELLED)
    if lease:  # It keeps its lease, and so is waited for, until it reports or that lapses.
        token.due_at = lease
        token.holds_up = overruns.visits_held_up_by(turn, token)
    # The step did not finish, but may have had its effect, so it is compensated all the same.
    if compensation.may_have_run(token):
        compensation.add_debt(turn, token, token.late_result)
