"""The figures on the admin's overview, for one request's tenant."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Count, Exists, Max, Min, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce, Left
from django.http import HttpRequest
from django.utils import timezone

from orchestra import beat, tenancy
from orchestra.core.kernel.vocabulary import LIVE_INSTANCE
from orchestra.definition.catalogue import catalogue
from orchestra.models import Incident, Instance, Message, Resource, Sweep, WorkflowVersion
from orchestra.models.batch import Batch
from orchestra.models.lane import Lane
from orchestra.models.presentation import shown_node
from orchestra.reading.health import backlogs, figures
from orchestra.reading.health.backlogs import Backlog
from orchestra.store import leases
from orchestra.store.database import alias

CAP = 10_000
OVERDUE = timedelta(minutes=1)


@dataclass(frozen=True)
class Counted:
    """A count that stops just past `CAP`, and then says so."""

    count: int

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        return f"{CAP}+" if self.count > CAP else str(self.count)


def batches_of(request: HttpRequest) -> QuerySet[Batch]:
    batches = tenancy.confine(Batch.objects.using(alias()).defer("arguments"), request)
    if request.user.has_perm("orchestra.view_instance"):
        return batches
    return batches.filter(created_by=request.user.pk)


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
        late = leases.due_here(alias()).filter(due_at__lte=timezone.now() - OVERDUE)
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
        """List today's workflows. A tenant is told only of those that it has used."""
        if tenancy.tenant_of(self._request) == tenancy.ALL:
            return catalogue.names()
        return sorted(
            set(catalogue.names()) & set(versions_of(self._request).values_list("name", flat=True))
        )

    def causes(self) -> list[dict[str, Any]]:
        groups = self._rows(Incident.objects.open()).values(
            "fingerprint", "instance__workflow", "node"
        )
        totals = {
            "count": Count("pk"),
            "since": Min("created_at"),
            "sample": Max(Left("message", 200)),
            "version": Max("instance__version"),
        }
        causes = list(groups.annotate(**totals).order_by("-count")[:20])
        for cause in causes:
            workflow = cause["instance__workflow"]
            cause["name"] = shown_node(workflow, cause["version"], cause["node"]).name
        return causes

    def overdue_timers(self) -> Counted:
        return self._count(figures.overdue_timers(alias(), OVERDUE))

    def overdue_tasks(self) -> Counted:
        return self._count(figures.overdue_tasks(alias()))

    def unreleased(self) -> Counted:
        return self._count(Resource.objects.unreleased())

    def kept_messages(self) -> Counted:
        return self._count(Message.objects.filter(status=Message.Status.KEPT))

    def expired_messages(self) -> Counted:
        return self._count(figures.expired_messages(alias()))

    def backlogs(self) -> list[Backlog]:
        return backlogs.of(self._rows(leases.due(alias())))

    def lanes(self) -> list[Any]:
        return list(lanes_of(self._request).order_by("-queued", "-running", "name")[:10])

    def sweeps(self) -> list[tuple[Sweep, bool]]:
        if tenancy.tenant_of(self._request) != tenancy.ALL:
            return []  # Their counts and errors are about every tenant.
        stored = Sweep.objects.using(alias()).in_bulk()
        ages = figures.sweep_ages(alias())
        return [(stored.get(n, Sweep(name=n)), figures.is_stale(n, ages[n])) for n in beat.PERIODS]

    def failing_steps(self) -> Counted:
        return self._count(figures.failing_steps(alias()))

    def hung_steps(self) -> Counted:
        return self._count(figures.hung_steps(alias()))

    def batches(self) -> list[Batch]:
        """List the bulk actions that are under way."""
        unfinished = batches_of(self._request).filter(finished_at=None)
        return list(unfinished.select_related("created_by").order_by("created_at")[:10])

    def _count(self, rows: QuerySet[Any]) -> Counted:
        return Counted(self._rows(rows).values("pk")[: CAP + 1].count())
