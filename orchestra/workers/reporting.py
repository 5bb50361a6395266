"""Committing what came of a job, and claiming the instance's next job in the same commit."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from django.db import InterfaceError, OperationalError, connections
from django.utils import timezone

from orchestra import conf
from orchestra.engine import aftermath, optimism
from orchestra.engine.targets import locate
from orchestra.engine.turn import act_unattended
from orchestra.kernel.delta import Delta
from orchestra.kernel.host import Where
from orchestra.kernel.state import Token
from orchestra.kernel.triggers.base import Trigger
from orchestra.kernel.triggers.jobs import Report
from orchestra.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.models import Instance
from orchestra.store import leases, loading
from orchestra.store.database import owns_transaction
from orchestra.store.leases import Lease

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


class Reporter:
    def __init__(self, job: Job, serves: Serves) -> None:
        self._job, self._serves = job, serves
        self._next: tuple[Delta, Job] | None = None

    def report(self, trigger: Trigger) -> Job | None:
        """Hold on to a result while the database restarts. The fence makes a repeat harmless."""
        give_up, using = time.monotonic() + conf.get("LEASE"), self._job.using
        while True:
            try:
                turns = aftermath.turns_taken()
                delta = self._turn(trigger)
                if not self._next or self._next[0] is not delta:
                    return None
                job = self._next[1]
                if job.token.due_at and job.token.due_at <= timezone.now():
                    leases.give_back(using, job.lease)  # What followed the commit used it up.
                    return None
                return job if aftermath.turns_taken() == turns + 1 else _again(job)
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
            and (delta := optimism.attempt(job.using, run, job.beside, trigger, self._claim_next))
        ):
            return delta
        return act_unattended(locate(Instance, run.id), trigger, amend=self._claim_next)

    def _claim_next(self, delta: Delta) -> None:
        if token := next((t for t in delta.tokens.values() if self._follows(t, delta)), None):
            lease, changes = leases.grant(vars(token))
            vars(token).update(changes)
            beside = [t for t in delta.tokens.values() if t.live and t.cluster == token.cluster]
            self._next = (
                delta,
                Job(self._job.using, lease, token, sorted(beside, key=lambda t: t.id)),
            )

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
