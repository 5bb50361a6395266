"""The page of one task."""

from typing import Any

from django.contrib import messages
from django.contrib.auth.mixins import LoginRequiredMixin
from django.core.exceptions import PermissionDenied, ValidationError
from django.forms import BaseForm, FileField
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404, resolve_url
from django.template.response import TemplateResponse
from django.utils.translation import gettext as _
from django.views.generic import View

from orchestra import engine, log, tenancy
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.kernel.triggers.base import Blocked
from orchestra.models import Task
from orchestra.narration.summary import load_subjects
from orchestra.store.database import alias


class TaskMixin(LoginRequiredMixin):
    """Makes a `View` show and complete the task whose id is `pk` in its URL."""

    template_name: str | None = None
    success_url = "orchestra:tasks"
    request: HttpRequest
    task: Task

    def get(self, request: HttpRequest, pk: Any, **kwargs: Any) -> HttpResponse:
        try:
            self._find(pk)
            return self._page(engine.task_form(self.task))
        except Conflict as error:
            return self._gone(error)

    def post(self, request: HttpRequest, pk: Any, **kwargs: Any) -> HttpResponse:
        outcome = request.POST.get("outcome") or None
        try:
            self._find(pk)
            if action := request.POST.get("_action"):
                return self._act(action)
            has_form = engine.task_form(self.task) is not None
            answers = {"data": request.POST, "files": request.FILES} if has_form else {}
            engine.complete(self.task, outcome, by=request.user, **answers)  # type: ignore[arg-type]
        except (Conflict, PermissionDenied) as error:
            return self._gone(error)
        except (InvalidInput, ValidationError) as error:
            return self._again(outcome, error)
        messages.success(request, _("Done: %s.") % self.task.label, fail_silently=True)
        return HttpResponseRedirect(self.get_success_url())

    def get_success_url(self) -> str:
        return resolve_url(self.success_url)

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        instance = self.task.instance
        load_subjects([instance])
        return {"task": self.task, "instance": instance, "subject": instance.subject, **context}

    def get_template_names(self) -> list[str]:
        own = f"orchestra/{self.task.workflow}"
        names = [f"{own}/{self.task.node}.html", f"{own}/task.html", "orchestra/task.html"]
        return [self.template_name] if self.template_name else names

    def _find(self, pk: Any) -> None:
        tasks = tenancy.confine(Task.objects.using(alias()).filter(pk=pk), self.request)
        self.task = get_object_or_404(tasks._known_to(self.request.user).select_related("instance"))
        if not tasks.actionable_by(self.request.user).exists():
            raise Conflict

    def _act(self, action: str) -> HttpResponse:
        task = self.task
        user = self.request.user
        if action == "unclaim":
            engine.unclaim(task, by=user)
            return HttpResponseRedirect(self.get_success_url())
        if task.assignee_id is None:  # A draft is its holder's.
            engine.claim(task, by=user)
        if form := engine.task_form(task, self.request.POST):
            typed = [field for field in form if not isinstance(field.field, FileField)]
            changed = {
                f.name: f.field.bound_data(f.data, f.initial)
                for f in typed
                if f.name in form.changed_data
            }
            engine.save_draft(task, changed, by=user)
        if action == "draft":
            messages.success(self.request, _("Your draft is saved."), fail_silently=True)
        return HttpResponseRedirect(self.request.path)

    def _again(self, outcome: str | None, error: Exception) -> HttpResponse:
        for file in self.request.FILES.values():
            file.seek(0)  # type: ignore[union-attr]
        form = engine.task_form(self.task, self.request.POST, self.request.FILES, outcome=outcome)
        explained = isinstance(error, ValidationError) and form is not None and form.errors
        return self._page(form, error="" if explained else str(error))

    def _page(self, form: BaseForm | None, error: str = "") -> HttpResponse:
        context = self.get_context_data(form=form, error=error)
        status = 400 if error else 200
        return TemplateResponse(self.request, self.get_template_names(), context, status=status)

    def _gone(self, error: Exception) -> HttpResponse:
        if blocked := isinstance(error, Blocked):
            log.failure("task_blocked", str(error), self.task.instance_id, self.task.node)
        return TemplateResponse(
            self.request, "orchestra/gone.html", {"task": self.task, "blocked": blocked}, status=409
        )


class TaskView(TaskMixin, View):
    pass
