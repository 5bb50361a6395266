"""Repairs: verbs offered as admin actions and as buttons, with a confirmation and a reason."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import quote
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse

from orchestra.admin.base import ReadOnlyAdmin
from orchestra.admin.forms import RepairForm
from orchestra.engine.verbs import bulk
from orchestra.store.database import alias

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

SHOWN = 10
PREVIEWED = 200


@dataclass(frozen=True)
class Repair:
    name: str
    label: "StrOrPromise"
    explanation: "StrOrPromise"
    verb: Callable[..., object]
    applies: Callable[[Any], bool]
    form: type[RepairForm] = RepairForm
    drastic: bool = False
    previews: bool = False  # The verb takes `dry_run`.

    def allowed(self, request: HttpRequest, model: type[Model]) -> bool:
        return request.user.has_perm(f"orchestra.{self.name}_{model._meta.model_name}")


class RepairAdmin(ReadOnlyAdmin):
    repairs: tuple[Repair, ...] = ()
    change_form_template = "admin/orchestra/row.html"

    def __init__(self, model: type[Model], site: admin.AdminSite) -> None:
        super().__init__(model, site)
        self.actions = [self._action(repair) for repair in self.repairs]

    def _action(self, repair: Repair) -> Callable[..., HttpResponse | None]:
        def action(_: Any, request: HttpRequest, rows: QuerySet[Any]) -> HttpResponse | None:
            return self._confirm(request, repair, rows)

        action.__name__ = repair.name
        setattr(self, f"has_{repair.name}_permission", lambda r: repair.allowed(r, self.model))
        return admin.action(action, permissions=[repair.name], description=repair.label)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.repair_view)
        name = f"orchestra_{self.opts.model_name}_repair"
        urls = [path("<path:object_id>/repair/<slug:name>/", view, name=name), *super().get_urls()]
        for url in urls:  # In bulk, each instance commits alone, even under ATOMIC_REQUESTS.
            transaction.non_atomic_requests(using=alias())(url.callback)
        return urls

    def render_change_form(self, request: HttpRequest, context: Any, *args: Any, **kw: Any) -> Any:
        row = context["original"]
        context |= {"title": str(row), "subtitle": None, **self.page(request, row)}
        context["buttons"] = buttons(request, self.admin_site, self.repairs, row)
        return super().render_change_form(request, context, *args, **kw)

    def page(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        """Give what the row's page shows besides its fields."""
        return {}

    def targets(self, request: HttpRequest, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Give the rows that a repair of these acts on, in order."""
        return rows

    def repair_view(self, request: HttpRequest, object_id: str, name: str) -> HttpResponse:
        repair = next((repair for repair in self.repairs if repair.name == name), None)
        sees = self.has_view_permission(request) or request.user.has_perm("orchestra.view_instance")
        if repair and not (sees and repair.allowed(request, self.model)):
            raise PermissionDenied
        if repair is None or (row := self.get_object(request, object_id)) is None:
            raise Http404
        rows = self.get_queryset(request).filter(pk=row.pk)
        return self._confirm(request, repair, rows, row) or HttpResponseRedirect(
            self._home(request, row)
        )

    def _home(self, request: HttpRequest, row: Any) -> str:
        sees_instance = request.user.has_perm("orchestra.view_instance")
        return row_url(self.admin_site, getattr(row, "instance", row) if sees_instance else row)

    def _confirm(
        self, request: HttpRequest, repair: Repair, rows: QuerySet[Any], row: Any = None
    ) -> HttpResponse | None:
        rows = self.targets(request, rows)
        confirmed = "confirmed" in request.POST
        form = repair.form(
            request.POST if confirmed or "preview" in request.POST else None, row, request
        )
        ids = rows.values_list("pk", flat=True)
        preview = None

        def apply(ids: Iterable[Any], **arguments: Any) -> bulk.Outcome:
            return bulk.each(lambda id: repair.verb(id, by=request.user, **arguments), ids)

        if form.is_valid() and confirmed:
            outcome = apply(ids, **form.cleaned_data)
            text = " ".join([f"{repair.label}: {outcome}", *list(outcome.causes)[:3]])
            self.message_user(
                request, text, messages.WARNING if outcome.causes else messages.SUCCESS
            )
            return None
        if repair.previews and (form.is_valid() or not form.is_bound):
            preview = apply(ids[:PREVIEWED], **getattr(form, "cleaned_data", {}), dry_run=True)
        count = rows.count()
        context = {
            **self.admin_site.each_context(request),
            "title": repair.label,
            "opts": self.opts,
            "noun": rows.model._meta.verbose_name
            if count == 1
            else rows.model._meta.verbose_name_plural,
            "media": self.media,
            "repair": repair,
            "form": form,
            "preview": preview and {**vars(preview), "causes": preview.causes.most_common(5)},
            "rows": (rows.select_related("instance") if hasattr(rows.model, "instance") else rows)[
                :SHOWN
            ],
            "count": count,
            "more": max(0, count - SHOWN),
            "selected": request.POST.getlist(ACTION_CHECKBOX_NAME),
            "select_across": request.POST.get("select_across", "0"),
            "back": self._home(request, row) if row else request.get_full_path(),
        }
        return TemplateResponse(request, "admin/orchestra/confirm.html", context)


def row_url(site: admin.AdminSite, row: Model) -> str:
    name = f"admin:{row._meta.app_label}_{row._meta.model_name}_change"
    return reverse(name, args=[quote(row.pk)], current_app=site.name)


def buttons(
    request: HttpRequest, site: admin.AdminSite, repairs: Iterable[Repair], row: Model
) -> list[tuple[Repair, str]]:
    name = f"admin:orchestra_{row._meta.model_name}_repair"
    return [
        (repair, reverse(name, args=[row.pk, repair.name], current_app=site.name))
        for repair in repairs
        if repair.applies(row) and repair.allowed(request, type(row))
    ]
