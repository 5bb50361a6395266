"""Deciding the tasks that were ticked in the list, all with one outcome.

If their form needs answers for that outcome, such as a reason, a second page asks for them once.
"""

from collections import defaultdict
from contextlib import suppress
from uuid import UUID

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext
from django.views import View

from orchestra import engine
from orchestra.engine.forms import building, task_forms
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.inbox import unsent
from orchestra.inbox.base import PageMixin, list_query_string, quote, say, warn
from orchestra.inbox.lists import list_context
from orchestra.models import Task
from orchestra.reading.commits import NonAtomicMixin
from orchestra.reading.inbox import deciding, rows
from orchestra.reading.inbox.deciding import Result
from orchestra.reading.narration import people
from orchestra.words import labelled, listed, merged_choices, quoted

MAX_EXPLAINED = 5
# The second page posts the ids of the tasks that its form is for, and of those with another form.
ASKED, LATER = "_asked", "_later"


class DecideSeveral(NonAtomicMixin, PageMixin, View):
    _refills_its_form = True

    def get(self, request: HttpRequest) -> HttpResponse:
        """Redirect to the task list, or show again the page that a lapsed session had posted."""
        if not self._refill():
            return self._to_the_list()
        if ASKED not in request.POST:
            context = list_context(request) | {"unsent": self._unsent}
            return TemplateResponse(request, "orchestra/tasks.html", context)
        with suppress(InvalidInput):
            known = list(deciding.known_rows(request, self._ids(ASKED) + self._ids(LATER)).values())
            lost = rows.lost_to(request.user, [row.task for row in known])
            if groups := self._by_form([row.task for row in known if row.task.pk not in lost]):
                return self._ask(groups)
        self._quote_the_unsent()
        return self._to_the_list()

    def post(self, request: HttpRequest) -> HttpResponse:
        asked = self._ids(ASKED)
        ticked = self._ids(LATER if asked else "task")
        shown = {id: sent for id in asked + ticked if (sent := request.POST.get(f"revision-{id}"))}
        try:
            answered = deciding.decide_each(request, asked, self._outcome, shown, self._answers())
            results = answered + deciding.decide_each(request, ticked, self._outcome, shown)
        except InvalidInput as error:
            warn(request, str(error))
            return self._to_the_list()
        groups = self._by_form([one.task for one in results if one.task and one.needs_answers])
        waiting = {task.pk for group in groups for task in group}
        if not results:
            warn(request, _("Nothing was decided. Tick the tasks first."))
        self._confirm([one for one in results if one.is_done])
        self._explain([one for one in results if not one.is_done and one.id not in waiting])
        if any(not one.is_done and one.id not in waiting for one in answered):
            quote(request, unsent.posted_to(request).texts)
        return self._ask(groups, results) if groups else self._to_the_list()

    @property
    def _outcome(self) -> str | None:
        return self.request.POST.get("outcome") or None

    def _ids(self, name: str) -> list[UUID]:
        ids = []
        for id in self.request.POST.getlist(name):
            with suppress(ValueError):  # A value that is no id names no task, and is ignored.
                ids.append(UUID(id))
        return ids

    def _answers(self) -> QueryDict:
        """Return what was posted to the form on the second page."""
        answers = self.request.POST.copy()
        for name in self.request.POST:
            if name in (ASKED, LATER) or name.startswith("revision-"):
                del answers[name]
        return answers

    def _by_form(self, tasks: list[Task]) -> list[list[Task]]:
        """Group the tasks that ask the same. One that needs a page of its own is left out."""
        groups = defaultdict(list)
        for task in tasks:
            with suppress(Conflict, PermissionDenied):
                form = engine.task_form(task, outcome=self._outcome, user=self.request.user)
                fields = form.visible_fields() if form is not None else []
                if fields and not form.is_multipart() and not task_forms.is_all_secret(task):
                    # A form's labels and choices may depend on its task.
                    groups[type(form), str(form)].append(task)
        return list(groups.values())

    def _ask(self, groups: list[list[Task]], results: list[Result] | None = None) -> HttpResponse:
        """Render the page that asks once for the answers to the first group's form."""
        request = self.request
        tasks, later = groups[0], [task for group in groups[1:] for task in group]
        first = tasks[0]
        was_asked = first.pk in self._ids(ASKED)
        data = self._answers() if was_asked else None
        form = engine.task_form(first, data, outcome=self._outcome, user=request.user)
        error = ""
        if self._unsent and was_asked:
            building.without_errors(form)
        elif was_asked and form is not None and form.is_valid():
            # The form's own `save`, or something else that came after it, has refused.
            error = next((one.why_not for one in results or () if one.id == first.pk), "")
        revisions = {task.pk: request.POST.get(f"revision-{task.pk}", "") for task in tasks + later}
        choices = merged_choices(choice for task in tasks for choice in task.choices)
        context = {
            "rows": rows.rows_for(tasks),
            "later": later,
            "revisions": revisions.items(),
            "form": form,
            "outcome": self._outcome or "",
            "label": dict(choices).get(self._outcome or "", ""),
            "error": error,
            "has_errors": was_asked and not self._unsent,
            "unsent": self._unsent,
            "place": list_query_string(request),
        }
        return TemplateResponse(request, "orchestra/decide.html", context)

    def _confirm(self, done: list[Result]) -> None:
        """Add flash messages that name the tasks that were decided."""
        by_label = defaultdict(list)
        for result in done:
            assert result.task
            label = result.task._outcome_label
            by_label[label if people.is_reworded(self._outcome, label) else ""].append(result)
        for label, alike in by_label.items():
            count = ngettext("%d task", "%d tasks", len(alike)) % len(alike)
            names = listed((quoted(result.about) for result in alike), _("and"))
            decided = people.own_decision(self._outcome, count, label)
            say(self.request, labelled(decided, names) + ".")

    def _explain(self, undecided: list[Result]) -> None:
        for result in undecided[:MAX_EXPLAINED]:
            parts = {"what": result.about, "why": result.why_not}
            warn(self.request, _("“%(what)s” was left as it is. %(why)s") % parts)
        if (more := len(undecided) - MAX_EXPLAINED) > 0:
            warn(self.request, ngettext("So was %d more.", "So were %d more.", more) % more)

    def _to_the_list(self) -> HttpResponse:
        """Redirect to the task list, keeping its search, filters and page."""
        return redirect(reverse("orchestra:tasks") + list_query_string(self.request))
