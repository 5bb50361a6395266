"""The pages that list tasks and requests."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from django.views.generic import TemplateView, View

from orchestra.exceptions import InvalidInput
from orchestra.inbox.base import PageMixin, list_query_string, say, warn
from orchestra.models import Task
from orchestra.reading.inbox import archives, deciding, rows
from orchestra.reading.inbox.worklist import Worklist
from orchestra.reading.narration import people
from orchestra.store.database import alias
from orchestra.words import listed

MAX_EXPLAINED = 5


class MyTasks(PageMixin, TemplateView):
    template_name = "orchestra/tasks.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        worklist = Worklist(self.request, self.request.GET)
        page = worklist.page()
        tickable = [row for row in page.rows if row.needs_no_form]
        rows.add_revisions(tickable)
        formless = [row.task for row in tickable if row.revision]
        return {
            "rows": page.rows,
            "worklist": worklist,
            # One button for each outcome, to decide the ticked tasks. "" stands for having no
            # outcomes.
            "outcomes": list(dict.fromkeys(o for task in formless for o in task.outcomes or [""])),
            "place": list_query_string(self.request),
            **page.context,
        }


class NextTask(PageMixin, View):
    """Leads to the task that follows `after` in the user's list, or else back to the list."""

    def get(self, request: HttpRequest) -> HttpResponse:
        worklist = Worklist(request, request.GET)
        page = worklist.page()
        tasks = [row.task for row in page.rows]
        more: dict[str, Any] = {"then": "next"} if request.GET.get("then") == "next" else {}
        # "after" is the task that the user has just left. If it is missing or unknown, the search
        # begins at the top of the page.
        with suppress(ValidationError, Task.DoesNotExist):
            after = rows.tasks_of(request).get(pk=request.GET.get("after", ""))
            tasks = [task for task in tasks if worklist.follows(task, after)]
        if tasks:
            url = reverse("orchestra:task", args=[tasks[0].pk])
        elif page.has_next:
            # No task on this page follows that task, so this view is asked again for the next page.
            url = reverse("orchestra:next")
            more |= {"page": page.number + 1, "after": request.GET.get("after", "")}
        else:
            return redirect(reverse("orchestra:tasks") + list_query_string(request))
        return redirect(url + list_query_string(request, **more))


class DecideSeveral(PageMixin, View):
    """Completes the tasks that were ticked in the list, all with one outcome."""

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        # Each task commits alone, even under ATOMIC_REQUESTS, so two of these cannot deadlock.
        return transaction.non_atomic_requests(using=alias())(super().as_view(**options))

    def get(self, request: HttpRequest) -> HttpResponse:
        """Redirect to the task list, keeping its search, filters and page."""
        return redirect(reverse("orchestra:tasks") + list_query_string(request))

    def post(self, request: HttpRequest) -> HttpResponse:
        ids = []
        # "task" has the ticked ids. "shown" has every id that could be ticked, for "All on this
        # page".
        for id in request.POST.getlist("shown" if request.POST.get("all") else "task"):
            # A value that is no id names no task, and is ignored.
            with suppress(ValueError):
                ids.append(UUID(id))
        outcome = request.POST.get("outcome") or None
        shown = {id: sent for id in ids if (sent := request.POST.get(f"revision-{id}"))}
        try:
            self._report(deciding.decide_each(request, ids, outcome, shown), outcome)
        except InvalidInput as error:
            warn(self.request, str(error))
        return self.get(request)

    def _report(self, results: list[deciding.Result], outcome: str | None) -> None:
        """Add flash messages that name the tasks that were decided, and explain the others."""
        if not results:
            warn(self.request, _("Nothing was decided. Tick the tasks first."))
        if done := [result for result in results if result.is_done]:
            count = ngettext("%d task", "%d tasks", len(done)) % len(done)
            names = listed((f"“{result.about}”" for result in done), _("and"))
            say(self.request, f"{people.decision(_('You'), outcome, count)}: {names}.")
        undecided = [result for result in results if not result.is_done]
        for result in undecided[:MAX_EXPLAINED]:
            parts = {"what": result.about, "why": result.why_not}
            warn(self.request, _("“%(what)s” was left as it is. %(why)s") % parts)
        if (more := len(undecided) - MAX_EXPLAINED) > 0:
            warn(self.request, ngettext("So was %d more.", "So were %d more.", more) % more)


class MyRequests(PageMixin, TemplateView):
    template_name = "orchestra/requests.html"
    archive_class: type[archives.Decisions | archives.Requests] = archives.Requests

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        archive = self.archive_class(self.request, self.request.GET)
        page = archive.page()
        return {"rows": page.rows, "archive": archive, **page.context}


class MyDecisions(MyRequests):
    template_name = "orchestra/decided.html"
    archive_class = archives.Decisions
