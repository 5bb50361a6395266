"""Committing what came of a job, and claiming the instance's next job in the same commit."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar

from django.db import InterfaceError, OperationalError, connections
from django.utils import timezone

from orchestra import conf
from orchestra.engine.acting import act_unattended
from orchestra.engine.after_commit import queue
from orchestra.engine.turn import optimistic
from orchestra.engine.turn.result import TurnResult
from orchestra.engine.turn.targets import locate
from orchestra.kernel.delta import Delta
from orchestra.kernel.host import TokenFilter
from orchestra.kernel.state import TokenState
from orchestra.kernel.triggers.base import Trigger
from orchestra.kernel.triggers.jobs import Decline, Report
from orchestra.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.models import Instance
from orchestra.store import leases, loading
from orchestra.store.database import owns_transaction
from orchestra.store.leases import Lease
from orchestra.workers.heartbeat import Heartbeat

T = TypeVar("T")

Serves = Callable[[str], bool]  # Whether the worker would take another job from this queue now.


@dataclass(frozen=True)
class Job:
    using: str
    lease: Lease
    token: TokenState
    # The live tokens of its cluster, if they were read together with its instance.
    cluster: list[TokenState] | None = None

    @property
    def overdue(self) -> bool:
        return self.lease.deadline is not None and timezone.now() >= self.lease.deadline


def _reloaded(job: Job) -> Job:
    """Look at a job afresh. What followed the commit, such as a kept message, may have ended it."""
    instance = loading.load_instance(job.using, job.token.instance.id)
    [token] = loading.load_tokens(
        job.using, instance, TokenFilter(ids=[job.token.id], statuses=list(TokenStatus))
    )
    token.fence = job.lease.fence
    return Job(job.using, job.lease, token)


def _decline(job: Job) -> None:
    """Give back a job that has not begun, so that nobody takes it for one to compensate."""
    instance = job.token.instance
    token = job.token
    trigger = Decline(instance_id=instance.id, token_id=token.id, fence=job.lease.fence)
    act_unattended(locate(Instance, instance.id), trigger)


class Reporter:
    def __init__(self, job: Job, heartbeat: Heartbeat, serves: Serves) -> None:
        self._job = job
        self._heartbeat = heartbeat
        self._serves = serves
        self._next_lease = ExitStack()

    def report(self, trigger: Trigger) -> Job | None:
        """Commit the trigger, and give the job that was claimed with it, if any."""
        with self._next_lease:
            result = self._through_a_restart(lambda: self._take_turn(trigger))
        if result.claimed is None:
            return None
        job = _claimed_job(result, result.claimed)
        if job.token.due_at and job.token.due_at <= timezone.now():
            # What followed the commit has used up its lease.
            self._through_a_restart(lambda: _decline(job))
            return None
        return self._through_a_restart(lambda: _reloaded(job)) if result.outdated else job

    def _through_a_restart(self, work: Callable[[], T]) -> T:
        """Keep trying while the database restarts. The fence makes a repeat harmless."""
        give_up = time.monotonic() + conf.get("LEASE")
        using = self._job.using
        while True:
            try:
                return work()
            except (InterfaceError, OperationalError):
                if time.monotonic() > give_up or not owns_transaction(using):
                    raise
                connections[using].close()
                time.sleep(0.5)

    def _take_turn(self, trigger: Trigger) -> TurnResult:
        job = self._job
        instance = job.token.instance
        if _may_skip_the_lock(job, trigger):
            result = optimistic.attempt(job.using, instance, job.cluster, trigger, self._claim_next)
            if result:
                return queue.follow(result)
        target = locate(Instance, instance.id)
        return act_unattended(target, trigger, claim_next=self._claim_next)

    def _claim_next(self, delta: Delta) -> Lease | None:
        token = next((t for t in delta.tokens.values() if self._may_claim(t, delta)), None)
        if token is None:
            return None
        lease, changes = leases.grant(vars(token))
        vars(token).update(changes)
        # Commit hooks may be slow, and the job must not pass for lost while they run.
        self._next_lease.close()
        self._next_lease.enter_context(self._heartbeat.keeping(lease))
        return lease

    def _may_claim(self, token: TokenState, delta: Delta) -> bool:
        """Say whether this turn made the token a job, which no other worker can have seen yet."""
        is_job = token.status is TokenStatus.READY and token.waits_for is Wait.WORKER
        if not is_job or token.due_at != delta.at or token.paused or token.role is Role.ABANDONED:
            return False
        moved_on_in_place = token.id == self._job.token.id and token.attempts == 0
        return (token.stored is None or moved_on_in_place) and self._serves(token.queue)


def _may_skip_the_lock(job: Job, trigger: Trigger) -> bool:
    """The items of a for-each finish side by side, so optimism would mostly be wasted on them."""
    instance = job.token.instance
    at_top_of_root = instance.root_id == instance.id == job.token.cluster
    return at_top_of_root and isinstance(trigger, Report) and not trigger.deferred_verbs


def _claimed_job(result: TurnResult, lease: Lease) -> Job:
    tokens = result.delta.tokens
    token = tokens[lease.token_id]
    if token.cluster in result.delta.crowded:
        return Job(result.using, lease, token)
    cluster = [other for other in tokens.values() if other.live and other.cluster == token.cluster]
    return Job(result.using, lease, token, sorted(cluster, key=lambda other: other.id))
