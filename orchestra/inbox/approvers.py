"""The page on which the holder of an approval's task asks one more person."""

from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from orchestra import engine
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.inbox.base import quote, say, warn
from orchestra.inbox.handing_over import ColleaguePage, HandOverForm
from orchestra.models import Task
from orchestra.reading.narration import story
from orchestra.store.database import alias, transact
from orchestra.words import name_of


class AddApprover(ColleaguePage):
    template_name = "orchestra/add_approver.html"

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
        super()._find(pk)
        if not self.row.task._takes_more_approvers:
            raise Http404

    def _is_a_repeat(self, to: Any, note: str) -> bool:
        """Say whether the user has added this approver with this note, as by a double click."""
        task: Task = self.row.task
        by = self.request.user.pk
        additions = story.events_about(task, "approver_added").filter(actor=by)
        if not any(str(event.data["assignee_id"]) == str(to.pk) for event in additions):
            return False
        comments = story.events_of(task.instance.root).filter(kind="commented", actor=by)
        return not note or any(event.data["text"] == note for event in comments)

    def _say_nothing_was_done(self, note: str) -> None:
        warn(self.request, _("No approver was added."))
        quote(self.request, [note] if note else [])
