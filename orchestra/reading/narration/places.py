"""Finds what instances and their tokens wait for.

A place is a token that holds its instance up, with the reason. An instance's position is all its
places, with the one that best says where the instance stands (the lowest rank) first.

`standing` words the result for a requester, `waiting` words it for an operator, and `with_stage`
applies the same order in SQL. None of them classifies a token by itself.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any

from django.db.models import Case, Exists, F, OuterRef, QuerySet, When, Window
from django.db.models.functions import RowNumber
from django.utils import timezone

from orchestra.core.kernel.vocabulary import Role, Wait
from orchestra.models import Incident, Instance, Token
from orchestra.store.database import alias

MAX_ROWS = 50  # How many of an instance's tokens, or of its tasks, are read.
MAX_CALLS = 3  # Into how many of an instance's children a position looks.


class Reason(Enum):
    """Why a token is still at its node."""

    TASK = auto()
    INCIDENT = auto()
    SIGNAL = auto()
    MESSAGE = auto()
    CONDITION = auto()
    TIMER = auto()
    TIMER_OVERDUE = auto()  # Its time has come, and no sweep has fired it yet.
    SLEEP = auto()  # Of a function.
    CHILD = auto()
    CHILD_QUEUED = auto()
    CHILD_SUSPENDED = auto()
    CHILD_INCIDENT = auto()
    JOB_RUNNING = auto()
    JOB_DELAYED = auto()  # It is not due yet, as between two attempts.
    JOB_DUE = auto()


# When an instance is in several places, the lowest rank says where it stands. A task comes first,
# so that a reminder that is being sent, or has failed, does not hide the task.
_TASK_RANK, _INCIDENT_RANK, _EVENT_RANK, _JOB_RANK, _CONTAINER_RANK = range(5)
_EVENT_WAITS = (Wait.SIGNAL, Wait.MESSAGE, Wait.CONDITION, Wait.TIMER, Wait.CHILD)
# For other tokens.
_CONTAINER_WAITS = (Wait.SCOPE, Wait.RACE, Wait.ITEMS, Wait.SLOT, Wait.JOIN, Wait.CALLS)
_RANKS: dict[str, int] = {
    Wait.TASK: _TASK_RANK,
    **dict.fromkeys(_EVENT_WAITS, _EVENT_RANK),
    **dict.fromkeys(_CONTAINER_WAITS, _CONTAINER_RANK),
}
_CHILD_REASONS: dict[str, Reason] = {
    Instance.Status.QUEUED: Reason.CHILD_QUEUED,
    Instance.Status.SUSPENDED: Reason.CHILD_SUSPENDED,
}
_HELD_UP_BY_A_CHILD = (*_CHILD_REASONS.values(), Reason.CHILD_INCIDENT)


@dataclass
class Place:
    """A token that holds its instance up, and the reason."""

    token: Token
    reason: Reason


@dataclass
class Position:
    """Where one instance stands."""

    places: list[Place] = field(default_factory=list)  # In order of rank.
    timeouts: list[datetime | None] = field(default_factory=list)  # Of the nodes it waits at.

    def next_timeout(self, instance: Instance) -> datetime | None:
        """Return the soonest time at which the instance, or a node that it waits at, times out."""
        return min(filter(None, [*self.timeouts, instance.check_at]), default=None)


def live_tokens() -> QuerySet[Token]:
    """Return the live tokens, oldest first, without the for-each items that have not begun."""
    return Token.objects.using(alias()).live().exclude(waits_for=Wait.SLOT).order_by("pk")


def first_tokens_of(instances: Sequence[Instance]) -> QuerySet[Token]:
    """Return the oldest `MAX_ROWS` live tokens of each instance."""
    return first_of_each(live_tokens().filter(instance__in=instances).defer("locals"), "instance")


def first_of_each(
    rows: QuerySet[Any],
    group: str,
    order: str = "pk",
    limit: int = MAX_ROWS,
    *,
    within: str = "",
) -> QuerySet[Any]:
    """Keep the first `limit` rows for each value of the fields `group` and `within`."""
    partition = [F(name) for name in (group, within) if name]
    row_number = Window(RowNumber(), partition_by=partition, order_by=order)
    numbered: QuerySet[Any] = rows.annotate(row_number=row_number)
    return numbered.filter(row_number__lte=limit).order_by(order)


def positions(tokens: Iterable[Token], depth: int = 0) -> dict[Any, Position]:
    """Map each instance's id to its position, given live tokens.

    A watcher, or a token that only waits for other tokens, is no place unless it has an incident.
    One query reads the children's statuses. With `depth`, a position also takes on what holds up or
    times out in so many generations of descendants, at two more queries for each that there is.
    """
    by_instance: dict[Any, Position] = defaultdict(Position)
    for token in sorted(tokens, key=lambda token: (token.role == Role.ABANDONED, _rank(token))):
        position = by_instance[token.instance_id]
        if token.role == Role.WATCHER and token._notes.interrupts:
            position.timeouts.append(token.due_at)
        is_passive = token.role == Role.WATCHER or token.waits_for in _CONTAINER_WAITS
        if token.status == Token.Status.ERROR or not is_passive:
            position.places.append(Place(token, _reason(token)))
    _look_up_children(by_instance.values(), depth)
    return by_instance


def _look_up_children(callers: Iterable[Position], depth: int) -> None:
    """Change the reason of each call whose child is held up, and add the child's timeout."""
    calls = {}
    for caller in callers:
        # Sentences describe only the first place. The others matter for their timeouts.
        places = caller.places if depth else caller.places[:1]
        for place in [one for one in places if one.reason is Reason.CHILD][:MAX_CALLS]:
            calls[place.token._notes.child_id] = (caller, place)
    has_an_incident = Exists(Incident.objects.open().filter(instance=OuterRef("pk")))
    children = Instance.objects.using(alias()).live().filter(pk__in=calls)
    running = []
    for child in children.only("status", "check_at").annotate(has_an_incident=has_an_incident):
        place = calls[child.pk][1]
        if child.status in _CHILD_REASONS:
            place.reason = _CHILD_REASONS[child.status]
        elif vars(child)["has_an_incident"]:
            place.reason = Reason.CHILD_INCIDENT
        elif child.status == Instance.Status.RUNNING:
            running.append(child)
    if not (depth and running):
        return
    below = positions(first_tokens_of(running), depth - 1)
    for child in running:
        caller, place = calls[child.pk]
        caller.timeouts.append(below[child.pk].next_timeout(child))
        if (own := below[child.pk].places) and own[0].reason in _HELD_UP_BY_A_CHILD:
            place.reason = own[0].reason


def _rank(token: Token) -> int:
    """Return a token's sort key. The token with the lowest says where its instance stands."""
    if token.status == Token.Status.ERROR:
        return _INCIDENT_RANK
    return _RANKS.get(token.waits_for, _JOB_RANK)


def rank_in_sql() -> Case:
    """Return an SQL expression that gives each token the rank that `_rank` gives it."""
    return Case(
        When(status=Token.Status.ERROR, then=_INCIDENT_RANK),
        *(When(waits_for=wait, then=rank) for wait, rank in _RANKS.items()),
        default=_JOB_RANK,
    )


def _reason(token: Token) -> Reason:
    is_due_later = token.due_at is not None and token.due_at > timezone.now()
    if token.status == Token.Status.ERROR:
        return Reason.INCIDENT
    if token.status == Token.Status.RUNNING:
        return Reason.JOB_RUNNING
    if not token._notes.has_a_node and token.waits_for == Wait.TIMER:
        return Reason.SLEEP
    if token.waits_for == Wait.TIMER:
        return Reason.TIMER if is_due_later else Reason.TIMER_OVERDUE
    if token.waits_for in _RANKS:  # A task, signal, message, condition or child.
        return Reason[token.waits_for.upper()]
    return Reason.JOB_DELAYED if is_due_later else Reason.JOB_DUE
