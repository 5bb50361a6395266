"""Who takes part in a request, which is a root instance with its family.

They are its starter, all who have or had one of its tasks or have commented on it, and those whom
an open task names, with their stand-ins. Only users of its tenant count.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from orchestra import conf
from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.models import Event, Instance, Task, eligibility
from orchestra.models.candidate import Candidate
from orchestra.models.delegation import Delegation
from orchestra.models.task import can_have_tasks

MAX_RECIPIENTS = 100  # For one notification.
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


def of_request(request: Instance) -> list[Any]:
    """List the users to notify about a request, starter first, up to `MAX_RECIPIENTS`."""
    runs = runs_of(request)
    tasks = _tasks(request, runs)
    rows = Candidate.objects.using(tasks.db).filter(task__in=tasks, kind="held")
    holders = rows.values_list("value", flat=True).distinct()[:MAX_RECIPIENTS]
    keys = {request.started_by_id, *eligibility.keys_from(holders)}
    pairs = tasks.order_by().values_list("assignee", "completed_by").distinct()[:MAX_RECIPIENTS]
    keys |= {key for pair in pairs for key in pair}
    keys.update(
        _comments(request, runs).values_list("actor", flat=True).distinct()[:MAX_RECIPIENTS]
    )
    found = list(_users(request).filter(pk__in=keys - {None}).order_by("pk"))
    found.sort(key=lambda user: user.pk != request.started_by_id)  # Its starter is never cut off.
    open_tasks = tasks.open().select_related("instance", "assignee").order_by("pk")
    open_tasks = open_tasks.defer("data", "draft", "instance__variables", "instance__memo")
    # The tasks of a for-each are mostly for the same people.
    distinct_tasks = {
        (task._offer(), task.assignee_id, task._held_for()): task
        for task in open_tasks.prefetch_related("candidate_rows")[:MAX_RECIPIENTS]
    }
    for task in distinct_tasks.values():
        found += of_task(task)
        # `of_task` gave only the holder, but those whom the task names still take part.
        if task.assignee_id is not None:
            found += _with_stand_ins(task, _named_on(task))
    return list(dict.fromkeys(found))[:MAX_RECIPIENTS]


def of_task(task: Task) -> list[Any]:
    """List the users to notify of an open task: its holder or candidates, and their stand-ins."""
    if task.assignee_id is None:
        return _with_stand_ins(task, _named_on(task))
    holder = eligibility.keys_from([task._held_for() or str(task.assignee_id)])
    entitled = task.candidates() if task._claimant() else _users(task.instance)
    return _with_stand_ins(task, entitled.filter(pk__in=holder))


def _named_on(task: Task) -> QuerySet[Any]:
    """Return the users whom a task names as candidates. Being open to anyone names nobody."""
    offer = replace(task._offer(), anyone=False)
    if conf.get("TENANT_RESOLVER") and not eligibility.confines_to_tenants():
        offer = replace(offer, groups=(), permission="")  # They may span several tenants.
    return eligibility.users_among(offer, task.instance.tenant).using(task._state.db)


def _with_stand_ins(task: Task, users: QuerySet[Any]) -> list[Any]:
    """List these users and their stand-ins, except anyone whom the task excludes."""
    excluded = task._offer().exclude
    people = [
        user for user in users.order_by("pk")[:MAX_RECIPIENTS] if str(user.pk) not in excluded
    ]
    stand_ins = _stand_ins(_users(task.instance), [user.pk for user in people])
    approvers = task._named_as("approver")
    people += [user for user in stand_ins if str(user.pk) not in approvers]
    return [user for user in dict.fromkeys(people) if str(user.pk) not in excluded]


def _stand_ins(users: QuerySet[Any], keys: Iterable[Any]) -> list[Any]:
    """List those of `users` who now stand in for a user whose primary key is in `keys`."""
    delegations = Delegation.objects.using(users.db).in_force(users).filter(user__in=keys)
    return [delegation.to for delegation in delegations.select_related("to")]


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
