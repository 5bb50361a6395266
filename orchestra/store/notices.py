"""The rows of undelivered notices: copying them for each notifier, and leasing the copies."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from uuid import UUID, uuid5

from django.db.models import QuerySet
from django.utils import timezone

from orchestra import conf
from orchestra.models import Task
from orchestra.models.fields import digest, new_id
from orchestra.models.notice import NoticeKind, PendingNotice
from orchestra.models.queue_poll import QueuePoll
from orchestra.models.worker import SILENCE
from orchestra.store import locks, news, polls
from orchestra.store.database import GuardMissed, chunks, transact, write_alone
from orchestra.store.sql.table import Columns
from orchestra.store.transitions import StatusTransitions

QUIET_PERIOD = timedelta(hours=1)  # After a notice to operators, others with its cause wait.
MAX_LEASE = timedelta(hours=1)
_WORKER_SEEN = digest("notices")
_COPIED = ("kind", "instance_id", "sequence", "data", "created_at")


def add(using: str, row: Columns) -> None:
    """Insert a notice that no turn writes, in the caller's transaction if there is one."""
    transact(using, lambda: StatusTransitions(using).insert(PendingNotice, [row]))


def notifiers() -> list[str]:
    """Name the notifiers that deliver: the site's, or if it has none, mail."""
    return conf.notifiers() or [conf.MAIL]


def new(using: str) -> QuerySet[PendingNotice]:
    """Find the notices that are due to be copied for the notifiers.

    A process that has no notifier leaves other processes the notices that they wrote for theirs.
    """
    rows = PendingNotice.objects.using(using).due().filter(notifier="")
    return rows if conf.notifiers() else rows.filter(kind__in=news.ASKED_FOR)


def copy_for_notifiers(using: str, id: UUID) -> bool:
    """Replace a new notice with a copy for each notifier. Return False if someone else has."""

    def copy() -> bool:
        locks.begin(using)
        notice = locks.locking(new(using).filter(pk=id), skip=True).first()
        if notice is None:
            return False
        counts = _to_merge(using, notice) if notice.cause else {notice.pk: notice.count}
        if counts:
            if erase(using, list(counts)) < len(counts):
                raise GuardMissed("Someone else is merging these notices.")
            copies = _copies(using, notice, sum(counts.values()))
            StatusTransitions(using).insert(PendingNotice, copies)
        return True

    try:
        return transact(using, copy)
    except GuardMissed:
        return False


def _to_merge(using: str, notice: PendingNotice) -> dict[UUID, int]:
    """Return the counts of all new notices with this one's cause, by id.

    If operators were told of the cause lately, put those notices off instead, and return none.
    """
    alike = PendingNotice.objects.using(using).filter(notifier="", cause=notice.cause)
    mark = digest("notices", notice.cause)
    lately = timezone.now() - QUIET_PERIOD
    if told := QueuePoll.objects.using(using).filter(pk=mark, polled_at__gt=lately).first():
        ids = list(alike.due().values_list("pk", flat=True))
        later = {"due_at": told.polled_at + QUIET_PERIOD}
        StatusTransitions(using).move(PendingNotice, ids, (), later)
        return {}
    polls.stamp(using, mark)
    return dict(alike.values_list("pk", "count"))


def _copies(using: str, notice: PendingNotice, count: int) -> list[Columns]:
    """Return a row for each notifier. A reminder that names no task is one for each open task."""
    news_ids = {notice.task_id: notice.news_id}
    if notice.kind == NoticeKind.TASK_REMINDER and notice.task_id is None:
        tasks = Task.objects.using(using).open().filter(instance=notice.instance_id).order_by("pk")
        news_ids = {id: uuid5(notice.news_id, str(id)) for id in tasks.values_list("pk", flat=True)}
    shared = {name: getattr(notice, name) for name in _COPIED}
    shared |= {"count": count, "due_at": notice.due_at}
    return [
        {**shared, "id": new_id(), "news_id": news_id, "task_id": task_id, "notifier": notifier}
        for task_id, news_id in news_ids.items()
        for notifier in notifiers()
    ]


def lease(using: str, notice: PendingNotice) -> bool:
    """Begin an attempt at a notice, unless another has begun since the row was read."""
    return save(using, notice, fence=notice.fence + 1, attempts=notice.attempts + 1)


def save(using: str, notice: PendingNotice, wait: timedelta | None = None, **changes: Any) -> bool:
    """Change a notice's row and its object. Return False if the lease has passed to another.

    With a `wait`, the attempt is over and the next is due after so long. Otherwise the lease is
    renewed. It doubles with each attempt, so that a notifier that is merely slow gets to finish.
    """
    if wait is None:
        usual = conf.duration("LEASE")
        doublings = min(changes.get("attempts", notice.attempts) - 1, 20)
        wait = max(usual, min(usual * 2**doublings, MAX_LEASE))
    changes["due_at"] = timezone.now() + wait
    # The due time is guarded too, as a row that was read during an attempt may have moved on.
    guard = {"fence": notice.fence, "due_at": notice.due_at}
    move = StatusTransitions(using).move
    if not write_alone(using, lambda: move(PendingNotice, [notice.pk], (), changes, **guard)):
        return False
    vars(notice).update(changes)
    return True


def erase(using: str, ids: Sequence[UUID]) -> int:
    """Delete notices, and count those that were still there."""
    writer = StatusTransitions(using)
    parts = [PendingNotice.objects.filter(pk__in=chunk) for chunk in chunks(sorted(ids))]
    return transact(using, lambda: sum(map(writer.erase, parts)))


def note_worker(using: str) -> None:
    """Record that a process which stays, a worker or Celery, is delivering notices."""
    polls.stamp(using, _WORKER_SEEN, at_most_every=SILENCE / 3)


def was_worker_seen(using: str) -> bool:
    lately = timezone.now() - SILENCE
    return QueuePoll.objects.using(using).filter(pk=_WORKER_SEEN, polled_at__gt=lately).exists()
