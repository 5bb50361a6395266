"""Repairs: verbs offered as admin actions and as buttons, with a confirmation and a reason."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.utils import quote
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from orchestra import log
from orchestra.admin.base import ReadOnlyAdmin
from orchestra.engine.arguments import MAX_REASON
from orchestra.exceptions import Conflict, NotFound, OrchestraError
from orchestra.store.database import alias

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

SHOWN = 10


class RepairForm(forms.Form):
    reason = forms.CharField(
        label=_("Reason"),
        help_text=_("It is kept in the history."),
        max_length=MAX_REASON,
        required=False,
        widget=forms.Textarea({"rows": 2, "autofocus": True}),
    )

    def __init__(self, *args: Any, row: Any = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.row = row  # None in bulk.

    def arguments(self) -> dict[str, Any]:
        return self.cleaned_data


@dataclass(frozen=True)
class Repair:
    name: str
    label: "StrOrPromise"
    explanation: "StrOrPromise"
    verb: Callable[..., object]
    applies: Callable[[Any], bool]
    form: type[RepairForm] = RepairForm
    drastic: bool = False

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
        context["buttons"] = buttons(request, self.admin_site, self.repairs, context["original"])
        return super().render_change_form(request, context, *args, **kw)

    def repair_view(self, request: HttpRequest, object_id: str, name: str) -> HttpResponse:
        repair = next((repair for repair in self.repairs if repair.name == name), None)
        if repair and not (
            self.has_view_permission(request) and repair.allowed(request, self.model)
        ):
            raise PermissionDenied
        if repair is None or (row := self.get_object(request, object_id)) is None:
            raise Http404
        rows = self.get_queryset(request).filter(pk=row.pk)
        return self._confirm(request, repair, rows, row) or HttpResponseRedirect(
            self.after_repair(request, row)
        )

    def after_repair(self, request: HttpRequest, row: Any) -> str:
        return row_url(self.admin_site, row)

    def _confirm(
        self, request: HttpRequest, repair: Repair, rows: QuerySet[Any], row: Any = None
    ) -> HttpResponse | None:
        form = repair.form(request.POST if "confirmed" in request.POST else None, row=row)
        if form.is_valid():
            self._apply(request, repair, rows.values_list("pk", flat=True), form.arguments())
            return None
        count = rows.count()
        context = {
            **self.admin_site.each_context(request),
            "title": repair.label,
            "opts": self.opts,
            "media": self.media + form.media,
            "repair": repair,
            "form": form,
            "rows": rows[:SHOWN],
            "count": count,
            "more": max(0, count - SHOWN),
            "selected": request.POST.getlist(ACTION_CHECKBOX_NAME),
            "select_across": request.POST.get("select_across", "0"),
            "back": self.after_repair(request, row) if row else request.get_full_path(),
        }
        return TemplateResponse(request, "admin/orchestra/confirm.html", context)

    def _apply(
        self, request: HttpRequest, repair: Repair, ids: Iterable[Any], arguments: dict[str, Any]
    ) -> None:
        counts: Counter[str] = Counter()
        causes: dict[str, None] = {}
        for id in list(ids):
            try:
                repair.verb(id, by=request.user, **arguments)
                counts["done"] += 1
            except Exception as error:
                if not isinstance(error, OrchestraError | PermissionDenied):
                    log.failure("repair_failed", f"{repair.name} on {id}")
                counts["handled" if isinstance(error, Conflict | NotFound) else "refused"] += 1
                causes[str(error)] = None
        summary = gettext(
            "%(action)s: %(done)d done, %(handled)d already handled, %(refused)d refused."
        )
        text = summary % {
            "action": repair.label,
            **dict.fromkeys(("done", "handled", "refused"), 0),
            **counts,
        }
        level = messages.WARNING if causes else messages.SUCCESS
        self.message_user(request, " ".join([text, *list(causes)[:3]]), level)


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
