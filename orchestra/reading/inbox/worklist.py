"""One user's open tasks: counted, filtered, sorted and searched, without reading everyone's."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext

from orchestra import tenancy
from orchestra.definition.catalogue import WorkflowLabels, catalogue
from orchestra.definition.definitions import Definition
from orchestra.models import Task, eligibility
from orchestra.models.delegation import Delegation
from orchestra.models.task import can_have_tasks
from orchestra.reading.inbox import rows
from orchestra.reading.inbox.paging import MAX_SEARCHED, Page, page_of
from orchestra.reading.narration import people
from orchestra.store.database import alias
from orchestra.words import listed, name_of, spoken

MAX_COUNTED = 500
SHOWS = ("all", "overdue", "mine")
SORTS = ("oldest", "newest", "due")


@dataclass(frozen=True)
class Counts:
    all: int
    overdue: int
    mine: int  # Claimed by the user, or assigned to them.
    by_workflow: dict[str, int]
    are_partial: bool  # There are more tasks than were counted.


class Worklist:
    def __init__(self, request: Any, parameters: Mapping[str, Any]) -> None:
        """Read the filters from `parameters`: any of `q`, `workflow`, `show`, `sort` and `page`."""
        given = {name: str(value).replace("\0", "") for name, value in parameters.items()}
        self.query = given.get("q", "").strip()[:200]
        self.workflow = given.get("workflow", "")
        self.show = given["show"] if given.get("show") in SHOWS else "all"
        self.sort = given["sort"] if given.get("sort") in SORTS else "oldest"
        self.search_is_partial = False
        self._page = given.get("page", "")
        self._user = request.user
        # A task's token is paused while its instance is suspended.
        self._tasks = rows.tasks_of(request).filter(token__paused=False)
        self._tenant = tenancy.sole_tenant(request)
        self._access = self._tasks.open()._access(self._user, self._tenant)

    @cached_property
    def delegations(self) -> list[Delegation]:
        """The delegations under which the user is standing in for someone now."""
        users = eligibility.active_users(self._tenant)
        in_force = Delegation.objects.using(alias()).in_force(users)
        return list(in_force.filter(to=self._user.pk).select_related("user").order_by("pk"))

    @cached_property
    def counts(self) -> Counts:
        """The numbers for the tabs. Each of `_querysets` is counted up to `MAX_COUNTED`."""
        counted = set()
        are_partial = False
        for queryset in self._querysets:
            columns = queryset.values_list("pk", "workflow", "due_at", "assignee")
            batch = list(columns.order_by("pk")[: MAX_COUNTED + 1])
            are_partial |= len(batch) > MAX_COUNTED
            counted |= set(batch[:MAX_COUNTED])
        now = timezone.now()
        return Counts(
            all=len(counted),
            overdue=sum(due_at is not None and due_at <= now for _, _, due_at, _ in counted),
            mine=sum(assignee == self._user.pk for *_, assignee in counted),
            by_workflow=Counter(workflow for _, workflow, *_ in counted),
            are_partial=are_partial,
        )

    @property
    def workflows(self) -> list[tuple[str, str, int]]:
        """List the workflows to filter by, each with its label and its count."""
        names = {*self.counts.by_workflow, *filter(None, [self.workflow])}
        if self.counts.are_partial:
            names |= {one.name for one in catalogue.all(self._tenant or "") if _has_tasks(one)}
        label_of = WorkflowLabels(self._tenant)
        labels = {name: spoken(label_of[name]) for name in names}
        counts = self.counts.by_workflow
        return [(n, labels[n], counts.get(n, 0)) for n in sorted(names, key=labels.__getitem__)]

    def page(self) -> Page:
        """Give the page that was asked for, of `Row`s."""
        if self.query:
            ids = self._first_ids(MAX_SEARCHED + 1)
            self.search_is_partial = len(ids) > MAX_SEARCHED
            hits = [row for row in self._load(ids[:MAX_SEARCHED]) if row.matches(self.query)]
            page = page_of(lambda count: hits[:count], self._page)
        else:
            page = page_of(self._first_ids, self._page)
            page = page._replace(rows=self._load(page.rows))
        self._mark_stand_in_rows(page.rows)
        return page

    def follows(self, task: Task, other: Task) -> bool:
        """Say whether `task` comes after `other` in this list's order."""
        if self.sort == "due" and task.due_at != other.due_at:
            return other.due_at is not None and (task.due_at is None or task.due_at > other.due_at)
        return task.pk < other.pk if self.sort == "newest" else task.pk > other.pk

    @cached_property
    def _querysets(self) -> list[QuerySet[Task]]:
        """Querysets that together hold the user's tasks.

        Each can use an index, which one query that joined them with OR could not.
        """
        if not can_have_tasks(self._user):
            return []
        return [self._tasks.filter(part) for part in self._access.may_act_in_parts()]

    def _first_ids(self, count: int) -> list[Any]:
        """Return the ids of the first `count` tasks in order, merged from all of `_querysets`."""
        keys: set[tuple[datetime | None, Any]] = set()
        for queryset in self._querysets:
            for ordered in self._in_order(self._filtered(queryset)):
                keys |= set(ordered.values_list("due_at", "pk")[:count])
        if self.sort == "due":
            dated = sorted(row for row in keys if row[0] is not None)
            undated = sorted(id for due_at, id in keys if due_at is None)
            return [*(id for _, id in dated), *undated][:count]
        return sorted((id for _, id in keys), reverse=self.sort == "newest")[:count]

    def _filtered(self, tasks: QuerySet[Task]) -> QuerySet[Task]:
        if self.workflow:
            tasks = tasks.filter(workflow=self.workflow)
        if self.show == "overdue":
            return tasks.filter(due_at__lte=timezone.now())
        return tasks.filter(assignee=self._user.pk) if self.show == "mine" else tasks

    def _in_order(self, tasks: QuerySet[Task]) -> list[QuerySet[Task]]:
        """Return ordered querysets. By due time there are two, so that undated tasks come last."""
        if self.sort == "due":
            dated = tasks.filter(due_at__isnull=False).order_by("due_at", "pk")
            return [dated, tasks.filter(due_at=None).order_by("pk")]
        return [tasks.order_by("-pk" if self.sort == "newest" else "pk")]

    def _load(self, ids: list[Any]) -> list[rows.Row]:
        tasks = rows.with_details(Task.objects.using(alias()).all()).in_bulk(ids)
        return rows.rows_for([tasks[id] for id in ids if id in tasks])

    def _mark_stand_in_rows(self, shown: list[rows.Row]) -> None:
        """Set `stands_in_for` on the rows that the user has only as a stand-in."""
        if not self.delegations or not shown:
            return
        tasks = Task.objects.using(alias()).filter(pk__in=[row.task.pk for row in shown])
        own = set(tasks.filter(self._access.may_act_alone()).values_list("pk", flat=True))
        absent = {delegation.user_key: name_of(delegation.user) for delegation in self.delegations}
        for row in shown:
            if row.task.pk not in own:
                row.stands_in_for = _absent_holder(row.task, absent)


def _absent_holder(task: Task, absent: people.Names) -> str:
    """Name the absent user on whose behalf a stand-in has a task.

    `absent` has the names, by key, of all the users for whom the stand-in acts. If the task names
    none of them directly, as when it is offered to a group, they are all listed with "or".
    """
    keys = [task._held_for(), str(task.assignee_id), *task._offer().users]
    named = [absent[key] for key in keys if key in absent]
    return named[0] if named else listed(absent.values(), gettext("or"))


def _has_tasks(definition: Definition) -> bool:
    return any(node["kind"] == "task" for node in definition.nodes.values())
