"""How many jobs are due, and since when: on each queue, on each topic and behind each limit.

The site's own workers take jobs by queue, and external workers by topic. A limit caps the
concurrency or the rate of a step's attempts.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from django.db.models import Count, Min, Q, QuerySet
from django.db.models.functions import Left, Substr
from django.db.models.lookups import Exact
from django.utils import timezone

from orchestra.core.kernel import partitions
from orchestra.core.kernel.notes import TokenNotes
from orchestra.models import Token
from orchestra.reading.health import figures
from orchestra.store import leases, limits, polls
from orchestra.store.partitions import jobs_under

Kind = Literal["queue", "topic", "limit"]


@dataclass
class Backlog:
    kind: Kind
    name: str
    since: datetime
    count: int = 0

    @property
    def age(self) -> timedelta:
        return timezone.now() - self.since


def of(due: QuerySet[Token]) -> list[Backlog]:
    """Group due jobs into backlogs. A job counts under its queue or topic, and also its limit."""
    backlogs: dict[tuple[Kind, str], Backlog] = {}
    # A partition's name up to `LIMIT` stands for a topic, a priority and a limit. It holds only
    # hashes, so the names to show are read from the notes of one job in the group.
    groups = due.order_by().values_list("queue", Left("line", partitions.LIMIT))
    for queue, prefix, count, since in groups.annotate(Count("pk"), Min("due_at")):
        notes = TokenNotes({})
        if prefix and (partitions.is_external(prefix) or partitions.is_limited(prefix)):
            notes = _notes_of_any(due.filter(jobs_under(prefix)))
        for kind, name in _names(queue, notes):
            backlog = backlogs.setdefault((kind, name), Backlog(kind, name, since))
            backlog.count += count
            backlog.since = min(backlog.since, since)
    return sorted(backlogs.values(), key=lambda backlog: (backlog.kind == "limit", backlog.name))


def jobs_in(using: str, kind: str, name: str) -> QuerySet[Token]:
    """List the due jobs that one backlog counts. Raise `ValueError` for an unknown kind."""
    if kind == "queue":
        return leases.due_here(using).filter(queue=name)
    if kind == "topic":
        return leases.due(using).filter(jobs_under(partitions.topic_part(name)))
    if kind == "limit":
        digits = Substr("line", partitions.PRIORITY + 1, partitions.LIMIT - partitions.PRIORITY)
        return leases.due(using).filter(Exact(digits, partitions.limit_part(name)))
    raise ValueError(kind)


def neglected(using: str, longer_than: timedelta) -> list[Backlog]:
    """Return a backlog for each queue or topic with a job that has been due for `longer_than`.

    A job that is merely waiting behind a busy limit is left out. The backlogs' `count` is not set.
    """
    long_ago = timezone.now() - longer_than
    late = leases.due(using).filter(due_at__lte=long_ago)
    backlogs: dict[tuple[Kind, str], Backlog] = {}
    for queue, line, since in late.order_by().values_list("queue", "line").annotate(Min("due_at")):
        notes = TokenNotes({})
        # `line` names the partition, and holds only hashes. A topic's or limit's name is read from
        # the notes of one of the partition's jobs.
        if line and (partitions.is_external(line) or partitions.is_limited(line)):
            notes = _notes_of_any(late.filter(line=line))
        if limit := notes.limit:
            usage = limits.read(using, limit)
            is_in_use = not usage.has_spare_concurrency(limit) or usage.expires_at > long_ago
            # A busy limit explains the wait only if a worker was polling this job's queue when the
            # limit last allowed a lease. Otherwise other queues' jobs will keep using up the limit.
            # Each lease sets `expires_at` to one `per` after the lease was taken.
            last_lease = min(usage.expires_at - limit["per"], timezone.now())
            if is_in_use and is_served(using, queue, notes.topic, last_lease - longer_than):
                continue
        kind, name = _names(queue, notes)[0]
        backlog = backlogs.setdefault((kind, name), Backlog(kind, name, since))
        backlog.since = min(backlog.since, since)
    return list(backlogs.values())


def is_served(using: str, queue: str, topic: str | None, since: datetime) -> bool:
    """Say whether a worker has polled a queue or topic since `since`, or runs a job from it.

    A worker whose slots are all taken does not poll, which is why running jobs count too.
    """
    if polls.was_polled(using, queue, topic, since):
        return True
    running = figures.running_jobs(using)
    if topic:
        return running.filter(jobs_under(partitions.topic_part(topic))).exists()
    # These are the partitions with no topic, which the site's own workers serve.
    return running.filter(Q(line=None) | Q(line__lt=partitions.EXTERNAL), queue=queue).exists()


def _notes_of_any(jobs: QuerySet[Token]) -> TokenNotes:
    """Return the notes of any one of these jobs, which share their topic and limit."""
    return TokenNotes(next(iter(jobs.values_list("memo", flat=True)[:1]), {}))


def _names(queue: str, notes: TokenNotes) -> list[tuple[Kind, str]]:
    """Return the kind and name of each backlog that a job counts under, its limit's last."""
    where: tuple[Kind, str] = ("topic", notes.topic) if notes.topic else ("queue", queue)
    return [where, ("limit", notes.limit["name"])] if notes.limit else [where]
