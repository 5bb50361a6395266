"""The progress of a bulk action, and what came of each of its rows."""

from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.translation import gettext_lazy as _

from orchestra.admin import (
    finding,
    incidents,
    instances,
    messages,
    resources,
    tasks,
    tokens,
    versions,
)
from orchestra.admin.base import row_url, subject_of, url_if_viewable, with_instances
from orchestra.admin.confirming import SECONDS_FOR_FEW
from orchestra.admin.repairs import RepairAdmin
from orchestra.engine.verbs import batches
from orchestra.models.batch import Batch, BatchItem
from orchestra.reading.health import figures
from orchestra.reading.health.overview import OVERDUE, batches_of
from orchestra.store import batches as stored_batches
from orchestra.store.database import alias
from orchestra.words import labelled

MAX_LISTED = 100
_MODULES = (incidents, instances, messages, resources, tasks, tokens, versions)
REPAIRS = {repair.key: repair for module in _MODULES for repair in module.REPAIRS}


def title_of(batch: Batch) -> str:
    repair = REPAIRS[batch.action]
    meta = repair.action.model._meta
    noun = meta.verbose_name if batch.total == 1 else meta.verbose_name_plural
    return labelled(repair.label, f"{batch.total} {noun}")


def steer(admin: RepairAdmin, request: HttpRequest, id: Any) -> HttpResponse:
    """Stop a batch, or work on it within this request, for a site where no worker runs."""
    if (batch := batches_of(request).filter(pk=id).first()) is None:
        raise Http404
    if not REPAIRS[batch.action].allowed(request):
        raise PermissionDenied
    if request.method == "POST" and batch.finished_at is None:
        if "stop" in request.POST:
            stored_batches.stop(alias(), batch)
        else:
            batches.work_on(alias(), Batch.objects.using(alias()).get(pk=id), SECONDS_FOR_FEW)
    return HttpResponseRedirect(row_url(admin.admin_site, batch))


class BatchAdmin(RepairAdmin):
    change_form_template = "admin/orchestra/batch.html"
    list_display = ["title", "created_by", "reason", "created_at", "finished_at"]
    list_select_related = ["created_by"]
    ordering = ["-created_at"]
    fields = ["reason"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        """Return the batches to list: all that the user may see, but finished ones of one row."""
        return batches_of(request).exclude(total=1, finished_at__isnull=False)

    def get_object(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        """Find a batch by id, even one that `get_queryset` leaves out of the list."""
        id = finding.as_id(object_id)
        return batches_of(request).filter(pk=id).first() if id else None

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        may_repair = any(repair.allowed(request) for repair in REPAIRS.values())
        return may_repair or request.user.has_perm("orchestra.view_instance")

    def get_urls(self) -> list[URLPattern]:
        return [self.own_page("<uuid:id>/steer/", steer, "batch_steer"), *super().get_urls()]

    @admin.display(description=_("action"))
    def title(self, batch: Batch) -> str:
        return title_of(batch)

    def page(self, request: HttpRequest, row: Batch) -> dict[str, Any]:
        """Return the context of a batch's page: its progress, and the rows that did not succeed."""
        outcome, counts = batches.outcome_of(alias(), row)
        age = figures.sweep_ages(alias())["batches"]
        return {
            "title": title_of(row),
            "counts": [
                (result.label, counts[result]) for result in BatchItem.Result if counts[result]
            ],
            # The rows that have been dealt with, whatever the result.
            "over": row.total - counts["pending"],
            "causes": outcome.causes.most_common(10),
            "troubled": self._unsuccessful_rows(request, row),
            "listed": MAX_LISTED,
            # A worker's sweep carries a batch on after the request that confirmed it has returned.
            "has_no_worker": age is None or age > OVERDUE,
            "may_steer": row.finished_at is None and REPAIRS[row.action].allowed(request),
        }

    def _unsuccessful_rows(self, request: HttpRequest, batch: Batch) -> list[dict[str, Any]]:
        """List up to `MAX_LISTED` rows whose repair was refused, or that failed again after it."""
        unsuccessful = BatchItem.objects.using(alias()).filter(
            batch=batch, result__in=["refused", "again"]
        )
        items = list(unsuccessful.order_by("pk")[:MAX_LISTED])
        model = REPAIRS[batch.action].action.model
        stored = with_instances(model._base_manager.using(alias()))
        rows = stored.in_bulk([item.target for item in items])
        self.prepare(list(rows.values()))
        return [
            {
                "row": row,
                "url": url_if_viewable(request, self.admin_site, row),
                "about": subject_of(row),
                "cause": item.cause,
            }
            for item in items
            if (row := rows.get(item.target))
        ]
