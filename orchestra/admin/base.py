"""What all of orchestra's admin classes share."""

from functools import cached_property
from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.utils import quote
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import BadRequest, PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from orchestra import tenancy
from orchestra.admin import finding
from orchestra.admin.themes import ThemedAdmin
from orchestra.models import Instance, Task
from orchestra.reading.narration import subjects
from orchestra.store.database import alias
from orchestra.store.subjects import load_subjects
from orchestra.words import listed

MAX_COUNT = 10_000
MAX_TERM_LENGTH = 300
UNFILTERABLE_FIELDS = (
    "variables",
    "locals",
    "memo",
    "data",
    "draft",
    "document",
    "arguments",
    "key",
    "handle",
    "secrets",
)


class CappedPaginator(Paginator):  # type: ignore[type-arg]
    """Stops counting at `MAX_COUNT`, so that a list of a million rows stays fast."""

    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return int(rows.order_by().values("pk")[:MAX_COUNT].count())


class PreparedChangeList(ChangeList):
    """Passes the rows of a page to the admin's `prepare` before they are rendered."""

    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        admin: Any = self.model_admin
        self.result_list = list(self.result_list)
        admin.prepare(self.result_list)
        note_links(request, self.result_list)
        # `list.html` then says that there may be more rows than the count.
        self.is_capped = self.result_count >= MAX_COUNT


class ReadOnlyAdmin(ThemedAdmin):  # type: ignore[type-arg]
    """Shows one tenant's rows, and never saves, since a save would bypass the engine's locks."""

    paginator = CappedPaginator
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    ordering = ["-pk"]
    list_per_page = 50
    change_list_template = "admin/orchestra/list.html"
    deferred_fields = ["instance__variables"]  # Large columns that the list does not show.

    class Media:
        css = {"all": ["orchestra/admin.css", "orchestra/diagram.css"]}
        js = ["orchestra/diagram.js"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows = with_instances(super().get_queryset(request).using(alias()))
        return tenancy.confine(rows, request).defer(*self.deferred_fields)

    def get_object(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        # PostgreSQL refuses text that contains NUL.
        return super().get_object(request, object_id.replace("\0", ""), *args, **kwargs)

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        note_links(request, [context["original"]])
        return super().render_change_form(request, context, *args, **kw)

    def changelist_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        refuse_nul(request)
        return super().changelist_view(request, *args, **kwargs)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return PreparedChangeList

    def prepare(self, rows: list[Any]) -> None:
        """Load in bulk what the columns show for a page's rows: by default, their subjects."""
        load_subjects([instance for row in rows if (instance := instance_of(row))])

    @admin.display(description=_("about"))
    def about(self, row: Any) -> str | None:
        """Name a row's subject, with its instance below."""
        if (instance := instance_of(row)) is None:
            return None
        if not getattr(row, "links_instance", False):
            return format_html("{}<small>{}</small>", subject_of(row), instance)
        url = row_url(self.admin_site, instance)
        return format_html(
            '{}<small><a href="{}">{}</a></small>', subject_of(instance), url, instance
        )

    def get_search_results(self, request: HttpRequest, rows: Any, term: str) -> Any:
        """Match rows by their id, by their own columns, or by what their instance matches."""
        # The second value returned tells Django that the result has no duplicates.
        if not (term := term.replace("\0", "").strip()[:MAX_TERM_LENGTH]) or not self.search_fields:
            return rows, False
        if (id := finding.as_id(term)) and rows.filter(pk=id).exists():
            return rows.filter(pk=id), False
        search = finding.Search(request, self.admin_site, term)
        # A person's name must find that person's own tasks, and not every task of their instances.
        own = search.tasks_by_person() if self.model is Task else self.ways_to_find(rows, term)
        link = "pk__in" if self.model is Instance else "instance__in"
        instances = search.instances(by_person=self.model is not Task)
        conditions = [Q(pk__in=hits.order_by().values("pk")) for hits in own]
        conditions += [Q(**{link: hits.order_by()}) for hits in instances]
        ids = search.among(rows, conditions)
        if search.is_partial:
            note = _(
                "So much matches that only the newest were looked at. Add a word to narrow it."
            )
            self.message_user(request, note, messages.WARNING)
        if search.forbidden and not ids:
            text = _("You lack the permission to view %s, so those were not searched.")
            kinds = listed(search.forbidden, str(_("and")))
            self.message_user(request, text % kinds, messages.WARNING)
        return rows.filter(pk__in=ids), False

    def ways_to_find(self, rows: QuerySet[Any], term: str) -> list[QuerySet[Any, Any]]:
        """Return querysets of the ids of the rows that match `term` by their own columns."""
        return []

    def page_response(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        """Render `admin/orchestra/<template>.html` with the admin site's usual context."""
        request.current_app = self.admin_site.name
        shared = {**self.admin_site.each_context(request), "opts": self.opts, "media": self.media}
        return TemplateResponse(request, f"admin/orchestra/{template}.html", shared | context)

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Refuse filters on stored values, by which a viewer could guess a masked value."""
        hidden = lookup.split("__")[0] in UNFILTERABLE_FIELDS
        return not hidden and super().lookup_allowed(lookup, value, request)

    def require_view_permission(self, request: HttpRequest) -> None:
        if not self.has_view_permission(request):
            raise PermissionDenied

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def refuse_nul(request: HttpRequest) -> None:
    """Refuse an address that contains NUL, which PostgreSQL takes in no query."""
    if "%00" in request.get_full_path():
        raise BadRequest("The address contains NUL.")


def note_links(request: HttpRequest, rows: list[Any]) -> None:
    """Note on each row whether to link to its instance, since a column is given no request."""
    for row in rows:
        row.links_instance = request.user.has_perm("orchestra.view_instance")


def with_instances(rows: QuerySet[Any]) -> QuerySet[Any]:
    """Load each row's instance in the same query, if the model has one."""
    return rows.select_related("instance") if hasattr(rows.model, "instance") else rows


def instance_of(row: Any) -> Instance | None:
    return row if isinstance(row, Instance) else getattr(row, "instance", None)


def subject_of(row: Any) -> str:
    """Name the subject of a row's instance, or with no subject, give the instance's unique key.

    For many rows, call `load_subjects` first.
    """
    if (instance := instance_of(row)) is None:
        return ""
    return subjects.title_of(instance) if instance.subject_id else subjects.unique_key_of(instance)


def admin_url(site: admin.AdminSite, name: str, *arguments: Any, **query: Any) -> str:
    """Reverse the URL `admin:orchestra_<name>` on a site, with `query` as its query string."""
    url = reverse(f"admin:orchestra_{name}", args=arguments, current_app=site.name)
    return f"{url}?{urlencode(query)}" if query else url


def url_if_viewable(request: HttpRequest, site: admin.AdminSite, row: Model) -> str:
    """Return the URL of a row's page, or "" if it has none that this user may open."""
    if not site.is_registered(type(row)):
        return ""
    may_view = site.get_model_admin(type(row)).has_view_or_change_permission(request, row)
    return row_url(site, row) if may_view else ""


def row_url(site: admin.AdminSite, row: Model) -> str:
    """Return the URL of a row's page on an admin site."""
    name = f"admin:{row._meta.app_label}_{row._meta.model_name}_change"
    return reverse(name, args=[quote(row.pk)], current_app=site.name)
