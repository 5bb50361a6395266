"""The page of one task."""

from contextlib import suppress
from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import resolve_url
from django.template.response import TemplateResponse
from django.utils.datastructures import MultiValueDict
from django.utils.translation import gettext as _
from django.views import View

from orchestra import engine, log
from orchestra.core.kernel.triggers.base import Blocked
from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.engine.facts import revisions
from orchestra.engine.facts.revisions import Revision
from orchestra.engine.facts.showing import Showing
from orchestra.engine.forms import building, task_forms
from orchestra.engine.forms.building import AnyForm
from orchestra.engine.verbs.tasks import keep_typing
from orchestra.exceptions import Changed, Conflict, InvalidInput
from orchestra.formats.forms.submissions import UPDATE
from orchestra.inbox import drafts, task_page, unsent
from orchestra.inbox.base import (
    PageMixin,
    list_query_string,
    say,
    template_names_for,
    url_or_blank,
    warn,
)
from orchestra.inbox.requests import send_comment
from orchestra.models import Task
from orchestra.reading.inbox import deciding, rows
from orchestra.reading.narration import subjects
from orchestra.reading.narration.fates import fate_of
from orchestra.words import labelled, listed, quoted, spoken


class Refused(Exception):
    """Nothing was done. The page is shown again as it was posted, with this message."""


class TaskMixin(PageMixin):
    """Makes a `View` show and complete the task whose id is `pk` in its URL."""

    template_name: str | None = None
    success_url = "orchestra:tasks"
    task: Task
    _revision: str  # What the page that is being shown, or was posted, says of the task.
    _refills_its_form = True

    def get(self, request: HttpRequest, pk: Any, **kwargs: Any) -> HttpResponse:
        is_refilled = self._refill()
        try:
            self._find(pk)
            if is_refilled:
                return self._as_it_was_posted()
            return self._page(engine.task_form(self.task, user=request.user))
        except Conflict as error:
            return self._gone_page(error)

    def post(self, request: HttpRequest, pk: Any, **kwargs: Any) -> HttpResponse:
        """Complete the task, or handle another of the page's buttons, such as Claim or Comment."""
        action = request.POST.get("_action")
        outcome = request.POST.get("outcome") or None
        try:
            self._find(pk)
            try:
                if UPDATE in request.POST:
                    return self._updated()
                return self._run_action(action) if action else self._complete(outcome)
            except Changed as changed:
                return self._ask_again(changed)
            except (InvalidInput, ValidationError, Refused) as error:
                return self._page_with_error(outcome, error)
        # This is the outer handler because showing the form again can be refused too.
        except (Conflict, PermissionDenied) as error:
            return self._answer_refusal(action, outcome, error)

    def get_success_url(self) -> str:
        """Return where to go afterwards.

        That is a subclass's `success_url`, or else the user's next task in this request, the next
        in their list if they have asked for that, or the list.
        """
        if self.success_url != TaskMixin.success_url:
            return resolve_url(self.success_url)
        goes_on = self.request.POST.get("_then") == "next"
        if (sequel := self._sequel()) and (url := url_or_blank("task", sequel.pk)):
            say(self.request, _("This request still needs you for “%s”.") % spoken(sequel.label))
            return url + list_query_string(self.request, **({"then": "next"} if goes_on else {}))
        if goes_on and (url := url_or_blank("next")):
            return url + list_query_string(self.request, then="next", after=self.task.pk)
        return resolve_url(self.success_url) + list_query_string(self.request)

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return (
            task_page.context(self.request, self.task) | {"task_revision": self._revision} | context
        )

    def get_template_names(self) -> list[str]:
        """Return `template_name` if set, or else the node's, workflow's and default templates."""
        names = template_names_for(self.task.workflow, "task.html", self.task.node)
        return [self.template_name] if self.template_name else names

    def _find(self, pk: Any) -> None:
        """Set `self.task` to the task `pk`, and check that the user can act on it.

        Raise `Http404` if the task was never the user's, and `Conflict` if the user cannot act now.
        """
        tasks = rows.tasks_of(self.request).filter(pk=pk)
        known = tasks._known_to(self.request.user).select_related("instance", "token")
        if (task := known.first()) is None:
            raise Http404
        self.task = task
        if not tasks._actionable_by(self.request.user, task.instance.tenant).exists():
            raise Conflict
        # The revision is made before all else is read, so that it is never the newer of the two.
        self._revision = self.request.POST.get(revisions.FIELD) or revisions.of_task(
            task, self.request.user
        )

    def _sequel(self) -> Task | None:
        """Return the task in the same request to which the user goes on, having completed this."""
        task, user = self.task, self.request.user
        if task.completed_by_id != user.pk:
            return None
        return deciding.next_in_the_request(task.instance.root, user, since=task.completed_at)

    def _as_it_was_posted(self) -> HttpResponse:
        """Show the page with what the user had sent after their session lapsed, to be confirmed."""
        user = self.request.user
        if revision := self._posted_revision():
            try:
                revision.check(Showing([self.task], with_names=True), self.task, user)
            except Changed as changed:
                return self._ask_again(changed)
        if (form := self._posted_form()) is None:
            return self._page(engine.task_form(self.task, user=user))
        return self._page(building.without_errors(form))

    def _complete(self, outcome: str | None) -> HttpResponse:
        self._refuse_to_drop_a_comment()
        [row] = rows.rows_for([self.task])
        answers: dict[str, Any] = {}
        if task_forms.form_class(self.task) is not None:
            answers = {"data": self.request.POST, "files": self._form_files()}
        posted = self.request.POST.get(revisions.FIELD) or None
        engine.complete(self.task, outcome, revision=posted, by=self.request.user, **answers)
        say(self.request, deciding.confirmation(row))
        return HttpResponseRedirect(self.get_success_url())

    def _ask_again(self, changed: Changed) -> HttpResponse:
        """Show the task as it is now, with what has changed and with what the user had typed."""
        user = self.request.user
        self._find(self.task.pk)
        if (form := self._posted_form()) is not None:
            typed = drafts.typed_into(form, self._posted_revision())
            draft = task_forms.draft_of(self.task, user)
            # Another tab has saved a draft since. A formset's rows cannot be mixed with those.
            if self.request.POST.get("_draft") != drafts.version_of(draft):
                typed = (typed or draft) if building.is_formset(form) else draft | typed
            if typed != draft:
                keep_typing(self.task, typed, by=user)
                self._find(self.task.pk)
        # The site's code may make such a value anew each time, and must not refuse every answer.
        suggestions = [change.key for change in changed.changes if change.is_a_suggestion]
        self._revision = revisions.of_task(self.task, user, without=suggestions)
        changes = task_page.in_words(changed.changes)
        return self._page(engine.task_form(self.task, user=user), changes=changes)

    def _posted_revision(self) -> Revision | None:
        with suppress(Changed, InvalidInput):
            return Revision.read(self.request.POST.get(revisions.FIELD), self.task.pk)
        return None

    def _warn_of_changes(self, revision: Revision) -> None:
        """Say what has changed, since the redirect will show the task as it is now."""
        changes = revision.changes(
            Showing([self.task], with_names=True), self.task, self.request.user
        )
        if labels := listed(
            (quoted(one.label) for one in revisions.worth_showing(changes)), _("and")
        ):
            warn(self.request, _("Someone has changed %s since you opened this page.") % labels)

    def _updated(self) -> HttpResponse:
        """Redraw an analyst's form with the fields and rows that its posted answers call for.

        Such a form comes from a form file. Nothing is saved, and no errors are shown.
        """
        form = self._posted_form()
        return self._page(None if form is None else building.without_errors(form))

    def _run_action(self, action: str) -> HttpResponse:
        """Handle any button other than an outcome, and keep what was typed as a draft."""
        form = self._posted_form()
        if action == "add_row" and building.is_formset(form):
            more = drafts.with_another_row(form, self.request.POST)
            form = engine.task_form(self.task, more, user=self.request.user)
            return self._page(building.without_errors(form))
        if action != "comment":
            self._refuse_to_drop_a_comment()
        revision = self._posted_revision()
        typed = drafts.typed_into(form, revision)
        is_stale = self._check_for_a_newer_draft(action, typed)
        if action in ("claim", "draft") and self.task.assignee_id is None:
            engine.claim(self.task, by=self.request.user)  # A draft is its holder's.
        if action == "comment" and (error := send_comment(self.request, self.task)):
            raise Refused(error)
        # Any button saves changed typing, since the redirect would lose it. `is_stale` means that
        # nothing was typed here and a newer draft exists, which must not be erased.
        must_save = action == "draft" or typed != task_forms.draft_of(self.task, self.request.user)
        if form is not None and must_save and not is_stale:
            keep_typing(self.task, typed, by=self.request.user)
        if names := drafts.file_names(self._form_files()):
            files = listed((quoted(name) for name in names), _("and"))
            warn(self.request, _("A draft keeps no files. Please choose %s again.") % files)
        if revision:
            self._warn_of_changes(revision)
        return self._finish(action)

    def _finish(self, action: str) -> HttpResponse:
        """Do what is left of `action` once any draft is saved, and redirect.

        That is to open another page, to give the task back, or only to confirm the action.
        """
        here = self.request.get_full_path()
        pages = {"hand_over": "hand-over", "add_approver": "add-approver"}
        if action in pages and (url := url_or_blank(pages[action], self.task.pk)):
            return HttpResponseRedirect(url + list_query_string(self.request))
        if action == "unclaim":
            # The task may be unclaimed already, as after a double click.
            if self.task.assignee_id is not None:
                engine.unclaim(self.task, by=self.request.user)
            return self._given_back()
        confirmations = {
            "claim": _("You have claimed this task."),
            "draft": _("Your draft is saved."),
            "comment": _("Your comment has been sent."),
        }
        if action in confirmations:
            say(self.request, confirmations[action])
        return HttpResponseRedirect(here)

    def _given_back(self) -> HttpResponse:
        """Confirm that the task was given back, and redirect to the list."""
        [row] = rows.rows_for([self.task], rows.lost_to(self.request.user, [self.task]))
        parts = {"task": row.label, "what": row.about}
        sentence = _("%(task)s: You gave “%(what)s” back. What you typed is kept for you.")
        say(self.request, sentence % parts)
        return HttpResponseRedirect(self.get_success_url())

    def _check_for_a_newer_draft(self, action: str, typed: dict[str, Any]) -> bool:
        """Say whether another draft was saved after this page was rendered.

        If so, and this post has typing that would overwrite that draft, raise `Refused`.
        """
        draft = task_forms.draft_of(self.task, self.request.user)
        current = drafts.version_of(draft)
        # `_draft` is the version of the draft that the page showed. A site's own template may not
        # post it. Then only an explicit "draft" action may overwrite a saved draft.
        seen = self.request.POST.get("_draft", current if action == "draft" else "")
        if not draft or current in (seen, drafts.version_of(typed)):
            return False
        if typed:
            raise Refused(
                _(
                    "Another draft was saved after you opened this page. "
                    "Try again to replace it with what is here."
                )
            )
        return True

    def _refuse_to_drop_a_comment(self) -> None:
        """Raise `Refused` if the post has a comment or attachment that this action would lose."""
        if self.request.POST.get("_comment", "").strip() or "_files" in self.request.FILES:
            raise Refused(_("You have a comment that is not sent yet. Send or clear it first."))

    def _form_files(self) -> MultiValueDict[str, Any]:
        """Return the files uploaded to the task's form, without a comment's attachments."""
        files = drafts.rewound(self.request.FILES)
        return MultiValueDict({name: files.getlist(name) for name in files if name != "_files"})

    def _posted_form(self, outcome: str | None = None) -> AnyForm | None:
        """Return the task's form bound to the post, or None if it has none or cannot be bound."""
        data = self.request.POST
        user = self.request.user
        try:
            return engine.task_form(self.task, data, self._form_files(), outcome=outcome, user=user)
        except InvalidInput:  # It was not posted from the formset's own page.
            return None

    def _page_with_error(self, outcome: str | None, error: Exception) -> HttpResponse:
        """Show the page again as it was posted, with the form's errors or the message."""
        form = self._posted_form(outcome)
        if form is None:
            return self._page(engine.task_form(self.task, user=self.request.user), str(error))
        if not isinstance(error, ValidationError):
            # The error is not about the fields, so a half-filled form is not marked as wrong.
            return self._page(building.without_errors(form), str(error))
        # An invalid form shows its own errors. If it is valid, the error came from elsewhere, and
        # needs the page's message.
        return self._page(form, " ".join(error.messages) if form.is_valid() else "", invalid=True)

    def _page(
        self,
        form: AnyForm | None,
        error: str = "",
        invalid: bool = False,
        changes: list[Any] | None = None,
    ) -> HttpResponse:
        """Render the task's page. `error` is a message, and `invalid` means validation failed.

        With `changes`, even none, the page says that an answer was refused as out of date.
        """
        context = self.get_context_data(
            form=form,
            error=error,
            has_changed=changes is not None,
            changes=changes,
            has_errors=invalid and not error,
            is_formset=building.is_formset(form),
            dropped_files=drafts.file_names(self.request.FILES),
            unsent=self._unsent,
        )
        status = 409 if changes is not None else 400 if error else 200
        return TemplateResponse(self.request, self.get_template_names(), context, status=status)

    def _answer_refusal(
        self, action: str | None, outcome: str | None, error: Exception
    ) -> HttpResponse:
        """Respond to a post that was refused, with the page that says why.

        A post that only repeats a completion, claim or giving back that worked, as after a double
        click, is answered as a success.
        """
        user = self.request.user
        self.task.refresh_from_db()
        # A post with no action is a completion.
        if not action and deciding.is_repeat(self.task, user, outcome):
            if deciding.has_other_answers(self.task, self.request.POST, self._form_files()):
                warn(self.request, _("Your earlier answers stand. These were not saved."))
                return self._gone_page(error)
            [row] = rows.rows_for([self.task])
            say(
                self.request,
                labelled(f"{row.label}, {quoted(row.about)}", fate_of(self.task, user)),
            )
            return HttpResponseRedirect(self.get_success_url())
        moves = self.task.instance.events.filter(kind__in=["task_unclaimed", "task_assigned"])
        last = moves.filter(data__task=self.task.pk).last()
        if action == "unclaim" and last and last.actor_id == user.pk:
            return self._given_back()
        if action == "claim" and self.task.assignee_id == user.pk:
            return self._finish(action)
        return self._gone_page(error)

    def _gone_page(self, error: Exception) -> HttpResponse:
        """Render the page that says why the user cannot act on the task."""
        lost = rows.lost_to(self.request.user, [self.task])
        context = task_page.summary(self.request, self.task, lost)
        is_blocked = isinstance(error, Blocked) and not subjects.is_deleted(self.task.instance)
        if is_blocked:
            log.failure("task_blocked", str(error), self.task.instance_id, self.task.node)
        # Only a participant may read the request's later values.
        may_read = context["request_url"] and self.task.status == Task.Status.CANCELLED
        if may_read and (revision := self._posted_revision()):
            context["changes"] = task_page.in_words(revision.changes_of_facts(self.task))
        if context["request_url"] and self.task.status not in LIVE_TASK:
            context["sequel"] = deciding.next_in_the_request(context["root"], self.request.user)
        context |= {
            "blocked": is_blocked,
            "fate": deciding.why_refused(self.task, self.request.user, error),
            "typed": (self._unsent or unsent.posted_to(self.request)).texts,
            "unsent": self._unsent,
        }
        return TemplateResponse(self.request, "orchestra/gone.html", context, status=409)


class TaskView(TaskMixin, View):
    pass
