"""The console's list of worker processes, with the jobs that each is running."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _

from orchestra import tenancy
from orchestra.admin import badges
from orchestra.admin.base import PreparedChangeList, ReadOnlyAdmin, row_url, subject_of
from orchestra.admin.tokens import name_of
from orchestra.models import Token, Worker
from orchestra.reading.health import workers
from orchestra.store.database import alias
from orchestra.store.subjects import load_subjects

MAX_SHOWN = 20  # Of one worker's jobs.


class WorkerChangeList(PreparedChangeList):
    def get_results(self, request: HttpRequest) -> None:
        """Also set `running` on each worker, to the jobs that the request may see."""
        super().get_results(request)
        may_see_jobs = request.user.has_perm("orchestra.view_token")
        running = workers.running(request, self.result_list) if may_see_jobs else {}
        for worker in self.result_list:
            worker.running = running.get(worker.pk, [])
        shown = [token for tokens in running.values() for token in tokens[:MAX_SHOWN]]
        load_subjects([token.instance for token in shown])


class WorkerAdmin(ReadOnlyAdmin):
    list_display_links = None
    fields = ["host", "pid", "release", "started_at", "last_seen_at"]
    ordering = ["host", "started_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        """Return the workers. A tenant sees only those that are running one of its jobs."""
        rows = Worker.objects.using(alias())
        if tenancy.tenant_of(request) == tenancy.ALL:
            return rows
        return rows.filter(pk__in=list(workers.running(request, list(rows))))

    def get_list_display(self, request: HttpRequest) -> list[Any]:
        # A worker's queues and load tell of other tenants.
        load = ["shown_queues", "busy"] if tenancy.tenant_of(request) == tenancy.ALL else []
        jobs = ["shown_jobs"] if request.user.has_perm("orchestra.view_token") else []
        return ["process", "state", *load, *jobs, "started_at", "last_seen"]

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[WorkerChangeList]:
        return WorkerChangeList

    def lookup_allowed(self, lookup: str, value: str, request: Any = None) -> bool:
        """Refuse all filters, by which a viewer could guess at the columns that are left out."""
        return False

    @admin.display(description=_("process"), ordering="host")
    def process(self, worker: Worker) -> str:
        release = f"orchestra {worker.release}" if worker.release else ""
        return format_html("{}<small>{}</small>", worker, release)

    @admin.display(description=_("status"))
    def state(self, worker: Worker) -> str:
        tint, text = ("failed", _("Silent")) if worker._is_silent else ("completed", _("Alive"))
        return badges.draw(tint, text)

    @admin.display(description=_("last seen"), ordering="last_seen_at")
    def last_seen(self, worker: Worker) -> str:
        # The worker's clock may be a little ahead of this one.
        seconds = max(0, (timezone.now() - worker.last_seen_at).total_seconds())
        return _("%(seconds)d s ago") % {"seconds": seconds}

    @admin.display(description=_("queues"))
    def shown_queues(self, worker: Worker) -> str:
        return ", ".join(worker.queues) or str(_("All queues"))

    @admin.display(description=_("jobs / slots"))
    def busy(self, worker: Worker) -> str:
        return f"{len(worker.jobs)} / {worker.slots}"

    @admin.display(description=_("running"))
    def shown_jobs(self, worker: Any) -> str | None:
        """List the worker's jobs, the longest-running first, and count those that do not fit."""
        lines = [self._job(token, worker.links_instance) for token in worker.running[:MAX_SHOWN]]
        if more := len(worker.running[MAX_SHOWN:]):
            lines.append(_("and %(count)d more") % {"count": more})
        return format_html_join("", "<div>{}</div>", ([line] for line in lines)) or None

    def _job(self, token: Token, links_instance: bool) -> str:
        """Link to a job's token, with its instance and subject in small print."""
        instance: object = token.instance
        if links_instance:
            url = row_url(self.admin_site, token.instance)
            instance = format_html('<a href="{}">{}</a>', url, instance)
        return format_html(
            '<a href="{}">{}</a><small>{} {}</small>',
            row_url(self.admin_site, token),
            name_of(token),
            instance,
            subject_of(token),
        )
