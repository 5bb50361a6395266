"""The page on which the holder of an approval's task asks one more person."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views import View

from orchestra import engine
from orchestra.engine.forms import building
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.inbox.base import PageMixin, list_query_string, quote, say, warn
from orchestra.inbox.handing_over import HandOverForm
from orchestra.models import Task
from orchestra.reading.inbox import colleagues, deciding, rows
from orchestra.reading.narration import story
from orchestra.store.database import alias, transact
from orchestra.words import name_of


class AddApprover(PageMixin, View):
    _refills_its_form = True
    row: rows.Row

    def get(self, request: HttpRequest, pk: Any) -> HttpResponse:
        self._find(pk)
        if self._refill():
            return self._page(building.without_errors(HandOverForm(request, request.POST)))
        return self._page(HandOverForm(request))

    def post(self, request: HttpRequest, pk: Any) -> HttpResponse:
        self._find(pk)
        form = HandOverForm(request, request.POST)
        if not form.is_valid():
            return self._page(form)
        task, to, note = self.row.task, form.cleaned_data["to"], form.cleaned_data["note"]

        def add_and_comment() -> None:
            engine.add_approver(task, to, by=request.user)
            if note:
                engine.comment(task, note, by=request.user)

        try:
            transact(alias(), add_and_comment)
        except InvalidInput as error:
            form.add_error(None, str(error))
        except PermissionDenied:
            form.add_error("to", _("%s has no vote in this approval.") % name_of(to))
        except Conflict:
            if not self._is_a_repeat(to, note):
                form.add_error("to", _("%s is among the approvers already.") % name_of(to))
        if form.errors:
            return self._page(form)
        say(request, _("You asked %s to approve this too.") % name_of(to))
        return redirect(self._task_url)

    def _find(self, pk: Any) -> None:
        """Set `self.row`, or raise `Http404` if the task is not the user's or takes nobody more."""
        row = deciding.known_rows(self.request, [pk]).get(pk)
        if row is None or not row.task._takes_more_approvers:
            raise Http404
        self.row = row

    def _is_a_repeat(self, to: Any, note: str) -> bool:
        """Say whether the user has added this approver with this note, as by a double click."""
        task: Task = self.row.task
        by = self.request.user.pk
        additions = story.events_about(task, "approver_added").filter(actor=by)
        if not any(str(event.data["assignee_id"]) == str(to.pk) for event in additions):
            return False
        comments = story.events_of(task.instance.root).filter(kind="commented", actor=by)
        return not note or any(event.data["text"] == note for event in comments)

    @property
    def _task_url(self) -> str:
        return reverse("orchestra:task", args=[self.row.task.pk]) + list_query_string(self.request)

    def _page(self, form: HandOverForm) -> HttpResponse:
        """Render the form, or redirect to the task if the user may no longer act on it."""
        request, task = self.request, self.row.task
        tasks = rows.tasks_of(request).filter(pk=task.pk)
        if not tasks._actionable_by(request.user, task.instance.tenant).exists():
            if form.is_bound:
                warn(request, _("No approver was added."))
                quote(request, [note] if (note := form.data.get("note", "").strip()) else [])
            return redirect(self._task_url)  # Its own page says what has become of it.
        context = {
            "row": self.row,
            "form": form,
            "task_url": self._task_url,
            "colleagues": colleagues.suggestions(request),
            "unsent": self._unsent,
        }
        return TemplateResponse(request, "orchestra/add_approver.html", context)
