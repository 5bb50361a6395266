"""The figures on the admin's overview, for one request's tenant."""

from datetime import timedelta
from typing import Any

from django.db.models import Count, Exists, Max, Min, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce, Left
from django.http import HttpRequest
from django.utils import timezone

from orchestra import beat, tenancy
from orchestra.definition.registry import registry
from orchestra.health import figures
from orchestra.kernel.vocabulary import LIVE_INSTANCE
from orchestra.models import Incident, Instance, Message, Resource, Sweep, Task, WorkflowVersion
from orchestra.models.lane import Lane
from orchestra.store import leases
from orchestra.store.database import alias

CAP = 10_000
OVERDUE = timedelta(minutes=1)


def lanes_of(request: HttpRequest) -> QuerySet[Any]:
    members = tenancy.confine(Instance.objects.filter(lane=OuterRef("pk")), request).order_by()

    def count(*statuses: str) -> Coalesce:
        counted = members.filter(status__in=statuses).values("lane").annotate(n=Count("pk"))
        return Coalesce(Subquery(counted.values("n")), 0)

    lanes: QuerySet[Any] = Lane.objects.using(alias()).all()
    if tenancy.tenant_of(request) != tenancy.ALL:
        lanes = lanes.filter(Exists(members))
    counted: QuerySet[Any] = lanes.annotate(
        running=count(*LIVE_INSTANCE[1:]), queued=count("queued")
    )
    return counted


def versions_of(request: HttpRequest) -> QuerySet[WorkflowVersion]:
    versions = WorkflowVersion.objects.using(alias())
    if tenancy.tenant_of(request) == tenancy.ALL:
        return versions
    return versions.filter(
        Exists(tenancy.confine(Instance.objects.filter(version=OuterRef("pk")), request))
    )


class Overview:
    """Each figure is a method, so that a template asks only for those that its user may see."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request

    def _rows(self, rows: QuerySet[Any]) -> Any:
        return tenancy.confine(rows.using(alias()), self._request)

    def unattended(self) -> bool:
        """Say whether work has been due for a while, which it is not if anything is running."""
        late = leases.due(alias(), None).filter(due_at__lte=timezone.now() - OVERDUE)
        deadlines = Instance.objects.filter(check_at__lte=timezone.now() - OVERDUE)
        due = (late, figures.overdue_timers(alias(), OVERDUE), deadlines)
        swept = figures.sweep_ages(alias())["timeouts"]
        return (swept is None or swept > OVERDUE) and any(self._rows(rows).exists() for rows in due)

    def workflows(self) -> dict[str, Any]:
        """Count by workflow and status. Of each status, only the newest are counted."""
        names = dict(versions_of(self._request).values_list("hash", "name"))
        counts: dict[str, dict[str, int]] = {name: {} for name in sorted(set(names.values()))}
        statuses = []
        capped = set()
        for status in Instance.Status:
            rows = self._rows(Instance.objects.filter(status=status)).order_by("-pk")
            for edge in rows.values_list("pk", flat=True)[CAP : CAP + 1]:
                rows = rows.filter(pk__gt=edge)
                capped.add(status)
            for name, count in rows.order_by().values_list("workflow").annotate(Count("pk")):
                counts.setdefault(name, {})[status] = count
            if any(status in found for found in counts.values()):
                statuses.append(status)
        table = {
            name: [(s, found.get(s, 0), s in capped) for s in statuses]
            for name, found in counts.items()
        }
        return {"statuses": [status.label for status in statuses], "rows": table.items()}

    def defined(self) -> list[str]:
        return sorted(registry) if tenancy.tenant_of(self._request) == tenancy.ALL else []

    def causes(self) -> list[dict[str, Any]]:
        groups = self._rows(Incident.objects.open()).values(
            "fingerprint", "instance__workflow", "node"
        )
        totals = {
            "count": Count("pk"),
            "since": Min("created_at"),
            "sample": Max(Left("message", 200)),
        }
        return list(groups.annotate(**totals).order_by("-count")[:20])

    def overdue_timers(self) -> int:
        return self._count(figures.overdue_timers(alias(), OVERDUE))

    def overdue_tasks(self) -> int:
        return self._count(Task.objects.open().filter(due_at__lte=timezone.now()))

    def unreleased(self) -> int:
        return self._count(Resource.objects.unreleased())

    def kept_messages(self) -> int:
        return self._count(Message.objects.filter(status=Message.Status.KEPT))

    def expired_messages(self) -> int:
        return self._count(Message.objects.filter(status=Message.Status.EXPIRED))

    def lanes(self) -> list[Any]:
        return list(lanes_of(self._request).order_by("-queued", "-running", "name")[:10])

    def sweeps(self) -> list[tuple[Sweep, bool]]:
        if tenancy.tenant_of(self._request) != tenancy.ALL:
            return []  # Their counts and errors are about every tenant.
        stored = Sweep.objects.using(alias()).in_bulk()
        ages = figures.sweep_ages(alias())
        return [(stored.get(n, Sweep(name=n)), figures.is_stale(n, ages[n])) for n in beat.PERIODS]

    def _count(self, rows: QuerySet[Any]) -> int:
        return int(self._rows(rows).values("pk")[:CAP].count())
