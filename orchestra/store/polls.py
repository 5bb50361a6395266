"""Which queues and topics workers ask for.

A job that a limit holds back looks just like one that no worker asks for. These rows let the doctor
tell the two apart.
"""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.db import IntegrityError
from django.utils import timezone

from orchestra.models.fields import digest
from orchestra.models.queue_poll import QueuePoll
from orchestra.store.database import owns_transaction, transact, write_alone
from orchestra.store.transitions import StatusTransitions

RECORD_INTERVAL = timedelta(minutes=1)  # How often a process writes the row of one queue or topic.

_recorded_at: dict[tuple[str, str], datetime] = {}


def record(using: str, queue: str | None, topic: str | None) -> None:
    """Note that a worker has asked for a topic, for a queue, or with neither for all queues."""
    # Workers fetch many times a second, and the doctor needs only a rough time.
    stamp(using, _id(queue, topic), at_most_every=RECORD_INTERVAL)


def stamp(using: str, id: str, *, at_most_every: timedelta = timedelta()) -> None:
    """Write the present time in a row, unless this process has done so within `at_most_every`."""
    now = timezone.now()
    if (last := _recorded_at.get((using, id))) and last <= now < last + at_most_every:
        return
    writer = StatusTransitions(using)
    if not write_alone(using, lambda: writer.note(QueuePoll, id, {"polled_at": now})):
        with suppress(IntegrityError):  # Another worker has just made the row.
            transact(using, lambda: writer.insert(QueuePoll, [{"id": id, "polled_at": now}]))
    if owns_transaction(using):  # Or else a test may roll the row back.
        _recorded_at[using, id] = now


def was_polled(using: str, queue: str, topic: str | None, since: datetime) -> bool:
    """Say whether a worker has asked for this topic since a time, or with no topic, this queue."""
    ids = [_id(None, topic)] if topic else [_id(queue, None), _id(None, None)]
    return QueuePoll.objects.using(using).filter(pk__in=ids, polled_at__gt=since).exists()


def forget(**signal: Any) -> None:
    """Clear the cache of recorded polls, since a flush or a migration may have removed the rows."""
    _recorded_at.clear()


def _id(queue: str | None, topic: str | None) -> str:
    return digest("topic", topic) if topic else digest("queue", queue or "")
