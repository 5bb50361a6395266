"""The page on which a task is handed to a colleague.

Here, to hand over is to reassign a task. It is unrelated to a turn's handing over to a worker.
"""

from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views import View

from orchestra import engine
from orchestra.engine.forms import building
from orchestra.engine.verbs.comments import MAX_TEXT
from orchestra.exceptions import Conflict
from orchestra.inbox.base import PageMixin, list_query_string, rendering_of, say, warn
from orchestra.models import Task
from orchestra.models.fields import digest
from orchestra.reading.inbox import colleagues, deciding, rows
from orchestra.reading.narration import story
from orchestra.store import participants
from orchestra.store.database import alias, transact
from orchestra.words import name_of


class HandOverForm(colleagues.ColleagueForm):
    to = colleagues.ColleagueField(
        label=gettext_lazy("Colleague"), help_text=gettext_lazy("A login name or e-mail address.")
    )
    note = forms.CharField(
        label=gettext_lazy("Note"),
        help_text=gettext_lazy("Optional. Everyone who takes part in the request sees it."),
        required=False,
        max_length=MAX_TEXT,
        widget=forms.Textarea({"rows": 3}),
    )

    def clean_to(self) -> Any:
        to = self.cleaned_data["to"]
        if to.pk == self.request.user.pk:
            raise forms.ValidationError(_("That is you. Choose a colleague."))
        return to


def hand_over(task: Task, to: Any, note: str, by: Any, once: str) -> None:
    """Assign a task to the user `to`, and add `note` as a comment, in one transaction.

    `by` is the user who acts. `once` identifies the form's rendering, and keeps a repeated post
    from commenting twice.
    """

    def both() -> None:
        # Whoever hands on a task that is open to anyone is no participant, until they claim it.
        if note and not participants.includes(task.instance.root, by):
            engine.claim(task, by=by)
        # The comment goes first, while `by` still has the task.
        if note:
            engine.comment(task, note, idempotency_key=digest(once, note) if once else None, by=by)
        engine.assign(task, to, by=by)

    transact(alias(), both)


def _has_handed_over(task: Task, by: Any, to: Any) -> bool:
    """Say whether `by` has already given the task to `to`, as after a double click."""
    assignments = story.events_about(task, "task_assigned").filter(actor=by.pk)
    return task.assignee_id == to.pk and assignments.exists()


class ColleaguePage(PageMixin, View):
    """A page on which the user names a colleague for one of their tasks, with a note."""

    template_name: str
    row: rows.Row
    _refills_its_form = True

    def get(self, request: HttpRequest, pk: Any) -> HttpResponse:
        self._find(pk)
        if self._refill():
            return self._page(building.without_errors(HandOverForm(request, request.POST)))
        return self._page(HandOverForm(request))

    def _find(self, pk: Any) -> None:
        """Set `self.row` to that of a task that is or was the user's, or raise `Http404`."""
        if (row := deciding.known_rows(self.request, [pk]).get(pk)) is None:
            raise Http404
        self.row = row

    @property
    def _task_url(self) -> str:
        return reverse("orchestra:task", args=[self.row.task.pk]) + list_query_string(self.request)

    def _page(self, form: HandOverForm) -> HttpResponse:
        """Render the form, or redirect to the task if the user may no longer act on it."""
        request, task = self.request, self.row.task
        tasks = rows.tasks_of(request).filter(pk=task.pk)
        if not tasks._actionable_by(request.user, task.instance.tenant).exists():
            if form.is_bound:
                self._say_nothing_was_done(form.data.get("note", "").strip())
            return redirect(self._task_url)  # Its own page says what has become of it.
        context = {
            "row": self.row,
            "task": task,
            "form": form,
            "task_url": self._task_url,
            "colleagues": colleagues.suggestions(request),
            "unsent": self._unsent,
        }
        return TemplateResponse(request, self.template_name, context)

    def _say_nothing_was_done(self, note: str) -> None:
        raise NotImplementedError


class HandOver(ColleaguePage):
    template_name = "orchestra/hand_over.html"

    def post(self, request: HttpRequest, pk: Any) -> HttpResponse:
        self._find(pk)
        row = self.row
        form = HandOverForm(request, request.POST)
        if not form.is_valid():
            return self._page(form)
        to = form.cleaned_data["to"]
        note = form.cleaned_data["note"]
        try:
            if not _has_handed_over(row.task, request.user, to):
                hand_over(row.task, to, note, request.user, rendering_of(request))
        except (Conflict, PermissionDenied):
            # The other post of a double click may have won the race, so the task is read again.
            self._find(pk)
            if not _has_handed_over(self.row.task, request.user, to):
                form.add_error("to", _("%s may not be given this task.") % name_of(to))
                return self._page(form)
        parts = {"task": row.label, "what": row.about, "to": name_of(to)}
        say(self.request, _("%(task)s: You handed “%(what)s” to %(to)s.") % parts)
        return redirect(reverse("orchestra:tasks") + list_query_string(request))

    def _say_nothing_was_done(self, note: str) -> None:
        unsent = " " + _("Your note was not sent: %s") % note if note else ""
        warn(self.request, _("The task was not handed over.") + unsent)
