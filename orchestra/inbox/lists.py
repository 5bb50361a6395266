"""My tasks, and my requests."""

from typing import Any

from django.contrib.auth.mixins import LoginRequiredMixin
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.views.generic import TemplateView

from orchestra import tenancy
from orchestra.models import Instance, Task
from orchestra.narration.portrait import Portrait, load_subjects, whys
from orchestra.store.database import alias

PAGE = 25


def tasks_of(request: Any) -> QuerySet[Task]:
    tasks = tenancy.confine(Task.objects.using(alias()).actionable_by(request.user), request)
    tasks = tasks.select_related("instance").defer("instance__variables", "instance__memo")
    return tasks.order_by("pk")


def requests_of(request: Any) -> QuerySet[Instance]:
    mine = Instance.objects.using(alias()).filter(started_by=request.user, parent=None)
    return tenancy.confine(mine, request).defer("variables", "memo").order_by("-pk")


class Paged(LoginRequiredMixin, TemplateView):
    def page(self, rows: QuerySet[Any]) -> dict[str, Any]:
        """Page with no count, which a long list would make slow."""
        given = self.request.GET.get("page", "")
        number = max(int(given), 1) if given.isdecimal() and len(given) < 7 else 1
        found = list(rows[(number - 1) * PAGE : number * PAGE + 1])
        return {"rows": found[:PAGE], "previous": number - 1, "next": found[PAGE:] and number + 1}


class MyTasks(Paged):
    template_name = "orchestra/tasks.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        page = self.page(tasks_of(self.request))
        load_subjects([task.instance for task in page["rows"]])
        return {"tasks": page.pop("rows"), **page}


class MyRequests(Paged):
    template_name = "orchestra/requests.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        page = self.page(requests_of(self.request))
        load_subjects(page["rows"])
        return {"requests": whys(page.pop("rows")), **page}


class MyRequest(LoginRequiredMixin, TemplateView):
    template_name = "orchestra/request.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        portrait = Portrait(get_object_or_404(requests_of(self.request), pk=kwargs["pk"]))
        load_subjects([portrait.instance])
        return {"instance": portrait.instance, "why": portrait.why, "tasks": portrait.tasks[::-1]}
