"""One user's own requests, and the tasks that they have decided.

A parameter named `request` is the HTTP request. Any other request is a root instance, as the inbox
shows it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from typing import Any

from django import forms
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import OuterRef, QuerySet, Subquery
from django.utils.translation import gettext as _
from django.utils.translation import pgettext_lazy

from orchestra import tenancy
from orchestra.models import Event, Instance, Task, eligibility, presentation
from orchestra.reading.inbox import rows
from orchestra.reading.inbox.paging import MAX_SEARCHED, Page, matches, page_of
from orchestra.reading.insight.periods import start_of
from orchestra.reading.narration import people, subjects
from orchestra.reading.narration.standing import Standing, standings
from orchestra.store.database import alias
from orchestra.words import merged_choices, spoken

NO_OUTCOME = "-"  # As a filter, it keeps the tasks that were completed with no outcome.
# The start and the end of any of these days can be converted to UTC.
_STORABLE = [MinValueValidator(date(1000, 1, 2)), MaxValueValidator(date(9999, 12, 29))]


@dataclass(frozen=True)
class RequestRow:
    standing: Standing
    title: str
    workflow: str
    commenter: str  # Who commented last on a live request, unless that is the user.


class Archive:
    """A list that is newest first, and can be searched."""

    def __init__(self, request: Any, parameters: Mapping[str, Any]) -> None:
        self.query = str(parameters.get("q", "")).strip()[:200]
        self.show = str(parameters.get("show", ""))
        self.search_is_partial = False
        self._request = request
        self._number = str(parameters.get("page", ""))

    def _in_own_tenants(self, queryset: QuerySet[Any], column: str) -> QuerySet[Any]:
        """Leave out the rows of tenants that the user has left. `column` holds a row's tenant."""
        if not eligibility.confines_to_tenants():
            return queryset
        tenant = tenancy.sole_tenant(self._request)
        all_tenants = queryset.order_by().values_list(column, flat=True).distinct()
        tenants = all_tenants if tenant is None else [tenant]
        own = eligibility.tenants_with(self._request.user, tenants, alias())
        return queryset.filter(**{f"{column}__in": own})

    def _page(
        self, first: Callable[[int], list[Any]], search: Callable[[list[Any]], list[Any]]
    ) -> Page:
        """Return the requested page. With a search term, `search` filters the newest rows first.

        `first(n)` must return the newest n rows.
        """
        if not self.query:
            return page_of(first, self._number)
        newest = first(MAX_SEARCHED + 1)
        self.search_is_partial = len(newest) > MAX_SEARCHED
        hits = search(newest[:MAX_SEARCHED])
        return page_of(lambda count: hits[:count], self._number)


class Days(forms.Form):
    """The first and the last day of a period, in the reader's time zone."""

    since = forms.DateField(
        label=pgettext_lazy("period", "From"), required=False, validators=_STORABLE
    )
    until = forms.DateField(
        label=pgettext_lazy("period", "To"), required=False, validators=_STORABLE
    )

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", _("The last day is before the first."))


class Decisions(Archive):
    """The tasks that the user has completed, and that stand-ins have completed for the user."""

    def __init__(self, request: Any, parameters: Mapping[str, Any]) -> None:
        """Read the filters from `parameters`: `q`, `outcome`, `since`, `until` and `page`."""
        super().__init__(request, parameters)
        self.outcome = str(parameters.get("outcome", "")).replace("\0", "")
        self.days = Days(parameters)
        self.is_filtered = any(parameters.get(name) for name in ("q", "outcome", "since", "until"))

    def page(self) -> Page:
        """Return the requested page of `Row`s. It is empty if the days are not valid."""
        if not self.days.is_valid():
            return Page([], 1, has_next=False)
        page = self._page(self._newest, self._search)
        shown = rows.decided_rows_for(page.rows)
        by_others = [row for row in shown if row.task.completed_by_id != self._request.user.pk]
        names = people.names_on(row.task for row in by_others)
        for row in by_others:
            row.decided_by = people.completer(row.task, names)
        return page._replace(rows=shown)

    @cached_property
    def outcomes(self) -> list[tuple[str, str]]:
        """List the outcomes to filter by: those of the newest decisions, and the chosen one."""
        used = set()
        for queryset in self._querysets:
            columns = ("workflow", "node", "outcome", "release_version")
            used |= set(queryset.values_list(*columns)[:MAX_SEARCHED])
        choices = []
        for workflow, node, outcome, release in sorted(used, key=repr):
            label = presentation.shown_node(workflow, release, node).outcome_label(outcome)
            choices.append((outcome or NO_OUTCOME, people.past_tense(outcome, label)))
        if self.outcome and self.outcome not in dict(choices):
            choices.append((self.outcome, people.past_tense(self._stored_outcome)))
        return sorted(merged_choices(choices), key=lambda choice: choice[1])

    @property
    def _stored_outcome(self) -> str:
        return "" if self.outcome == NO_OUTCOME else self.outcome

    @cached_property
    def _querysets(self) -> list[QuerySet[Task]]:
        """The user's own decisions and their stand-ins'. One query for both could use no index."""
        user = self._request.user
        tasks = rows.tasks_of(self._request).order_by("-completed_at", "-pk")
        parts = [tasks.completed_by(user), rows.decided_for(user, tasks)]
        return [self._in_own_tenants(part, "instance__tenant") for part in parts]

    def _newest(self, count: int) -> list[Task]:
        tasks: list[Any] = []
        for queryset in self._querysets:
            tasks += rows.with_details(self._filtered(queryset))[:count]
        return sorted(tasks, key=lambda task: (task.completed_at, task.pk), reverse=True)[:count]

    def _filtered(self, tasks: QuerySet[Task]) -> QuerySet[Task]:
        if self.outcome:
            tasks = tasks.filter(outcome=self._stored_outcome)
        if since := self.days.cleaned_data["since"]:
            tasks = tasks.filter(completed_at__gte=start_of(since))
        if until := self.days.cleaned_data["until"]:
            tasks = tasks.filter(completed_at__lt=start_of(until + timedelta(days=1)))
        return tasks

    def _search(self, tasks: list[Any]) -> list[Any]:
        return [row.task for row in rows.decided_rows_for(tasks) if row.matches(self.query)]


class Requests(Archive):
    """The requests that the user has started."""

    def page(self) -> Page:
        """Return the requested page of `RequestRow`s, newest first.

        A failed request that was redriven is left out, since the instance that resumed it is
        listed.
        """
        user = self._request.user
        mine = visible_requests(self._request).filter(started_by=user).order_by("-pk")
        mine = mine.exclude(status=Instance.Status.FAILED, successor__isnull=False)
        if self.show in ("open", "finished"):
            mine = mine.filter(ended_at__isnull=self.show == "open")
        mine = self._in_own_tenants(mine, "tenant")
        page = self._page(lambda count: list(mine[:count]), self._search)
        subjects.load_titles(page.rows)
        commenters = _last_commenters([row.pk for row in page.rows if not row.ended_at], user)
        shown = [
            RequestRow(
                standing,
                subjects.title_of(standing.instance),
                spoken(standing.instance.label),
                commenters.get(standing.instance.pk, ""),
            )
            for standing in standings(page.rows, user, tenancy.sole_tenant(self._request))
        ]
        return page._replace(rows=shown)

    def _search(self, instances: list[Any]) -> list[Any]:
        """Keep the instances whose title and workflow label contain the words of the search."""
        subjects.load_titles(instances)
        return [row for row in instances if matches(self.query, subjects.title_of(row), row.label)]


def visible_requests(request: Any) -> QuerySet[Instance]:
    """List the root instances of the HTTP request's tenant, whoever takes part in them."""
    roots = Instance.objects.using(alias()).filter(parent=None).defer("variables", "memo")
    return tenancy.confine(roots, request)


def _last_commenters(instance_ids: list[Any], user: Any) -> dict[Any, str]:
    """Map each instance's id to the author of its last comment, unless that is `user`."""
    comments = Event.objects.filter(instance=OuterRef("pk"), kind="commented").order_by("-sequence")
    requests = Instance.objects.using(alias()).filter(pk__in=instance_ids)
    ids = requests.annotate(last=Subquery(comments.values("pk")[:1])).values_list("last", flat=True)
    last = Event.objects.using(alias()).filter(pk__in=[id for id in ids if id is not None])
    return {
        event.instance_id: people.actor_of(event)
        for event in last.select_related("actor").defer("data")
        if event.actor_id != user.pk
    }
