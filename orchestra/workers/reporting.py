"""Committing what came of a job, and leasing the instance's next job in the same commit."""

import time
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import UUID

from django.db import InterfaceError, OperationalError, connections
from django.utils import timezone

from orchestra import conf
from orchestra.core.kernel import partitions
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.triggers.jobs import Decline, Report
from orchestra.core.kernel.vocabulary import STAGES, Role, TokenStatus, Wait
from orchestra.engine.acting import act_unattended
from orchestra.engine.after_commit import queue
from orchestra.engine.turn import handover, optimistic
from orchestra.engine.turn.result import TurnResult
from orchestra.engine.turn.targets import locate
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
    def names(self) -> dict[str, Any]:
        """The keyword arguments that identify this job in a trigger."""
        token = self.token
        return {"instance_id": token.instance.id, "token_id": token.id, "fence": self.lease.fence}

    @property
    def overdue(self) -> bool:
        return self.lease.deadline is not None and timezone.now() >= self.lease.deadline


def _reloaded(job: Job) -> Job:
    """Read a job's rows again, since follow-ups such as a delivery may have changed them."""
    instance = loading.load_instance(job.using, job.token.instance.id)
    [token] = loading.load_tokens(
        job.using, instance, TokenFilter(ids=[job.token.id], statuses=list(TokenStatus))
    )
    # `ctx.acquire` reads the token's fence. If the lease has lapsed and another worker has leased
    # the job, the row has that worker's fence, with which this stale attempt would not be refused.
    token.fence = job.lease.fence
    return Job(job.using, job.lease, token)


def _decline(job: Job) -> None:
    """Give back a job that has not begun, so that it will not be compensated."""
    act_unattended(locate(Instance, job.token.instance.id), Decline(**job.names))


class Reporter:
    """Commits one job's trigger in the calling thread."""

    def __init__(self, job: Job, heartbeat: Heartbeat, serves: Serves) -> None:
        self._job = job
        self._heartbeat = heartbeat
        self._serves = serves
        # Keeps the heartbeat renewing the next job's lease until `report` has run the follow-ups.
        self._next_lease = ExitStack()

    def report(self, trigger: Trigger) -> Job | None:
        """Commit the trigger, and give the job that was leased with it, if any."""
        with self._next_lease:
            result = self._retrying(lambda: self._take_turn(trigger))
        if result.leased is None:
            return None
        job = leased_job(result, result.leased)
        if job.token.due_at and job.token.due_at <= timezone.now():
            # What followed the commit has used up its lease.
            self._retrying(lambda: _decline(job))
            return None
        return self._retrying(lambda: _reloaded(job)) if result.outdated else job

    def _retrying(self, work: Callable[[], T]) -> T:
        """Call `work`, and repeat it after a database outage, for up to the length of a lease.

        The fence makes a repeated report harmless.
        """
        give_up = time.monotonic() + conf.get("LEASE")
        using = self._job.using
        while True:
            try:
                return work()
            except (InterfaceError, OperationalError):
                # Reconnecting would lose a caller's open transaction, such as a test's.
                if time.monotonic() > give_up or not owns_transaction(using):
                    raise
                connections[using].close()
                time.sleep(0.5)

    def _take_turn(self, trigger: Trigger) -> TurnResult:
        """Commit the trigger without the family's lock if possible, and otherwise with it."""
        job = self._job
        instance = job.token.instance
        # A thread that hands over is the committer's helper, which gets only the reports that could
        # not be committed in a faster way.
        if may_skip_the_lock(job, trigger) and not handover.is_on():
            result = optimistic.attempt(job.using, instance, job.cluster, trigger, self._lease_next)
            if result:
                return queue.follow(result)
        target = locate(Instance, instance.id)
        return act_unattended(target, trigger, lease_next=self._lease_next)

    def _lease_next(self, delta: Delta) -> Lease | None:
        """Lease a job that this turn has created, if the worker may run it, and keep it renewed."""
        token = next_job(delta, [self._job.token.id], self._serves)
        if token is None:
            return None
        lease = lease_in_delta(token)
        # Commit hooks may be slow, and the job must not pass for lost while they run.
        self._next_lease.close()
        self._next_lease.enter_context(self._heartbeat.keeping(lease))
        return lease


def next_job(
    delta: Delta, reported: Collection[UUID], serves: Serves, *, or_a_turn: bool = False
) -> TokenState | None:
    """Find a job that this turn has created and that this worker may lease in the same commit.

    No other worker can have seen such a job yet. With `or_a_turn`, a turn to continue counts too.
    """
    for token in delta.tokens.values():
        if token.status is not TokenStatus.READY or token.due_at != delta.at:
            continue
        is_job = token.waits_for is Wait.WORKER or (or_a_turn and token.waits_for in STAGES)
        # A reported token's row may be reused for the next node, where the attempts start from 0. A
        # token that has attempts is waiting for a retry.
        moved_on_in_place = token.id in reported and token.attempts == 0
        is_unseen = token.stored is None or moved_on_in_place
        is_free = not token.paused and token.role is not Role.ABANDONED
        # Only a fetch counts a limit's places, and an external job is another worker's.
        is_anyones = not (token.waits_for is Wait.WORKER and (token.limit or token.topic))
        is_served = token.line == partitions.HANDED_OVER or serves(token.queue)
        if is_job and is_unseen and is_free and is_anyones and is_served:
            return token
    return None


def lease_in_delta(token: TokenState) -> Lease:
    """Lease a token in a delta that has yet to be written."""
    lease, changes = leases.grant(vars(token), timezone.now())
    vars(token).update(changes)
    return lease


def may_skip_the_lock(job: Job, trigger: Trigger) -> bool:
    """Say whether to try an optimistic turn: for a plain report at the top level of a root.

    The items of a for-each finish side by side, so their optimistic turns would mostly fail.
    """
    instance = job.token.instance
    at_top_of_root = instance.root_id == instance.id == job.token.cluster
    return at_top_of_root and isinstance(trigger, Report) and not trigger.deferred_verbs


def leased_job(result: TurnResult, lease: Lease) -> Job:
    """Build the job that a turn has leased, from the turn's delta and with no query."""
    tokens = result.delta.tokens
    token = tokens[lease.token_id]
    # The delta has only a part of a crowded cluster, so the job's turn must read the cluster.
    if token.cluster in result.delta.crowded:
        return Job(result.using, lease, token)
    cluster = [other for other in tokens.values() if other.live and other.cluster == token.cluster]
    return Job(result.using, lease, token, sorted(cluster, key=lambda other: other.id))
