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
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.models import Task, eligibility
from orchestra.models.delegation import Delegation
from orchestra.models.task import can_have_tasks
from orchestra.reading.inbox import rows
from orchestra.reading.inbox.paging import MOST_SEARCHED, Page, page_of
from orchestra.reading.narration import people
from orchestra.store.database import alias
from orchestra.words import listed, name_of, spoken

MOST_COUNTED = 500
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
    def __init__(self, request: Any, wanted: Mapping[str, Any]) -> None:
        """`wanted` may have `q`, `workflow`, `show`, `sort` and `page`."""
        given = {name: str(value).replace("\0", "") for name, value in wanted.items()}
        self.query = given.get("q", "").strip()[:200]
        self.workflow = given.get("workflow", "")
        self.show = given["show"] if given.get("show") in SHOWS else "all"
        self.sort = given["sort"] if given.get("sort") in SORTS else "oldest"
        self.search_is_partial = False
        self._page = given.get("page", "")
        self._user = request.user
        self._tasks = rows.tasks_of(request).filter(token__paused=False)
        self._tenant = tenancy.sole_tenant(request)
        self._access = self._tasks.open()._access(self._user, self._tenant)

    @cached_property
    def delegations(self) -> list[Delegation]:
        """Those in which the user is standing in now."""
        users = eligibility.active_users(self._tenant)
        in_force = Delegation.objects.using(alias()).in_force(users)
        return list(in_force.filter(to=self._user.pk).select_related("user").order_by("pk"))

    @cached_property
    def counts(self) -> Counts:
        found = set()
        are_partial = False
        for way in self._ways:
            columns = way.values_list("pk", "workflow", "due_at", "assignee")
            some = list(columns.order_by("pk")[: MOST_COUNTED + 1])
            are_partial |= len(some) > MOST_COUNTED
            found |= set(some[:MOST_COUNTED])
        now = timezone.now()
        return Counts(
            all=len(found),
            overdue=sum(due_at is not None and due_at <= now for _, _, due_at, _ in found),
            mine=sum(assignee == self._user.pk for *_, assignee in found),
            by_workflow=Counter(workflow for _, workflow, *_ in found),
            are_partial=are_partial,
        )

    @property
    def workflows(self) -> list[tuple[str, str, int]]:
        """List the workflows to filter by, each with its label and its count."""
        names = {*self.counts.by_workflow, *filter(None, [self.workflow])}
        if self.counts.are_partial:
            names |= {found.name for found in catalogue.all() if _has_tasks(found)}
        labels = {name: spoken(catalogue.label(name)) for name in names}
        counts = self.counts.by_workflow
        return [(n, labels[n], counts.get(n, 0)) for n in sorted(names, key=labels.__getitem__)]

    def page(self) -> Page:
        """Give the page that was asked for, of `Row`s."""
        if self.query:
            ids = self._first(MOST_SEARCHED + 1)
            self.search_is_partial = len(ids) > MOST_SEARCHED
            found = [row for row in self._load(ids[:MOST_SEARCHED]) if row.matches(self.query)]
            page = page_of(lambda count: found[:count], self._page)
        else:
            page = page_of(self._first, self._page)
            page = page._replace(rows=self._load(page.rows))
        self._note_stand_ins(page.rows)
        return page

    def follows(self, task: Task, other: Task) -> bool:
        """Say whether one task comes later in this order than another."""
        if self.sort == "due" and task.due_at != other.due_at:
            return other.due_at is not None and (task.due_at is None or task.due_at > other.due_at)
        return task.pk < other.pk if self.sort == "newest" else task.pk > other.pk

    @cached_property
    def _ways(self) -> list[QuerySet[Task]]:
        """Each finds a part of the tasks by an index, as one query for them all could not."""
        if not can_have_tasks(self._user):
            return []
        return [self._tasks.filter(part) for part in self._access.may_act_in_parts()]

    def _first(self, count: int) -> list[Any]:
        found: set[tuple[datetime | None, Any]] = set()
        for way in self._ways:
            for ordered in self._in_order(self._filtered(way)):
                found |= set(ordered.values_list("due_at", "pk")[:count])
        if self.sort == "due":
            dated = sorted(row for row in found if row[0] is not None)
            undated = sorted(id for due_at, id in found if due_at is None)
            return [*(id for _, id in dated), *undated][:count]
        return sorted((id for _, id in found), reverse=self.sort == "newest")[:count]

    def _filtered(self, tasks: QuerySet[Task]) -> QuerySet[Task]:
        if self.workflow:
            tasks = tasks.filter(workflow=self.workflow)
        if self.show == "overdue":
            return tasks.filter(due_at__lte=timezone.now())
        return tasks.filter(assignee=self._user.pk) if self.show == "mine" else tasks

    def _in_order(self, tasks: QuerySet[Task]) -> list[QuerySet[Task]]:
        if self.sort == "due":
            dated = tasks.filter(due_at__isnull=False).order_by("due_at", "pk")
            return [dated, tasks.filter(due_at=None).order_by("pk")]
        return [tasks.order_by("-pk" if self.sort == "newest" else "pk")]

    def _load(self, ids: list[Any]) -> list[rows.Row]:
        tasks = rows.with_details(Task.objects.using(alias()).all()).in_bulk(ids)
        return rows.rows_for([tasks[id] for id in ids if id in tasks])

    def _note_stand_ins(self, shown: list[rows.Row]) -> None:
        if not self.delegations or not shown:
            return
        tasks = Task.objects.using(alias()).filter(pk__in=[row.task.pk for row in shown])
        own = set(tasks.filter(self._access.may_act_alone()).values_list("pk", flat=True))
        absent = {delegation.user_key: name_of(delegation.user) for delegation in self.delegations}
        for row in shown:
            if row.task.pk not in own:
                row.stands_in_for = _whose(row.task, absent)


def _whose(task: Task, absent: people.Names) -> str:
    """Name the absent user whose task it is, or if it comes through a group, all who may be."""
    keys = [task._held_for(), str(task.assignee_id), *task._offer().users]
    named = [absent[key] for key in keys if key in absent]
    return named[0] if named else listed(absent.values(), gettext("or"))


def _has_tasks(definition: Definition) -> bool:
    return any(node["kind"] == "task" for node in definition.nodes.values())
