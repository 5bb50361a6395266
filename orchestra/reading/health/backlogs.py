"""How many jobs are due, and since when: on each queue, on each topic and behind each limit."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from django.db.models import Count, Min, Q, QuerySet
from django.db.models.functions import Left
from django.utils import timezone

from orchestra.core.kernel import lines
from orchestra.core.kernel.notes import TokenNotes
from orchestra.models import Token
from orchestra.store import leases, limits, polls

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
    """A job that has a limit counts under that, as well as under its queue or topic."""
    found: dict[tuple[Kind, str], Backlog] = {}
    groups = due.order_by().values_list("queue", Left("line", lines.LIMIT))
    for queue, beginning, count, since in groups.annotate(Count("pk"), Min("due_at")):
        notes = TokenNotes({})
        if beginning and (lines.is_external(beginning) or lines.is_limited(beginning)):
            notes = _notes_of_one(due.filter(line__range=(beginning, beginning + lines.END)))
        for kind, name in _names(queue, notes):
            backlog = found.setdefault((kind, name), Backlog(kind, name, since))
            backlog.count += count
            backlog.since = min(backlog.since, since)
    return sorted(found.values(), key=lambda backlog: (backlog.kind == "limit", backlog.name))


def neglected(using: str, longer_than: timedelta) -> list[Backlog]:
    """Find where a job has long been due, though no limit holds it back from a worker."""
    long_ago = timezone.now() - longer_than
    late = leases.due(using).filter(due_at__lte=long_ago)
    found: dict[tuple[Kind, str], Backlog] = {}
    for queue, line, since in late.order_by().values_list("queue", "line").annotate(Min("due_at")):
        notes = TokenNotes({})
        if line and (lines.is_external(line) or lines.is_limited(line)):
            notes = _notes_of_one(late.filter(line=line))
        if limit := notes.limit:
            use = limits.read(using, limit)
            is_in_use = not use.has_a_place(limit) or use.expires_at > long_ago
            # If no worker asked for this job when the limit last let one go, another queue took
            # the place, and will go on doing so.
            last_claim = min(use.expires_at - limit["per"], timezone.now())
            if is_in_use and _is_served(using, queue, notes.topic, last_claim - longer_than):
                continue
        kind, name = _names(queue, notes)[0]
        backlog = found.setdefault((kind, name), Backlog(kind, name, since))
        backlog.since = min(backlog.since, since)
    return list(found.values())


def _is_served(using: str, queue: str, topic: str | None, since: datetime) -> bool:
    """A worker whose slots are all taken asks for nothing, so its running jobs count too."""
    if polls.was_polled(using, queue, topic, since):
        return True
    running = Token.objects.using(using).filter(
        status=Token.Status.RUNNING, paused__in=[False, True]
    )
    if topic:
        beginning = lines.topic_part(topic)
        return running.filter(line__range=(beginning, beginning + lines.END)).exists()
    return running.filter(Q(line=None) | Q(line__lt=lines.EXTERNAL), queue=queue).exists()


def _notes_of_one(jobs: QuerySet[Token]) -> TokenNotes:
    return TokenNotes(next(iter(jobs.values_list("memo", flat=True)[:1]), {}))


def _names(queue: str, notes: TokenNotes) -> list[tuple[Kind, str]]:
    where: tuple[Kind, str] = ("topic", notes.topic) if notes.topic else ("queue", queue)
    return [where, ("limit", notes.limit["name"])] if notes.limit else [where]
