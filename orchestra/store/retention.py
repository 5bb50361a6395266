"""Which finished families are old enough to delete, and deleting them."""

from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet

from orchestra.graph.durations import parse_duration
from orchestra.graph.problems import Mistake, show, suggest
from orchestra.kernel.vocabulary import LIVE_RUN, LIVE_TOKEN
from orchestra.models import Event, Incident, Instance, Message, Resource, Task, Token
from orchestra.models.task import Candidate
from orchestra.store.database import CHUNK, transact
from orchestra.store.lanes import FINAL
from orchestra.store.transitions import StatusTransitions

Ages = dict[str, timedelta | None]


def read_policy(setting: dict[str, Any] | None) -> dict[str | None, Ages]:
    """Give the ages by status for each workflow that has its own, and under None for the rest."""
    general = dict(setting or {})
    special = general.pop("workflows", {})
    if not isinstance(special, dict):
        raise Mistake("'workflows' is not a dict", "Give ages by status for each workflow's name.")
    ages = _ages(general, {})
    return {None: ages, **{name: _ages(own, ages) for name, own in special.items()}}


def _ages(given: object, inherited: Ages) -> Ages:
    if not isinstance(given, dict):
        raise Mistake(f"{show(given)} is not a dict", "Give ages by status.")
    if unknown := given.keys() - {*FINAL, "*"}:
        status = unknown.pop()
        raise Mistake(
            f"{show(status)} is no final status", suggest(status, map(str, [*FINAL, "*"]))
        )
    own = {status: None if age is None else parse_duration(age) for status, age in given.items()}
    return {status: own.get(status, own.get("*", inherited.get(status))) for status in FINAL}


def expired(using: str, policy: dict[str | None, Ages], now: datetime) -> QuerySet[Instance]:
    """Find the roots that are past their age, and whose families need nothing more."""
    old = Q(pk__in=[])
    for workflow, ages in policy.items():
        whose = (
            Q(workflow=workflow) if workflow else ~Q(workflow__in=[name for name in policy if name])
        )
        for status, age in ages.items():
            if age is not None:
                old |= whose & Q(status=status, ended_at__lte=now - age)
    family = {"instance__root": OuterRef("pk")}
    needs = [
        Instance.objects.filter(Q(root=OuterRef("pk")), status__in=LIVE_RUN),
        Instance.objects.filter(predecessor=OuterRef("pk"), status__in=LIVE_RUN),
        Resource.objects.unreleased().filter(**family),
        Token.objects.filter(Q(status__in=LIVE_TOKEN) | Q(due_at__isnull=False), **family),
    ]
    return Instance.objects.using(using).filter(
        old, *(~Exists(rows) for rows in needs), parent=None
    )


def old_messages(using: str, setting: dict[str, Any] | None, now: datetime) -> QuerySet[Message]:
    """Find the expired messages that are past the general age. No family takes them along."""
    messages = Message.objects.using(using).filter(status=Message.Status.EXPIRED)
    age = (setting or {}).get("*")
    return (
        messages.none()
        if age is None
        else messages.filter(expires_at__lte=now - parse_duration(age))
    )


def purge(using: str, roots: list[UUID]) -> None:
    """The roots go last, so an interrupted purge is found again."""
    members = Instance.objects.using(using).filter(root__in=roots)
    for model in (Event, Candidate, Task, Incident, Token, Resource, Message):
        link = "task__instance__in" if model is Candidate else "instance__in"
        erase(using, model._base_manager.using(using).filter(**{link: members}))
    for instances in (members.exclude(parent=None), members):
        erase(using, instances, cascade=True)


def erase(using: str, rows: QuerySet[Any], *, cascade: bool = False) -> int:
    """Delete in short transactions."""
    count = 0
    while ids := list(rows.order_by().values_list("pk", flat=True)[:CHUNK]):
        some = rows.model._base_manager.using(using).filter(pk__in=ids)
        count += transact(using, partial(StatusTransitions(using).erase, some, cascade=cascade))
    return count
