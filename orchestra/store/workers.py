"""The row of each worker process, and when each queue was last attended.

A row goes with its process. So the time at which a queue was last attended is kept apart, in the
table of polls, and outlasts the worker. It is kept for two kinds of worker. A resident one is meant
to run all the time. A visiting one, which is a drain or a Celery task, is meant to come and go.
"""

import os
import socket
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from importlib import metadata
from typing import Literal

from django.db import DatabaseError
from django.utils import timezone

from orchestra.core.values import storable_text
from orchestra.models import Worker
from orchestra.models.fields import digest, new_id
from orchestra.models.queue_poll import QueuePoll
from orchestra.store import polls
from orchestra.store.database import transact, write_alone
from orchestra.store.leases import Lease
from orchestra.store.transitions import StatusTransitions

Kind = Literal["resident", "visiting"]

KEPT_FOR = timedelta(minutes=10)  # How long the admin still lists a worker that has gone silent.
VISIT_INTERVAL = timedelta(seconds=10)  # How often a process records its visits to one queue.


class Registration:
    """This process's row. The heartbeat's thread writes it, and removes it at the end."""

    def __init__(self, queues: Sequence[str], slots: int, *, drain: bool) -> None:
        self.id = new_id()
        self._kind: Kind = "visiting" if drain else "resident"
        self._queues = list(dict.fromkeys(queues))
        self._description = {
            "host": storable_text(socket.gethostname(), 255),
            "pid": os.getpid(),
            "queues": self._queues,
            "slots": slots,
            "release": _release(),
            "started_at": timezone.now(),
        }

    def write(self, using: str, held: Collection[Lease]) -> None:
        """Record that the worker is alive, and which leases it holds."""
        # A step with a timeout has a second lease in reserve, which is no job of its own.
        reserves = {lease.overrun for lease in held if lease.deadline}
        jobs = {str(lease.token_id): lease.fence for lease in held if lease not in reserves}
        changes = {"jobs": jobs, "last_seen_at": timezone.now()}
        writer = StatusTransitions(using)
        # The row is missing at first, and again if a sweep removed it while the process was frozen.
        if not write_alone(using, lambda: writer.note(Worker, self.id, changes)):
            row = {"id": self.id, **self._description, **changes}
            write_alone(using, lambda: writer.insert(Worker, [row]))
        self._attend(using)

    def remove(self, using: str) -> None:
        row = Worker.objects.filter(pk=self.id)
        write_alone(using, lambda: StatusTransitions(using).erase(row))
        self._attend(using)

    def _attend(self, using: str) -> None:
        for id in _ids_written(self._kind, self._queues):
            polls.stamp(using, id)


def record_visit(using: str, queue: str) -> None:
    """Note that a Celery task, which has no row, is attending a queue."""
    with suppress(DatabaseError):  # The task's jobs matter more.
        for id in _ids_written("visiting", [queue]):
            polls.stamp(using, id, at_most_every=VISIT_INTERVAL)


def last_attended(using: str, kind: Kind, queue: str | None) -> datetime | None:
    """Return when a worker of one kind last attended a queue, or with None, any queue at all."""
    ids = [digest(kind, "any")]
    if queue is not None:
        ids = [digest(kind, "all"), digest(kind, "queue", queue)]
    times = QueuePoll.objects.using(using).filter(pk__in=ids).values_list("polled_at", flat=True)
    return max(times, default=None)


def forget_silent(using: str) -> None:
    """Delete the rows of the workers that have not been seen for `KEPT_FOR`."""
    silent = Worker.objects.using(using).filter(last_seen_at__lte=timezone.now() - KEPT_FOR)
    if silent.exists():
        transact(using, lambda: StatusTransitions(using).erase(silent))


def _ids_written(kind: Kind, queues: Sequence[str]) -> list[str]:
    """List the ids under which a worker on these queues, or with none on all, leaves the time."""
    own = [digest(kind, "queue", queue) for queue in queues] or [digest(kind, "all")]
    return [*own, digest(kind, "any")]


def _release() -> str:
    """Return orchestra's version, or "" if it runs from a folder and is not installed."""
    try:
        return metadata.version("django-orchestra")[:64]
    except metadata.PackageNotFoundError:
        return ""
