from contextlib import suppress
from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import Count, Exists, OuterRef, QuerySet, Subquery
from django.http import HttpRequest
from django.urls import URLPattern, path, reverse
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from orchestra import diagram, engine, tenancy
from orchestra.admin import definitions
from orchestra.admin.repairs import Repair, RepairAdmin
from orchestra.definition.registry import registry
from orchestra.engine.verbs.instances import queued_first
from orchestra.graph import difference
from orchestra.health.overview import versions_of
from orchestra.kernel.host import Fault
from orchestra.models import Instance, Token, WorkflowVersion
from orchestra.store import versions
from orchestra.store.database import alias

COUNTED = 5_000


@admin.register(WorkflowVersion)
class VersionAdmin(RepairAdmin):
    repairs = (
        Repair(
            "cancel_all",
            _("Cancel all"),
            _("Every live instance of the workflow is cancelled, on any version."),
            engine.cancel,
            lambda version: True,
            drastic=True,
        ),
    )
    change_form_template = "admin/orchestra/version.html"
    list_display = ["__str__", "current", "live", "created_at"]
    ordering = ["name", "-number"]
    fields = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        live = tenancy.confine(Instance.objects.live(), request).filter(version=OuterRef("pk"))
        counted = live.order_by().values("version").annotate(n=Count("*")).values("n")
        return versions_of(request).annotate(live=Subquery(counted))

    def get_urls(self) -> list[URLPattern]:
        defined, preview = (
            self.admin_site.admin_view(partial(view, self))
            for view in (definitions.defined, definitions.preview)
        )
        return [
            path("defined/<path:name>/", defined, name="orchestra_definition"),
            path("preview/", preview, name="orchestra_preview"),
            *super().get_urls(),
        ]

    def targets(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        names = list(rows.values_list("name", flat=True))
        return queued_first(
            tenancy.confine(Instance.objects.using(alias()).filter(workflow__in=names), request)
        )

    def page(self, request: HttpRequest, row: WorkflowVersion) -> dict[str, Any]:
        others = list(
            versions_of(request).filter(name=row.name).exclude(pk=row.pk).order_by("-number")
        )
        wanted = [other for other in others if str(other.number) == request.GET.get("against")]
        against = next(
            iter(wanted or [other for other in others if other.number < row.number]), None
        )
        page: dict[str, Any] = {"others": others, "against": against}
        if against:
            page["differences"] = list(difference.between(against.document, row.document))
        with suppress(Fault):
            page["diagram"] = definitions.draw(
                versions.load(alias(), row.pk), self._marks(request, row)
            )
        return page

    def _marks(self, request: HttpRequest, version: WorkflowVersion) -> diagram.Marks:
        own = tenancy.confine(version.instances.all(), request).filter(pk=OuterRef("instance"))
        tokens = Token.objects.using(alias()).live().filter(Exists(own)).exclude(role="watcher")
        counted = tokens.values_list("node").annotate(Count("instance", distinct=True))
        stopped = dict(counted.filter(status="error"))
        running = tenancy.confine(version.instances.filter(status="running"), request)
        for edge in running.order_by("-pk").values_list("pk", flat=True)[COUNTED : COUNTED + 1]:
            counted = counted.filter(instance__gt=edge)
        counts = stopped | dict(counted)
        instances = reverse("admin:orchestra_instance_changelist", current_app=self.admin_site.name)
        return diagram.Marks(
            live=counts,
            stopped=stopped,
            links={
                node: f"{instances}?{urlencode({'version': version.pk, 'at': node})}"
                for node in counts
            },
        )

    @admin.display(description=_("current"), boolean=True)
    def current(self, version: WorkflowVersion) -> bool:
        definition = registry.get(version.name)
        return definition is not None and definition.version == version.pk

    @admin.display(description=_("live instances"))
    def live(self, version: Any) -> int:
        return version.live or 0
