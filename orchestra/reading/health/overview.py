"""The figures on the admin's overview, for one request's tenant."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db.models import Count, Exists, Max, Min, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce, Left
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import pgettext_lazy

from orchestra import tenancy
from orchestra.core.kernel.vocabulary import LIVE_INSTANCE
from orchestra.definition.catalogue import WorkflowLabels, catalogue
from orchestra.models import Incident, Instance, Message, Pause, Resource, Sweep, WorkflowVersion
from orchestra.models.batch import Batch
from orchestra.models.lane import Lane
from orchestra.models.notice import PendingNotice
from orchestra.models.presentation import shown_node
from orchestra.reading.health import backlogs, figures, pauses, workers
from orchestra.reading.health.backlogs import Backlog
from orchestra.store import leases
from orchestra.store.database import alias
from orchestra.store.pauses import held_by

MAX_COUNT = 10_000
OVERDUE = timedelta(minutes=1)

_SWEEP_LABELS = {
    "timeouts": pgettext_lazy("sweep", "Timeouts"),
    "deadlines": pgettext_lazy("sweep", "Deadlines"),
    "leases": pgettext_lazy("sweep", "Leases"),
    "changes": pgettext_lazy("sweep", "Changes"),
    "stalled": pgettext_lazy("sweep", "Stalled"),
    "terminal_tokens": pgettext_lazy("sweep", "Terminal tokens"),
    "resources": pgettext_lazy("sweep", "Resources"),
    "lanes": pgettext_lazy("sweep", "Lanes"),
    "messages": pgettext_lazy("sweep", "Messages"),
    "schedules": pgettext_lazy("sweep", "Schedules"),
    "batches": pgettext_lazy("sweep", "Batches"),
    "seals": pgettext_lazy("sweep", "Seals"),
    "retention": pgettext_lazy("sweep", "Retention"),
    "notices": pgettext_lazy("sweep", "Notices"),
}


@dataclass(frozen=True)
class Counted:
    """A count that stops just past `MAX_COUNT`, and is then shown as "10000+"."""

    count: int

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        return f"{MAX_COUNT}+" if self.count > MAX_COUNT else str(self.count)


def batches_of(request: HttpRequest) -> QuerySet[Batch]:
    """Return the tenant's bulk actions, or for a user who may not view instances, their own."""
    batches = tenancy.confine(Batch.objects.using(alias()).defer("arguments"), request)
    if request.user.has_perm("orchestra.view_instance"):
        return batches
    return batches.filter(created_by=request.user.pk)


def lanes_of(request: HttpRequest) -> QuerySet[Any]:
    """Return the lanes that the tenant uses, annotated with `running` and `queued` counts."""
    members = tenancy.confine(Instance.objects.filter(lane=OuterRef("pk")), request).order_by()

    def count(*statuses: str) -> Coalesce:
        counted = members.filter(status__in=statuses).values("lane").annotate(n=Count("pk"))
        return Coalesce(Subquery(counted.values("n")), 0)

    lanes: QuerySet[Any] = Lane.objects.using(alias()).all()
    if tenancy.tenant_of(request) != tenancy.ALL:
        lanes = lanes.filter(Exists(members))
    counted: QuerySet[Any] = lanes.annotate(
        # The first of `LIVE_INSTANCE` is "queued".
        running=count(*LIVE_INSTANCE[1:]),
        queued=count("queued"),
    )
    return counted


def labels_for(request: HttpRequest) -> WorkflowLabels:
    """Return the labels of workflows as the request's tenant knows them."""
    tenant = tenancy.tenant_of(request)
    return WorkflowLabels(None if tenant == tenancy.ALL else tenant or "")


def versions_of(request: HttpRequest) -> QuerySet[WorkflowVersion]:
    """Return the stored versions. A tenant sees only those that its own instances are on."""
    versions = WorkflowVersion.objects.using(alias())
    if tenancy.tenant_of(request) == tenancy.ALL:
        return versions
    instances = tenancy.confine(Instance.objects.filter(version=OuterRef("pk")), request)
    return versions.filter(Exists(instances))


class Overview:
    """Each figure is a method, so that a template asks only for those that its user may see."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request

    @cached_property
    def labels(self) -> WorkflowLabels:
        return labels_for(self._request)

    def _visible(self, rows: QuerySet[Any]) -> Any:
        """Keep the rows of the request's tenant."""
        return tenancy.confine(rows.using(alias()), self._request)

    def unattended(self) -> bool:
        """Say whether no worker seems to run: work is overdue, and so is the timeouts sweep."""
        late = leases.due_here(alias()).filter(due_at__lte=timezone.now() - OVERDUE)
        deadlines = Instance.objects.filter(check_at__lte=timezone.now() - OVERDUE)
        due = (late, figures.overdue_timers(alias(), OVERDUE), deadlines)
        swept = figures.sweep_ages(alias())["timeouts"]
        is_unswept = swept is None or swept > OVERDUE
        return is_unswept and any(self._visible(rows).exists() for rows in due)

    def queues_without_a_worker(self) -> list[Backlog]:
        return workers.unattended(self._visible(leases.due_here(alias())))

    def workflows(self) -> dict[str, Any]:
        """Return the table of instance counts by workflow and status.

        Of each status, only the newest `MAX_COUNT` instances are counted. Each cell is a tuple of
        the status, the count, and whether that cap was reached.
        """
        names = versions_of(self._request).values_list("name", flat=True).distinct()
        counts: dict[str, dict[str, int]] = {name: {} for name in sorted(names)}
        statuses = []
        capped = set()
        for status in Instance.Status:
            rows = self._visible(Instance.objects.filter(status=status)).order_by("-pk")
            # The slice has one id if there are over `MAX_COUNT` instances, and otherwise none.
            for cutoff in rows.values_list("pk", flat=True)[MAX_COUNT : MAX_COUNT + 1]:
                rows = rows.filter(pk__gt=cutoff)
                capped.add(status)
            for name, count in rows.order_by().values_list("workflow").annotate(Count("pk")):
                counts.setdefault(name, {})[status] = count
            if any(status in by_status for by_status in counts.values()):
                statuses.append(status)
        table = {
            name: [(s, by_status.get(s, 0), s in capped) for s in statuses]
            for name, by_status in counts.items()
        }
        return {"statuses": [status.label for status in statuses], "rows": table.items()}

    def defined(self) -> list[str]:
        """List the names of the workflows in code. A tenant sees only those that it has used."""
        if self.sees_all_tenants():
            return catalogue.names_in_code()
        used = versions_of(self._request).values_list("name", flat=True)
        return sorted(set(catalogue.names_in_code()) & set(used))

    def causes(self) -> list[dict[str, Any]]:
        """Return the 20 largest groups of open incidents, by cause, workflow and node."""
        groups = self._visible(Incident.objects.open()).values(
            "fingerprint", "instance__workflow", "node"
        )
        totals = {
            "count": Count("pk"),
            "since": Min("created_at"),
            # Any one message and version of the group will do. `Max` merely picks one.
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
        return backlogs.of(self._visible(leases.due(alias())))

    def sees_all_tenants(self) -> bool:
        return tenancy.tenant_of(self._request) == tenancy.ALL

    def pauses(self) -> list[tuple[Pause, Counted]]:
        """Pair each pause with its count of the tenant's jobs.

        A tenant sees only the pauses that hold one of its jobs, or are of a workflow that it uses.
        """
        found = [(p, self._count(held_by(alias(), p))) for p in pauses.in_force(alias())]
        if not found or self.sees_all_tenants():
            return found
        used = set(versions_of(self._request).values_list("name", flat=True))
        return [(pause, jobs) for pause, jobs in found if jobs or pause.workflow in used]

    def lanes(self) -> list[Any]:
        """List the ten lanes with the most queued instances, and then the most running."""
        return list(lanes_of(self._request).order_by("-queued", "-running", "name")[:10])

    def sweeps(self) -> list[tuple[str, Sweep, bool]]:
        """List each sweep, with its label before it and whether it is stale after it."""
        if not self.sees_all_tenants():
            return []  # Their counts and errors are about every tenant.
        stored = Sweep.objects.using(alias()).in_bulk()
        ages = figures.sweep_ages(alias())
        return [
            (str(_SWEEP_LABELS[n]), stored.get(n, Sweep(name=n)), figures.is_stale(n, ages[n]))
            for n in ages
        ]

    def failing_steps(self) -> Counted:
        return self._count(figures.failing_steps(alias()))

    def postponed_steps(self) -> Counted:
        return self._count(figures.postponed_steps(alias()))

    def open_incidents(self) -> Counted:
        return self._count(Incident.objects.open())

    def failing_notices(self) -> Counted:
        return self._count(PendingNotice.objects.failing())

    def hung_steps(self) -> Counted:
        return self._count(figures.hung_steps(alias()))

    def batches(self) -> list[Batch]:
        """List the bulk actions that are under way."""
        unfinished = batches_of(self._request).filter(finished_at=None)
        return list(unfinished.select_related("created_by").order_by("created_at")[:10])

    def _count(self, rows: QuerySet[Any]) -> Counted:
        """Count the rows of the request's tenant, stopping just past `MAX_COUNT`."""
        return Counted(self._visible(rows).values("pk")[: MAX_COUNT + 1].count())
