"""A job that has been leased, and whether its step should run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.utils import timezone

from orchestra import log
from orchestra.core.kernel import clocks
from orchestra.core.kernel.incidents import secret_sources
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.triggers.handover import Continue
from orchestra.core.kernel.triggers.jobs import Decline, JobTrigger, LeaveForNewerCode
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.engine.turn.locked import lost_a_race
from orchestra.store import loading, rows, versions
from orchestra.store.database import alias
from orchestra.store.fetching import Fetched
from orchestra.store.leases import Lease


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


def jobs_of(fetched: Fetched) -> list[Job]:
    """Load whatever else is needed to run the jobs that have been leased."""
    using = alias()
    instances = {id: rows.instance_from(columns) for id, columns in fetched.instances.items()}
    unread = {columns["instance_id"] for _, columns in fetched.jobs} - instances.keys()
    instances |= loading.load_instances(using, unread)
    tokens = [
        rows.token_from(using, instances[columns.pop("instance_id")], columns)
        for _, columns in fetched.jobs
    ]
    # A token whose cluster is its instance's id is at the top level, and in no for-each item.
    in_company = {
        token.instance
        for token in tokens
        if token.id not in fetched.sole_tokens and token.cluster == token.instance.id
    }
    # They are read after their instances, so a turn that comes between shows in its sequence.
    live = loading.load_live_tokens(using, in_company)
    jobs = []
    for token, (lease, _) in zip(tokens, fetched.jobs, strict=True):
        is_sole = token.id in fetched.sole_tokens
        cluster = [token] if is_sole else _settled_cluster(token, live.get(token.instance.id))
        jobs.append(Job(using, lease, token, cluster))
    return jobs


def _settled_cluster(token: TokenState, live: list[TokenState] | None) -> list[TokenState] | None:
    """Return the live tokens of a job's cluster, or None if another of them is a job too.

    The other job could be leased without a turn, so its copy here could go stale unnoticed. `live`
    has all the instance's live tokens, or is None if they were not read.
    """
    cluster = [other for other in live or () if other.cluster == token.cluster]
    jobs = [peer.id for peer in cluster if peer.status in (TokenStatus.READY, TokenStatus.RUNNING)]
    return cluster if jobs == [token.id] else None


@contextmanager
def logging_a_failure(job: Job) -> Iterator[None]:
    """Log and swallow an error in handling a job. The job's lease then lapses."""
    try:
        with log.hiding(*secret_sources(job.token)):
            yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        if not lost_a_race(error):  # A late result changes nothing.
            log.failure("job_failed", job.token.node, job.token.instance.id, job.token.node)


def is_void(job: Job) -> bool:
    """Say whether a job belongs to an instance that has ended, and so must not run."""
    token = job.token
    # A withdrawn job must still be declined, and an abandoned step is meant to outlive its
    # instance.
    return token.live and not token.instance.live and token.role is not Role.ABANDONED


def instead_of_a_step(job: Job) -> JobTrigger | None:
    """Return the trigger to apply in place of running a background step, or None to run it.

    The job may be withdrawn, past a deadline, meant for newer code, or a turn to continue.
    """
    is_step = job.token.waits_for is Wait.WORKER
    if is_step and (not job.token.live or _past_a_deadline(job)):
        return Decline(**job.names)
    if _is_for_newer_code(job):
        return LeaveForNewerCode(**job.names)
    return None if is_step else Continue(**job.names)


def _past_a_deadline(job: Job) -> bool:
    """Say whether the job's instance, or one of its ancestors, is past a deadline."""
    instance = job.token.instance
    now = timezone.now()
    while not clocks.overdue(instance, now) and instance.parent_id:
        instance = loading.load_instance(job.using, instance.parent_id)
    # An abandoned step is left to run when its instance is stopped, so no deadline applies.
    return clocks.overdue(instance, now) and job.token.role is not Role.ABANDONED


def _is_for_newer_code(job: Job) -> bool:
    """Say whether a job should be left for a process with newer code, during a rolling deploy."""
    instance = job.token.instance
    rolling_out = versions.is_rolling_out(job.using, instance.workflow, instance.version_id)
    return rolling_out and job.token.role is not Role.ABANDONED
