"""One job, from its fetch to its report."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils import timezone

from orchestra import log
from orchestra.core.kernel import clocks
from orchestra.core.kernel.incidents import secret_sources
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.triggers.handover import Continue
from orchestra.core.kernel.triggers.jobs import Decline, LeaveForNewerCode
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.engine.turn.locked import lost_a_race
from orchestra.store import fetching, loading, rows, versions
from orchestra.store.database import alias
from orchestra.store.fetching import Fetched, FetchOptions
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.reporting import Job, Reporter, Serves
from orchestra.workers.steps import Attempt


def fetch_one(queue: str | None = None) -> Job | None:
    """Lease and load the next due job of a queue, or of any queue. Return None if there is none."""
    return next(iter(jobs_of(fetching.fetch_jobs(alias(), FetchOptions(queue)))), None)


def jobs_of(fetched: Fetched) -> list[Job]:
    """Load what is needed to run the jobs that have been leased."""
    using = alias()
    leased = fetched.jobs
    ids = [columns.pop("instance_id") for _, columns in leased]
    # A token whose cluster is its instance's id is at the top level, and in no for-each item.
    if len(leased) == 1 and leased[0][1]["cluster"] == ids[0]:
        [(lease, columns)] = leased
        instance, lone = loading.load_instance_with_lone_token(using, ids[0])
        return [
            Job(using, lease, rows.token_from(using, instance, columns), [lone] if lone else None)
        ]
    instances = loading.load_instances(using, set(ids))
    tokens = [
        rows.token_from(using, instances[id], columns)
        for id, (_, columns) in zip(ids, leased, strict=True)
    ]
    at_the_top = {token.instance for token in tokens if token.cluster == token.instance.id}
    # They are read after their instances, so a turn that comes between shows in its sequence.
    live = loading.load_live_tokens(using, at_the_top)
    return [
        Job(using, lease, token, _settled_cluster(token, live.get(token.instance.id)))
        for token, (lease, _) in zip(tokens, leased, strict=True)
    ]


def _settled_cluster(token: TokenState, live: list[TokenState] | None) -> list[TokenState] | None:
    """Return the live tokens of a job's cluster, or None if another of them is a job too.

    The other job could be leased without a turn, so its copy here could go stale unnoticed. `live`
    has all the instance's live tokens, or is None if they were not read.
    """
    cluster = [other for other in live or () if other.cluster == token.cluster]
    jobs = [peer.id for peer in cluster if peer.status in (TokenStatus.READY, TokenStatus.RUNNING)]
    return cluster if jobs == [token.id] else None


def perform(job: Job, heartbeat: Heartbeat, serves: Serves = lambda queue: False) -> Job | None:
    """Run a job and commit its report in this thread. Return any job that the commit leased."""
    if is_void(job):
        return None
    with logging_a_failure(job), heartbeat.keeping(job.lease):
        trigger = instead_of_a_step(job) or Attempt(job, heartbeat).run()
        heartbeat.write_start_times()
        return Reporter(job, heartbeat, serves).report(trigger)
    return None  # The block has logged and swallowed an error.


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


def instead_of_a_step(job: Job) -> Trigger | None:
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
