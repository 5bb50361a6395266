"""My tasks, and my requests."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib.auth.mixins import LoginRequiredMixin
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.views.generic import TemplateView

from orchestra import tenancy
from orchestra.models import Instance, Task
from orchestra.models.task import TaskQuerySet
from orchestra.narration.summary import Summary, load_subjects, with_explanations
from orchestra.store.database import alias

PAGE = 25


def tasks_of(request: Any) -> TaskQuerySet:
    """List the tasks of the request's tenant."""
    tasks = tenancy.confine(Task.objects.using(alias()).all(), request)
    return tasks.select_related("instance").defer("instance__variables", "instance__memo")


def requests_of(request: Any) -> QuerySet[Instance]:
    mine = Instance.objects.using(alias()).filter(started_by=request.user, parent=None)
    return tenancy.confine(mine, request).defer("variables", "memo").order_by("-pk")


class Paged(LoginRequiredMixin, TemplateView):
    def page(self, first: Callable[[int], Any]) -> dict[str, Any]:
        """Page with no count, which a long list would make slow."""
        given = self.request.GET.get("page", "")
        number = max(int(given), 1) if given.isdecimal() and len(given) < 4 else 1
        found = list(first(number * PAGE + 1)[(number - 1) * PAGE :])
        return {"rows": found[:PAGE], "previous": number - 1, "next": found[PAGE:] and number + 1}


class MyTasks(Paged):
    template_name = "orchestra/tasks.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        page = self.page(partial(tasks_of(self.request)._first_actionable_by, self.request.user))
        load_subjects([task.instance for task in page["rows"]])
        return {"tasks": page.pop("rows"), **page}


class MyRequests(Paged):
    template_name = "orchestra/requests.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        page = self.page(lambda count: requests_of(self.request)[:count])
        load_subjects(page["rows"])
        return {"requests": with_explanations(page.pop("rows")), **page}


class MyRequest(LoginRequiredMixin, TemplateView):
    template_name = "orchestra/request.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        summary = Summary(get_object_or_404(requests_of(self.request), pk=kwargs["pk"]))
        load_subjects([summary.instance])
        return {"instance": summary.instance, "why": summary.why, "tasks": summary.tasks[::-1]}
