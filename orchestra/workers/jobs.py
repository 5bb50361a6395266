"""Whether a leased job's step should run, and what to do instead."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.utils import timezone

from orchestra import log
from orchestra.core.kernel import clocks
from orchestra.core.kernel.incidents import secret_sources
from orchestra.core.kernel.triggers.jobs import Decline, JobTrigger, LeaveForNewerCode
from orchestra.core.kernel.triggers.leftovers import Continue
from orchestra.core.kernel.vocabulary import Role, Wait
from orchestra.engine.turn.locked import lost_a_race
from orchestra.store import loading, versions
from orchestra.store.jobs import Job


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
    rolling_out = versions.is_rolling_out(
        job.using, job.token.instance.workflow, job.token.version_id
    )
    return rolling_out and job.token.role is not Role.ABANDONED
