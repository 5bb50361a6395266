"""What the workers are running, and which queues have due jobs and no worker."""

from collections.abc import Sequence
from datetime import timedelta
from uuid import UUID

from django.db.models import Count, Min, Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from orchestra import conf, tenancy
from orchestra.core.kernel import partitions
from orchestra.models import Sweep, Token, Worker
from orchestra.models.worker import SILENCE
from orchestra.reading.health import backlogs, figures
from orchestra.reading.health.backlogs import Backlog
from orchestra.store import leases, pauses
from orchestra.store.database import alias, chunks
from orchestra.store.workers import last_attended


def alive(using: str) -> QuerySet[Worker]:
    return Worker.objects.using(using).filter(last_seen_at__gt=timezone.now() - SILENCE)


def running(request: HttpRequest, workers: Sequence[Worker]) -> dict[UUID, list[Token]]:
    """Return the tenant's jobs by the id of their worker, the longest-running first.

    A worker's row is some seconds old, so jobs that have since ended or moved on are left out.
    """
    holders = {(id, fence): worker.pk for worker in workers for id, fence in worker.jobs.items()}
    tokens = tenancy.confine(Token.objects.using(alias()), request)
    tokens = tokens.select_related("instance").defer("instance__variables", "locals")
    found = [
        token
        for ids in chunks({id for id, _ in holders})
        for token in tokens.filter(pk__in=ids)
        if leases.is_live(vars(token)) and (str(token.pk), token.fence) in holders
    ]
    jobs: dict[UUID, list[Token]] = {}
    for token in sorted(found, key=lambda token: token.claimed_at or timezone.now()):
        jobs.setdefault(holders[str(token.pk), token.fence], []).append(token)
    return jobs


def unattended(due: QuerySet[Token]) -> list[Backlog]:
    """Return a backlog for each queue on which some of these due jobs wait for want of a worker."""
    due = pauses.without_held(due)
    found: dict[str, Backlog] = {}
    offloaded = Q(line=partitions.OFFLOADED)
    # Every worker takes a job that was offloaded, whatever its queues.
    for jobs, suits_any in ((due.exclude(offloaded), False), (due.filter(offloaded), True)):
        groups = jobs.order_by().values_list("queue").annotate(Count("pk"), Min("due_at"))
        for queue, count, since in groups:
            if _lacks_a_worker(due.db, queue, timezone.now() - since, suits_any=suits_any):
                backlog = found.setdefault(queue, Backlog("queue", queue, since))
                backlog.count += count
                backlog.since = min(backlog.since, since)
    return sorted(found.values(), key=lambda backlog: backlog.name)


def _lacks_a_worker(using: str, queue: str, waited: timedelta, *, suits_any: bool) -> bool:
    """Say whether a job has waited, and its queue has had no worker, for longer than is normal.

    What is normal depends on the kind of worker that attended the queue last. Cron and Celery leave
    a queue alone between their visits, so they are given `LATE` and not `SILENCE`.
    """
    if waited < SILENCE:
        return False
    now = timezone.now()
    resident = last_attended(using, "resident", None if suits_any else queue)
    visit = last_attended(using, "visiting", None if suits_any else queue)
    if resident and not (visit and visit > resident):
        # Running jobs prove nothing here, since the leases of a killed worker outlive it.
        return now - resident >= SILENCE
    patience = figures.LATE if visit or _expects_visits(using) else SILENCE
    if waited < patience or (visit and now - visit < patience):
        return False
    # A Celery task may be in a long step, and a worker of the previous release records nothing.
    if backlogs.is_served(using, queue, None, now - figures.LATE):
        return False
    # Between visits, a job may also wait long for its limit, which no worker could help.
    late = backlogs.neglected(using, patience)
    return any((backlog.kind, backlog.name) == ("queue", queue) for backlog in late)


def _expects_visits(using: str) -> bool:
    """Say whether the site seems to rely on Celery or cron, for a queue that none has attended."""
    if conf.get("WAKE") == "celery":
        return True
    has_swept = Sweep.objects.using(using).filter(last_run_at__isnull=False).exists()
    return has_swept and last_attended(using, "resident", None) is None
