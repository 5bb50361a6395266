"""The list of designs, and the address of each of a design's pages."""

from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.module_loading import import_string
from django.utils.translation import gettext_lazy as _

from orchestra import tenancy
from orchestra.admin import badges
from orchestra.admin.base import ReadOnlyAdmin
from orchestra.models import Design
from orchestra.reading.commits import non_atomic
from orchestra.store.database import alias

# Each page's route, the name of its URL, and its view. A view takes the admin and the request.
PAGES = (
    ("add/", "add", "creating.new"),
    ("import/", "import", "creating.import_as_new"),
    ("<uuid:id>/change/", "change", "editor.page"),
    ("<uuid:id>/copy/", "copy", "creating.copy"),
    ("<uuid:id>/delete/", "delete", "creating.delete"),
    ("<uuid:id>/files/", "files", "creating.files_page"),
    ("<uuid:id>/export/", "export", "creating.export"),
    ("<uuid:id>/publish/", "publish", "publishing.page"),
    ("<uuid:id>/releases/", "releases", "publishing.releases"),
    ("<uuid:id>/releases/<int:number>/", "release", "publishing.release"),
    ("<uuid:id>/form/<slug:node>/", "form", "form_builder.page"),
    ("<uuid:id>/table/<slug:node>/", "table", "table_editor.page"),
    ("<uuid:id>/try/", "try", "trying.page"),
)


class DesignAdmin(ReadOnlyAdmin):
    list_display = ["title", "state", "changed_at"]
    change_list_template = "admin/orchestra/designer/list.html"
    ordering = ["name", "tenant"]
    search_fields = ["name"]
    actions = None

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        """Return the designs of the request's tenant, and the shared ones that are published."""
        designs = Design.objects.using(alias()).select_related("release")
        if (tenant := tenancy.tenant_of(request)) == tenancy.ALL:
            return designs
        if tenant is None:
            return designs.none()
        shared = Q(tenant="", release__isnull=False, retired=False)
        return designs.filter((Q(tenant=tenant) if tenant else Q(pk__in=[])) | shared)

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        for design in changelist.result_list:
            if not owns(request, design):  # The draft of a shared design is not a tenant's to see.
                design.draft_label, design.draft = design.label, design.release.blueprint
                design.changed_at = design.release.published_at
        return changelist

    def get_list_display(self, request: HttpRequest) -> Any:
        has_tenants = tenancy.site_has_tenants()
        return ["title", "owner", "state", "changed_at"] if has_tenants else self.list_display

    def get_search_results(self, request: HttpRequest, rows: Any, term: str) -> Any:
        term = term.replace("\0", "").strip()
        matches = Q(name__icontains=term) | Q(label__icontains=term) | Q(tenant=term)
        if (tenant := tenancy.sole_tenant(request)) is None:
            return rows.filter(matches | Q(draft_label__icontains=term)), False
        return rows.filter(matches | Q(tenant=tenant, draft_label__icontains=term)), False

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        return lookup in ("name", "tenant")

    def has_add_permission(self, request: HttpRequest) -> bool:
        tenant = tenancy.tenant_of(request)
        return bool(tenant) and request.user.has_perm("orchestra.add_design")

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        actions = ("view", "change", "publish")
        return any(request.user.has_perm(f"orchestra.{action}_design") for action in actions)

    def get_urls(self) -> list[URLPattern]:
        """Return the list and our own pages. None of Django's pages for a row is among them."""
        changelist = self.admin_site.admin_view(self.changelist_view)
        own = [
            path(route, self._view(view), name=f"orchestra_design_{name}")
            for route, name, view in PAGES
        ]
        return [path("", changelist, name="orchestra_design_changelist"), *own]

    def _view(self, name: str) -> Any:
        def view(request: HttpRequest, **arguments: Any) -> HttpResponse:
            page = import_string(f"orchestra.admin.designer.{name}")
            return page(self, request, **arguments)  # type: ignore[no-any-return]

        return non_atomic(self.admin_site.admin_view(view))

    @admin.display(description=_("design"), ordering="name")
    def title(self, design: Design) -> str:
        return format_html("{}<small>{}</small>", design.draft_label, design.name)

    @admin.display(description=_("tenant"), ordering="tenant")
    def owner(self, design: Design) -> str:
        return design.tenant or str(_("Shared"))

    @admin.display(description=_("status"))
    def state(self, design: Design) -> str:
        return badges.draw(*status_of(design))


def owns(request: HttpRequest, design: Design) -> bool:
    """Say whether a design is of the request's tenant. A shared one is of those who see all."""
    tenant = tenancy.tenant_of(request)
    return tenant == tenancy.ALL or bool(tenant and tenant == design.tenant)


def status_of(design: Design) -> tuple[str, str]:
    """Return the class of a design's badge, and the words on it."""
    if design.release is None:
        return "", str(_("Not published"))
    if design.retired:
        return "failed", str(_("Retired"))
    if design.release.blueprint != design.draft:
        return "running", _("Release %d is active, and the draft differs") % design.release.number
    return "completed", _("Release %d is active") % design.release.number
