"""The invariants that hold after every commit, each as a query for the rows that break it."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from orchestra.core.kernel.vocabulary import LIVE_INSTANCE, InstanceStatus, Role, TokenStatus, Wait
from orchestra.models import Incident, Instance, Resource, Task, Token


def stranded_tokens(using: str) -> QuerySet[Token]:
    """Find live tokens that nothing will ever move."""
    incident = Incident.objects.open().filter(token=OuterRef("pk"))
    task = Task.objects.open().filter(token=OuterRef("pk"))
    child = Instance.objects.live().filter(parent=OuterRef("instance"))
    inner = Token.objects.live().filter(parent_id=OuterRef("pk")).exclude(role=Role.WATCHER)
    parent = Token.objects.live().filter(pk=OuterRef("parent_id"))
    timed = Q(status__in=[TokenStatus.READY, TokenStatus.RUNNING])
    timed |= Q(status=TokenStatus.PARKED, waits_for=Wait.TIMER)
    return (
        Token.objects.using(using)
        .live()
        .filter(
            (timed & Q(due_at=None))
            | Q(~Exists(parent), parent_id__isnull=False)
            | Q(~Exists(incident), status=TokenStatus.ERROR)
            | Q(~Exists(task), status=TokenStatus.PARKED, waits_for=Wait.TASK)
            | Q(~Exists(child), status=TokenStatus.ACTIVE, waits_for=Wait.CHILD)
            | Q(~Exists(inner), status=TokenStatus.ACTIVE, paused=False) & ~Q(waits_for=Wait.CHILD)
        )
    )


def idle_instances(using: str) -> QuerySet[Instance]:
    """Find running or closing instances whose tokens, if any, only wait for each other."""
    passive = Q(waits_for__in=[Wait.JOIN, Wait.RACE, Wait.SCOPE, Wait.ITEMS, Wait.SLOT, Wait.CALLS])
    movers = Token.objects.live().filter(
        ~passive | Q(status=TokenStatus.ERROR), instance=OuterRef("pk")
    )
    running_on = Token.objects.all()._withdrawn_but_running()
    awaited = Exists(running_on.filter(instance__root=OuterRef("root")))
    awaited |= Exists(Instance.objects.live().filter(parent=OuterRef("pk")))  # type: ignore[assignment]
    moving = Q(status=InstanceStatus.RUNNING) | Q(~awaited, status=InstanceStatus.CLOSING)
    return Instance.objects.using(using).filter(
        ~Exists(movers.exclude(role=Role.ABANDONED)), moving
    )


def leftovers(using: str) -> dict[str, QuerySet[Any]]:
    """Find what is still live on finished instances."""
    over = ~Exists(Instance.objects.live().filter(pk=OuterRef("instance")))
    return {
        "a live token": Token.objects.using(using).live().filter(over).exclude(role=Role.ABANDONED),
        "a resource that is not being released": Resource.objects.using(using).filter(
            over, status__in=[Resource.Status.ACQUIRING, Resource.Status.HELD]
        ),
        "an open task": Task.objects.using(using).open().filter(over),
        "an open incident": Incident.objects.using(using).open().filter(over),
    }


def key_holders(using: str) -> QuerySet[Instance]:
    """Find finished instances that still hold their unique key."""
    return Instance.objects.using(using).filter(
        ~Q(status__in=LIVE_INSTANCE), live_claim__isnull=False
    )


def stray_tasks(using: str) -> QuerySet[Task]:
    """Find open tasks whose token no longer waits."""
    waiting = Token.objects.filter(pk=OuterRef("token"), status=TokenStatus.PARKED)
    return Task.objects.using(using).open().filter(~Exists(waiting))


def stray_incidents(using: str) -> QuerySet[Incident]:
    """Find open incidents whose token is no longer stopped by an error."""
    stopped = Token.objects.filter(pk=OuterRef("token"), status=TokenStatus.ERROR)
    return Incident.objects.using(using).open().filter(~Exists(stopped))


def broken(using: str) -> Iterator[tuple[str, QuerySet[Any, Any]]]:
    """Yield a description of each kind of violation, with the ids of the instances affected."""

    def owners(rows: QuerySet[Any]) -> QuerySet[Any, Any]:
        return rows.values_list("instance_id", flat=True).distinct()

    yield "live, with nothing to move it", idle_instances(using).values_list("id", flat=True)
    yield "has a token that nothing will move", owners(stranded_tokens(using))
    for what, rows in leftovers(using).items():
        yield f"finished, with {what}", owners(rows)
    yield "finished, but holds its unique key", key_holders(using).values_list("id", flat=True)
    yield "has an open task whose token has gone", owners(stray_tasks(using))
    yield "has an open incident whose token has gone", owners(stray_incidents(using))


def violations(using: str) -> list[str]:
    """Describe the broken invariants, with a line for each of up to ten instances of a kind."""
    return [f"Instance {id}: {what}." for what, ids in broken(using) for id in ids[:10]]
