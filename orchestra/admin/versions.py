from contextlib import suppress
from typing import Any

from django.contrib import admin
from django.db.models import Count, Exists, OuterRef, Q, QuerySet, Subquery, Value
from django.http import HttpRequest
from django.urls import URLPattern
from django.utils.translation import gettext_lazy as _

from orchestra import tenancy
from orchestra.admin import definitions, file_check
from orchestra.admin.base import admin_url
from orchestra.admin.offers import Buttons, Repair
from orchestra.admin.repairs import RepairAdmin
from orchestra.core import diagram
from orchestra.core.kernel.faults import Fault
from orchestra.definition.catalogue import catalogue
from orchestra.engine.verbs.instances import queued_first
from orchestra.models import Instance, Token, WorkflowVersion
from orchestra.reading.health.overview import versions_of
from orchestra.reading.narration import changes
from orchestra.store import versions
from orchestra.store.database import alias

MAX_COUNTED = 5_000
REPAIRS = (
    Repair(
        "cancel_all",
        "workflowversion",
        _("Cancel all"),
        _(
            "These live instances of the workflow are cancelled, on any version. Their work is"
            " withdrawn, and their compensations and cleanup run."
        ),
        drastic=True,
    ),
)


class VersionAdmin(RepairAdmin):
    repairs = REPAIRS
    change_list_template = "admin/orchestra/versions.html"
    change_form_template = "admin/orchestra/version.html"
    list_display = ["title", "current", "live", "created_at"]
    ordering = ["name", "tenant", "-number"]
    fields = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        """Return the visible versions, each annotated with `live`, its count of live instances."""
        live = tenancy.confine(Instance.objects.live(), request).filter(version=OuterRef("pk"))
        counted = live.order_by().values("version").annotate(n=Count("*")).values("n")
        viewer = Value(tenancy.sole_tenant(request) or "")
        return versions_of(request).annotate(live=Subquery(counted), viewer_tenant=viewer)

    def get_urls(self) -> list[URLPattern]:
        return [
            self.own_page("defined/<path:name>/", definitions.defined, "definition"),
            self.own_page("preview/", file_check.page, "preview"),
            *super().get_urls(),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        """Show the list, and name the workflows whose deployed code has no stored version yet."""
        stored = dict(versions_of(request).values_list("pk", "name"))
        defined = filter(None, map(catalogue.in_code, sorted(set(stored.values()))))
        unused = [(one.name, one.label) for one in defined if one.version not in stored]
        return super().changelist_view(request, {**(extra_context or {}), "unused": unused})

    def buttons(self, request: HttpRequest, row: WorkflowVersion) -> Buttons:
        """Return the repairs that the user may make, or none if they would find no instance."""
        # `offers.buttons` does not fit here, since these repairs act on instances and not on `row`.
        live = self.targets(request, WorkflowVersion.objects.using(alias()).filter(pk=row.pk))
        allowed = [repair for repair in self.repairs if repair.allowed(request)]
        return [(repair, repair.url(self.admin_site, row)) for repair in allowed if live.exists()]

    @admin.display(description=_("version"))
    def title(self, version: WorkflowVersion) -> str:
        definition = catalogue.for_version(version.name, version.pk)
        label = definition.label if definition else version.name
        workflow = f"{label} ({version.tenant})" if version.tenant else label
        parts = {"workflow": workflow, "number": version.number}
        return _("%(workflow)s, version %(number)d") % parts

    def targets(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Return the live instances of these versions' workflows, on any version."""
        of_the_workflows = Q(pk__in=[])
        # Another tenant's design of the same name is another workflow.
        for name, tenant in set(rows.values_list("name", "tenant")):
            stored = WorkflowVersion.objects.filter(name=name, tenant=tenant)
            of_the_workflows |= Q(workflow=name, version__in=stored.values("pk"))
        instances = Instance.objects.using(alias()).filter(of_the_workflows)
        return queued_first(tenancy.confine(instances, request))

    def page(self, request: HttpRequest, row: WorkflowVersion) -> dict[str, Any]:
        """Return the diagram, and the differences from another version and from the current one."""
        alike = versions_of(request).filter(name=row.name, tenant=row.tenant)
        others = list(alike.exclude(pk=row.pk).order_by("-number"))
        wanted = [other for other in others if str(other.number) == request.GET.get("against")]
        older = [other for other in others if other.number < row.number]
        against = next(iter(wanted or older), None)
        page: dict[str, Any] = {"title": self.title(row), "others": others, "against": against}
        if against:
            page["differences"] = changes.between(changes.stored(against), changes.stored(row))
        if not self.current(row) and (definition := catalogue.current(row.name, _user_of(row))):
            page["comes_from_a_design"] = definition.release is not None
            page["coming"] = changes.between(changes.stored(row), changes.in_the_code(definition))
        # A version that a newer release stored cannot be read. The page then has no diagram.
        with suppress(Fault):
            graph = versions.load(alias(), row.pk)
            page["diagram"] = definitions.draw(graph, self._marks(request, row))
        return page

    def _marks(self, request: HttpRequest, version: WorkflowVersion) -> diagram.Marks:
        """Return the diagram's marks: how many instances are live, or stopped, at each node.

        Each count links to a list. If over `MAX_COUNTED` instances are running, the live counts
        leave out the older ones. Stopped means held by an incident.
        """
        instances = tenancy.confine(version.instances.all(), request)
        own = Exists(instances.filter(pk=OuterRef("instance")))
        tokens = Token.objects.using(alias()).live().filter(own)
        counted = tokens.values_list("node").annotate(Count("instance", distinct=True))
        stopped = dict(counted.filter(status="error"))
        running = instances.filter(status="running").order_by("-pk")
        # The slice has one id if there are over `MAX_COUNTED` instances, and otherwise none.
        for cutoff in running.values_list("pk", flat=True)[MAX_COUNTED : MAX_COUNTED + 1]:
            counted = counted.filter(instance__gt=cutoff)
        live = dict(counted.exclude(role="watcher"))

        if not request.user.has_perm("orchestra.view_instance"):
            return diagram.Marks(live=live, stopped=stopped)

        def link(**where: str) -> str:
            return admin_url(self.admin_site, "instance_changelist", version=version.pk, **where)

        return diagram.Marks(
            live=live,
            stopped=stopped,
            links={node: link(at=node) for node in live | stopped},
            links_to_stopped={node: link(stopped_at=node) for node in stopped},
        )

    @admin.display(description=_("current"), boolean=True)
    def current(self, version: WorkflowVersion) -> bool:
        """Say whether this is the version that new instances get."""
        return catalogue.current_version(version.name, _user_of(version)) == version.pk

    @admin.display(description=_("live instances"))
    def live(self, version: Any) -> int:
        return version.live or 0


def _user_of(version: Any) -> str:
    """Return the tenant for which a version is judged. Its copy may replace a shared design."""
    return str(version.tenant or version.viewer_tenant)
