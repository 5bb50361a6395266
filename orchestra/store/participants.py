"""Who takes part in a request, which is a root instance with its family.

They are its starter, all who have or had one of its tasks or have commented on it, and those whom
an open task names, with their stand-ins. Only users of its tenant count.
"""

from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.models import Event, Instance, Task, eligibility
from orchestra.models.task import can_have_tasks

MAX_RUNS = 20


def runs_of(request: Instance) -> list[UUID]:
    """List the ids of a request's root and its failed predecessors, newest first.

    A redrive continues a failed root as a new root, and all of them count as one request.
    """
    runs = [request.pk]
    earlier = request.predecessor_id
    failed = Instance.objects.using(request._state.db).filter(status=Instance.Status.FAILED)
    while earlier and len(runs) < MAX_RUNS:
        if not (found := list(failed.filter(pk=earlier).values_list("predecessor", flat=True))):
            break
        runs.append(earlier)
        [earlier] = found
    return runs


def includes(request: Instance, user: Any) -> bool:
    """Say whether a user takes part in a request."""
    if not can_have_tasks(user):
        return False
    if request.started_by_id == user.pk:
        return _is_in_tenant(request, user)
    runs = runs_of(request)
    tasks = _tasks(request, runs)
    takes_part = tasks._access(user, request.tenant).takes_part(Q(status__in=LIVE_TASK))
    if tasks.filter(takes_part).exists():
        return True
    return _comments(request, runs).filter(actor=user.pk).exists() and _is_in_tenant(request, user)


def _users(instance: Instance) -> QuerySet[Any]:
    """List the active users of an instance's tenant."""
    return eligibility.active_users(instance.tenant).using(instance._state.db)


def _is_in_tenant(request: Instance, user: Any) -> bool:
    return not eligibility.confines_to_tenants() or _users(request).filter(pk=user.pk).exists()


def _comments(request: Instance, runs: list[UUID]) -> QuerySet[Event]:
    """List the comments on a request. Each is an event of one of its roots."""
    events = Event.objects.using(request._state.db).order_by()
    return events.filter(instance__in=runs, kind=Event.Kind.COMMENTED)


def _tasks(request: Instance, runs: list[UUID]) -> Any:
    """List the tasks of a request's family, and of the failed families that it has redriven."""
    return Task.objects.using(request._state.db).filter(instance__root__in=runs)
