"""An admin whose rows can be repaired: by an action on its list, or a button on a row's page."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import PAGE_VAR
from django.core.exceptions import PermissionDenied
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.text import capfirst

from orchestra.admin import offers
from orchestra.admin.base import ReadOnlyAdmin, admin_url, instance_of, refuse_nul, row_url
from orchestra.admin.confirming import Confirmation
from orchestra.admin.offers import Repair
from orchestra.reading.commits import non_atomic


class RepairAdmin(ReadOnlyAdmin):
    repairs: tuple[Repair, ...] = ()
    change_form_template = "admin/orchestra/row.html"

    def __init__(self, model: type[Model], site: admin.AdminSite) -> None:
        """Make a list action for each repair that can be applied to several rows at once."""
        super().__init__(model, site)
        self.actions = [self._action(repair) for repair in self.repairs if repair.form.in_bulk]

    def _action(self, repair: Repair) -> Callable[..., HttpResponse]:
        """Return the admin action that leads from the list to a repair's confirmation page."""

        def action(_: Any, request: HttpRequest, rows: QuerySet[Any]) -> HttpResponse:
            targets = self.targets(request, rows)
            # Drop the page number. If that page were gone later, Django would skip the action.
            query = request.GET.copy()
            query.pop(PAGE_VAR, None)
            here = f"{request.path}?{query.urlencode()}".removesuffix("?")
            return Confirmation(self, request, repair, targets, back=here, post_to=here).respond()

        # Django identifies an action by its `__name__`, and checks `permissions=[name]` by calling
        # the admin's `has_<name>_permission`.
        action.__name__ = repair.name
        setattr(self, f"has_{repair.name}_permission", repair.allowed)
        return admin.action(action, permissions=[repair.name], description=repair.label)

    def get_urls(self) -> list[URLPattern]:
        """Add the URL of `repair_view`, and exempt this admin's views from `ATOMIC_REQUESTS`."""
        view = self.admin_site.admin_view(self.repair_view)
        name = f"orchestra_{self.opts.model_name}_repair"
        urls = [path("<path:object_id>/repair/<slug:name>/", view, name=name), *super().get_urls()]
        for url in urls:
            url.callback = non_atomic(url.callback)
        return urls

    def own_page(self, route: str, view: Callable[..., HttpResponse], name: str) -> URLPattern:
        """Return a URL pattern for an extra admin page, served by `view(admin, request)`.

        The page needs a staff login, and runs outside `ATOMIC_REQUESTS`.
        """

        def page(request: HttpRequest, **arguments: Any) -> HttpResponse:
            refuse_nul(request)
            return view(self, request, **arguments)

        return path(route, non_atomic(self.admin_site.admin_view(page)), name=f"orchestra_{name}")

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        row = context["original"]
        context |= {"title": capfirst(str(row)), "subtitle": None}
        context |= {"buttons": self.buttons(request, row), **self.page(request, row)}
        return super().render_change_form(request, context, *args, **kw)

    def buttons(self, request: HttpRequest, row: Any) -> offers.Buttons:
        """Return the repairs that this user can make to `row` now, each with its URL."""
        return offers.buttons(request, self.admin_site, self.repairs, [row])[row]

    def page(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        """Return extra template context for a row's page. Subclasses override this to add some."""
        return {}

    def targets(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Turn the selected `rows` into the rows that a repair acts on, in the order of acting.

        By default the two are the same. An override may reorder the rows, as `InstanceAdmin` does,
        or return rows of another model: `VersionAdmin` turns versions into instances.
        """
        return rows

    def repair_view(self, request: HttpRequest, object_id: str, name: str) -> HttpResponse:
        """Confirm or run the repair `name` for one row, from a button on a page."""
        repair = next((repair for repair in self.repairs if repair.name == name), None)
        sees_instance = request.user.has_perm("orchestra.view_instance")
        sees = sees_instance or self.has_view_permission(request)
        if repair and not (sees and repair.allowed(request)):
            raise PermissionDenied
        if repair is None or (row := self.get_object(request, object_id)) is None:
            raise Http404
        targets = self.targets(request, self.get_queryset(request).filter(pk=row.pk))
        # Afterwards the user goes to the row's instance if they may see it, or else to the row.
        home = row_url(self.admin_site, (sees_instance and instance_of(row)) or row)
        # A version has no instance, and this user may not see the version's own page.
        if instance_of(row) is None and not self.has_view_permission(request):
            home = admin_url(self.admin_site, "instance_changelist")
        # The repair makes a new row in place of this one, and only the list shows the new row.
        if repair.replaces and self.has_view_permission(request):
            home = admin_url(self.admin_site, f"{self.opts.model_name}_changelist")
        confirmation = Confirmation(self, request, repair, targets, back=home, post_to=request.path)
        return confirmation.respond()
