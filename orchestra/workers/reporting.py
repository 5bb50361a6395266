"""Committing what came of a job, and claiming the instance's next job in the same commit."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar

from django.db import InterfaceError, OperationalError, connections
from django.utils import timezone

from orchestra import conf
from orchestra.engine.after_commit import queue
from orchestra.engine.turn import optimistic
from orchestra.engine.turn.locked import act_unattended
from orchestra.engine.turn.targets import locate
from orchestra.kernel.delta import Delta
from orchestra.kernel.host import Where
from orchestra.kernel.state import Token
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
    token: Token
    beside: list[Token] | None = None  # Its cluster, if that was seen together with its instance.

    @property
    def overdue(self) -> bool:
        return self.lease.deadline is not None and timezone.now() >= self.lease.deadline


def _again(job: Job) -> Job:
    """Look at a job afresh. What followed the commit, such as a kept message, may have ended it."""
    run = loading.load_run(job.using, job.token.run.id)
    [token] = loading.load_tokens(
        job.using, run, Where(ids=[job.token.id], statuses=list(TokenStatus))
    )
    token.fence = job.lease.fence
    return Job(job.using, job.lease, token)


def _decline(job: Job) -> None:
    """Give back a job that has not begun, so that nobody takes it for one to compensate."""
    run, token = job.token.run, job.token
    trigger = Decline(instance_id=run.id, token_id=token.id, fence=job.lease.fence)
    act_unattended(locate(Instance, run.id), trigger)


class Reporter:
    def __init__(self, job: Job, heartbeat: Heartbeat, serves: Serves) -> None:
        self._job, self._heartbeat, self._serves = job, heartbeat, serves
        self._next: tuple[Delta, Job] | None = None
        self._next_lease = ExitStack()

    def report(self, trigger: Trigger) -> Job | None:
        """Commit the trigger, and give the job that was claimed with it, if any."""
        turns = queue.turns_taken()
        with self._next_lease:
            delta = self._patiently(lambda: self._turn(trigger))
        if not self._next or self._next[0] is not delta:
            return None
        job = self._next[1]
        if job.token.due_at and job.token.due_at <= timezone.now():
            self._patiently(lambda: _decline(job))  # What followed the commit used up its time.
            return None
        if queue.turns_taken() == turns + 1:
            return job
        return self._patiently(lambda: _again(job))

    def _patiently(self, work: Callable[[], T]) -> T:
        """Keep trying while the database restarts. The fence makes a repeat harmless."""
        give_up, using = time.monotonic() + conf.get("LEASE"), self._job.using
        while True:
            try:
                return work()
            except (InterfaceError, OperationalError):
                if time.monotonic() > give_up or not owns_transaction(using):
                    raise
                connections[using].close()
                time.sleep(0.5)

    def _turn(self, trigger: Trigger) -> Delta:
        job, run = self._job, self._job.token.run
        # The items of a for-each finish side by side, so optimism would mostly be wasted on them.
        simple = isinstance(trigger, Report) and not trigger.requests
        if (
            simple
            and run.root_id == run.id == job.token.cluster
            and (delta := optimistic.attempt(job.using, run, job.beside, trigger, self._claim_next))
        ):
            return delta
        return act_unattended(locate(Instance, run.id), trigger, amend=self._claim_next)

    def _claim_next(self, delta: Delta) -> None:
        if token := next((t for t in delta.tokens.values() if self._follows(t, delta)), None):
            lease, changes = leases.grant(vars(token))
            vars(token).update(changes)
            # Commit hooks may be slow, and the job must not pass for lost while they run.
            self._next_lease.close()
            self._next_lease.enter_context(self._heartbeat.keeping(lease))
            beside = [t for t in delta.tokens.values() if t.live and t.cluster == token.cluster]
            known = None if token.cluster in delta.crowded else sorted(beside, key=lambda t: t.id)
            self._next = (delta, Job(self._job.using, lease, token, known))

    def _follows(self, token: Token, delta: Delta) -> bool:
        """Say whether this turn made the token a job, which no other worker can have seen yet."""
        ready = (token.status, token.waits_for, token.due_at) == (
            TokenStatus.READY,
            Wait.WORKER,
            delta.at,
        )
        new = token.stored is None or (token.id == self._job.token.id and token.attempts == 0)
        return (
            ready
            and new
            and not token.paused
            and token.role is not Role.ABANDONED
            and self._serves(token.queue)
        )
