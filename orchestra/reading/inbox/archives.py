"""One user's own requests, and the tasks that they have decided.

A parameter named `request` is the HTTP request. Any other request is a root instance, as the inbox
shows it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery

from orchestra import tenancy
from orchestra.models import Event, Instance, eligibility
from orchestra.reading.inbox import rows
from orchestra.reading.inbox.paging import MAX_SEARCHED, Page, matches, page_of
from orchestra.reading.narration import subjects
from orchestra.reading.narration.standing import Standing, standings
from orchestra.store.database import alias
from orchestra.words import name_of, spoken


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

    def _page(self, queryset: QuerySet[Any], search: Callable[[list[Any]], list[Any]]) -> Page:
        """Return the requested page. With a search term, `search` filters the newest rows first."""
        if not self.query:
            return page_of(lambda count: list(queryset[:count]), self._number)
        newest = list(queryset[: MAX_SEARCHED + 1])
        self.search_is_partial = len(newest) > MAX_SEARCHED
        hits = search(newest[:MAX_SEARCHED])
        return page_of(lambda count: hits[:count], self._number)


class Decisions(Archive):
    """The tasks that the user has completed."""

    def page(self) -> Page:
        decided = rows.tasks_of(self._request).completed_by(self._request.user)
        tasks = self._in_own_tenants(decided, "instance__tenant")
        page = self._page(rows.with_details(tasks).order_by("-completed_at"), self._search)
        return page._replace(rows=rows.decided_rows_for(page.rows))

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
        page = self._page(self._in_own_tenants(mine, "tenant"), self._search)
        subjects.load_subjects(page.rows)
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
        subjects.load_subjects(instances)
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
        event.instance_id: name_of(event.actor) if event.actor else event.actor_name
        for event in last.select_related("actor").defer("data")
        if event.actor_id != user.pk
    }
