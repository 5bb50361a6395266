"""Celery tasks. Each is a hint to look at the database, so losing or repeating one is harmless."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from django.db import connections
from django.db.models import Count
from django.utils import timezone

from orchestra import log
from orchestra.engine import wake
from orchestra.extras import required_imports
from orchestra.store import leases, workers
from orchestra.store.database import alias
from orchestra.store.jobs import Job
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.loop import Loop
from orchestra.workers.steps import Attempt
from orchestra.workers.sweeps import SWEEPS, runner

with required_imports(extra="celery"):
    from celery import shared_task
    from celery.exceptions import SoftTimeLimitExceeded
    from celery.signals import worker_init

TASK_SECONDS = 10

_local = threading.local()
_limited_workers: list[object] = []


@worker_init.connect  # type: ignore[untyped-decorator]
def _note_limits(sender: Any, **signal: Any) -> None:
    """Note a worker whose time limit is on its command line, and so not in the app's settings."""
    if sender.soft_time_limit or sender.time_limit:
        _limited_workers.append(sender)


def _has_a_time_limit() -> bool:
    """Say whether the running `work` task has a time limit, from itself, its app or its worker."""
    own = (work.soft_time_limit, work.time_limit, *(work.request.timelimit or ()))
    configured = (work.app.conf.task_soft_time_limit, work.app.conf.task_time_limit)
    return not work.request.is_eager and any((*own, *configured, *_limited_workers))


@shared_task(name="orchestra.tasks.work", ignore_result=True)  # type: ignore[untyped-decorator]
def work(queue: str | None = None) -> None:
    """Run a queue's due steps. With none named, wake all queues and run the default one."""
    if queue is None:
        due = leases.due_here(alias()).values_list("queue").annotate(Count("id"))
        wake.celery_workers(dict(due))
    if hasattr(_local, "queues"):  # An eager hint from within a task. That task's loop takes it.
        _local.queues[queue or "default"] = None
        return
    # The dict serves as an ordered set of the queues that are still to be worked on.
    _local.queues = queues = {queue or "default": None}
    try:
        while queues:
            del queues[name := next(iter(queues))]
            _work_on(name)
    finally:
        del _local.queues


def _work_on(queue: str) -> None:
    """Run a queue's jobs for a while, and send another task if more are due or soon will be."""
    workers.record_visit(alias(), queue)
    with Heartbeat() as heartbeat:
        loop = (_LimitedLoop if _has_a_time_limit() else Loop)([queue], heartbeat)
        # With a time limit, a second step would get only what the first had left of it.
        more = loop.work(0 if _has_a_time_limit() else TASK_SECONDS)
    if more:
        wake.celery_workers({queue: 1})
    elif loop.demand.again_at and loop.done and not work.request.is_eager:
        # Only a task that ran a job schedules another for a rate limit. Otherwise each task from
        # beat would start a chain of its own.
        wait = (loop.demand.again_at - timezone.now()).total_seconds()
        if wait < TASK_SECONDS:
            wake.celery_workers({queue: 1}, after=max(wait, 0))


class _LimitedLoop(Loop):
    """Runs an async step from another thread, and cancels the step at the soft time limit.

    Celery raises that limit in the task's own thread. A plain step gets the exception there, but
    an async step runs elsewhere and would go on, with no thread left to report its result.
    """

    def _begin(self, job: Job, attempt: Attempt) -> None:
        def run_step() -> None:
            try:
                self._run_step(job, attempt)
            finally:
                connections.close_all()

        if not attempt.is_async:
            super()._begin(job, attempt)
            return
        with ThreadPoolExecutor(1, "orchestra-slot") as thread:
            step = thread.submit(copy_context().run, run_step)
            try:
                step.result()
            except SoftTimeLimitExceeded:
                self._heartbeat.keep(job.lease).set()
                token = job.token
                about = f"{token.node} ran past Celery's soft time limit"
                log.failure("time_limit_passed", about, token.instance.id, token.node)
                step.result()


@shared_task(name="orchestra.tasks.sweep", ignore_result=True)  # type: ignore[untyped-decorator]
def sweep(name: str) -> None:
    runner.run_unless_running(SWEEPS[name])
