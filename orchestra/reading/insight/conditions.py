"""Filters for the instances behind each figure, shared by the figures and their linked lists."""

from datetime import timedelta
from typing import Any

from django.db.models import F, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.lookups import IsNull
from django.utils import timezone

from orchestra.core.kernel.vocabulary import LIVE_INSTANCE, LIVE_TASK
from orchestra.models import Event, Task, WorkflowVersion
from orchestra.models.version import nodes_of
from orchestra.reading.insight.periods import Period
from orchestra.store.database import alias

FAILURES = (Event.Kind.STEP_FAILED, Event.Kind.INCIDENT_OPENED)


def started_in(period: Period) -> Q:
    return Q(created_at__gte=period.start, created_at__lt=period.end)


def finished_in(period: Period) -> Q:
    # The last condition follows from the others, and lets the index on starts serve.
    return Q(ended_at__gte=period.start, ended_at__lt=period.end, created_at__lt=period.end)


def open_since(period: Period) -> Q:
    """Match the instances that are still open, and started in the period or before it."""
    return Q(status__in=LIVE_INSTANCE, created_at__lt=period.end)


def took_at_least(duration: timedelta) -> Q:
    return Q(ended_at__gte=F("created_at") + duration)


def was_late(versions: QuerySet[WorkflowVersion]) -> Q:
    """Match instances that timed out, had a node time out, or had a task open after it was due.

    `versions` has all those that the instances may have been on.
    """
    nodes = [
        node
        for hash in versions.values_list("pk", flat=True)
        for node in nodes_of(alias(), hash).values()
    ]
    timeouts = {n["id"] for n in nodes if n["kind"] == "timeout" and n.get("interrupt", True)}
    late = Q(status="timed_out")
    # Each subquery is added only if some version of the workflow could match it.
    if any(node["kind"] == "task" for node in nodes):
        is_overdue = Q(status__in=LIVE_TASK, due_at__lte=timezone.now())
        late |= _has(Task.objects.filter(Q(completed_at__gt=F("due_at")) | is_overdue))
    if timeouts:
        late |= _has(Event.objects.filter(kind=Event.Kind.TIMER_FIRED, node__in=timeouts))
    return late


def visited(ids: list[str], *, times: int = 1) -> Q:
    return _has(Event.objects.filter(kind=Event.Kind.NODE_ENTERED, node__in=ids), times)


def failed_at(ids: list[str]) -> Q:
    return _has(Event.objects.filter(kind__in=FAILURES, node__in=ids))


def _has(rows: QuerySet[Any], count: int = 1) -> Q:
    """Match instances that have at least `count` of these rows.

    It avoids `Exists`, which PostgreSQL may answer by reading the whole table.
    """
    own = rows.filter(instance=OuterRef("pk")).order_by().values(found=Value(1))
    # The subquery gives 1 if a row number `count` exists, and otherwise null.
    return Q(IsNull(Subquery(own[count - 1 : count]), False))
