"""Celery tasks. Each is a hint to look at the database, so losing or repeating one is harmless."""

import threading

from celery import shared_task
from django.db.models import Count

from orchestra import wake
from orchestra.store import leases
from orchestra.store.database import alias
from orchestra.sweeps import SWEEPS, runner
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.slots import Slot

SECONDS_A_TASK = 10

_local = threading.local()


@shared_task(name="orchestra.tasks.work", ignore_result=True)  # type: ignore[untyped-decorator]
def work(queue: str | None = None) -> None:
    """Run a queue's due steps. With none named, wake all queues and run the default one."""
    if getattr(_local, "working", False):  # An eager hint. The loop below will find its job.
        return
    if queue is None:
        due = leases.due(alias(), None).values_list("queue").annotate(Count("id"))
        wake.celery_workers(dict(due))
    _local.working = True
    try:
        with Heartbeat() as heartbeat:
            slot = Slot([queue or "default"], heartbeat, threading.Event())
            more = slot.work(seconds=SECONDS_A_TASK)
    finally:
        _local.working = False
    if more:
        wake.celery_workers({queue or "default": 1})


@shared_task(name="orchestra.tasks.sweep", ignore_result=True)  # type: ignore[untyped-decorator]
def sweep(name: str) -> None:
    runner.run_unless_running(SWEEPS[name])
