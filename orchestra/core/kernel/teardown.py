"""Withdrawing tokens. Cancel, timeout, error boundary and terminate all come through here."""

from collections.abc import Iterable

from orchestra.core.kernel import compensation, incidents, overruns
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.turn import StopChild, Turn
from orchestra.core.kernel.vocabulary import (
    EventKind,
    Resolution,
    Role,
    TaskStatus,
    TokenStatus,
    Wait,
)


def withdraw(turn: Turn, tokens: Iterable[TokenState], *, force: bool = False) -> None:
    """Cancel the tokens and all below them, with their tasks, timers and incidents.

    Without `force`, a compensation that has begun goes on, at the top level of its instance.
    """
    tops = list(tokens)
    to_cancel = _with_all_below(turn, tops)
    if any(token.stored and token.items_unfinished for token in to_cancel):
        turn.tree.load_all(tops[0].instance)  # Each item of a for-each is a cluster of its own.
        to_cancel = _with_all_below(turn, tops)
    if not force:
        to_cancel = _spare_compensations(turn, to_cancel)
    _lock_jobs(turn, [token for token in to_cancel if token.live and effect_matters(token)])
    for token in to_cancel:
        if token.live:
            _cancel(turn, token)


def _spare_compensations(turn: Turn, tokens: list[TokenState]) -> list[TokenState]:
    """Move the compensations that have begun to the top level, and return the other tokens.

    `tokens` must list parents before their children.
    """
    spared: set[TokenState] = set()
    for token in tokens:
        if token not in spared and compensation.is_under_way(turn, token):
            disarm(turn, token)
            token.detached = True
            move_under(turn, token, token.instance)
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
    if instance.abandoned_a_step or any(token.items_unfinished for token in tokens):
        return turn.tree.load_all(instance)
    return tokens


def clear(
    turn: Turn, instance: InstanceState, *, spare_ready: bool = False, force: bool = False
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
    for token in abandonable:
        if token.status in spared:
            disarm(turn, token)
            turn.tree.reparent(token, None, Role.ABANDONED)
            instance.abandoned_a_step = True
    to_cancel = [t for t in tokens if t.live and not (t in abandonable and t.status in spared)]
    if instance.redrivable and not instance.was_stopped:
        for token in to_cancel:  # A redrive starts from these rows.
            token.keep = True
            token.status_at_failure = token.status
            token.due_at_failure = token.due_at
    withdraw(turn, [token for token in to_cancel if token.parent_id is None], force=force)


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
    if token.role is not Role.WATCHER and token.waits_for not in (Wait.ARRIVAL, Wait.SLOT):
        turn.record(token, EventKind.NODE_WITHDRAWN)
    lease = token.due_at if token.status is TokenStatus.RUNNING and effect_matters(token) else None
    turn.tree.remove(token, TokenStatus.CANCELLED)
    if lease:  # It keeps its lease, and so is waited for, until it reports or that lapses.
        token.due_at = lease
        token.holds_up = overruns.visits_held_up_by(turn, token)
    # The step did not finish, but may have had its effect, so it is compensated all the same.
    if compensation.may_have_run(token):
        compensation.add_debt(turn, token, token.late_result)
