"""The pages that list tasks and requests."""

from contextlib import suppress
from typing import Any

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.generic import TemplateView, View

from orchestra.inbox.base import PageMixin, list_query_string
from orchestra.models import Task
from orchestra.reading.inbox import archives, rows
from orchestra.reading.inbox.worklist import Worklist
from orchestra.words import merged_choices


class MyTasks(PageMixin, TemplateView):
    template_name = "orchestra/tasks.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return list_context(self.request)


def list_context(request: HttpRequest) -> dict[str, Any]:
    """Return the context of the list of tasks. If it was posted, its ticks are kept."""
    worklist = Worklist(request, request.GET)
    page = worklist.page()
    tickable = [row for row in page.rows if row.needs_no_form]
    rows.add_revisions(tickable)
    tickable = [row for row in tickable if row.revision]
    rows.add_facts(tickable)
    ticks_all = request.GET.get("tick") == "all"
    for row in tickable:
        row.is_ticked = ticks_all
        if str(row.task.pk) in request.POST.getlist("task"):
            row.is_ticked = True
            # The tick was given to what the list showed then.
            row.revision = request.POST.get(f"revision-{row.task.pk}") or row.revision
    # One button for each outcome, to decide the ticked tasks. "" stands for having no outcomes.
    choices = merged_choices(choice for row in tickable for choice in row.task.choices)
    return {
        "rows": page.rows,
        "worklist": worklist,
        "choices": choices,
        "outcomes": [outcome for outcome, _ in choices],
        "ticks_all": ticks_all,
        "place": list_query_string(request),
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
