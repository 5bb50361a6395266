"""Who takes part in a request, which is a root instance with its family.

They are its starter, all who have or had one of its tasks, and those whom an open task names, with
their stand-ins. Only users of its tenant count.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from django.db.models import Q, QuerySet

from orchestra import conf
from orchestra.kernel.vocabulary import LIVE_TASK
from orchestra.models import Instance, Task, eligibility
from orchestra.models.candidate import Candidate
from orchestra.models.delegation import Delegation
from orchestra.models.task import can_have_tasks

MOST = 100  # Who are told of one thing.


def includes(request: Instance, user: Any) -> bool:
    if not can_have_tasks(user):
        return False
    if request.started_by_id == user.pk:
        return not eligibility.confines_to_tenants() or _users(request).filter(pk=user.pk).exists()
    tasks = _tasks(request)
    takes_part = tasks._access(user, request.tenant).takes_part(Q(status__in=LIVE_TASK))
    return bool(tasks.filter(takes_part).exists())


def of_request(request: Instance) -> list[Any]:
    """List the participants to tell of something."""
    tasks = _tasks(request)
    rows = Candidate.objects.using(tasks.db).filter(task__in=tasks, kind="held")
    keys = {request.started_by_id, *eligibility.keys_from(rows.values_list("value", flat=True))}
    keys |= {key for pair in tasks.values_list("assignee", "completed_by") for key in pair}
    found = list(_users(request).filter(pk__in=list(keys - {None})[:MOST]).order_by("pk"))
    for task in tasks.open().select_related("instance", "assignee").order_by("pk")[:MOST]:
        found += of_task(task)
    return list(dict.fromkeys(found))[:MOST]


def of_task(task: Task) -> list[Any]:
    """List those to tell of an open task: its holder or named candidates, and their stand-ins."""
    offer = task._offer()
    users = _users(task.instance)
    if task.assignee_id is not None:
        holders = [task.assignee_id, *eligibility.keys_from([task._held_for() or ""])]
        named = users.filter(pk__in=holders)
    else:
        offer = replace(offer, anyone=False)
        if conf.get("TENANT_RESOLVER") and not eligibility.confines_to_tenants():
            offer = replace(offer, groups=(), permission="")  # They may span several tenants.
        named = eligibility.users_among(offer, task.instance.tenant).using(users.db)
    people = list(named.order_by("pk")[:MOST])
    absent = [task._held_for()] if task._held_for() else [str(user.pk) for user in people]
    people += _stand_ins(users, absent)
    return [user for user in dict.fromkeys(people) if str(user.pk) not in offer.exclude]


def _stand_ins(users: QuerySet[Any], keys: Iterable[Any]) -> list[Any]:
    delegations = Delegation.objects.using(users.db).in_force(users).filter(live_claim__in=keys)
    return [delegation.to for delegation in delegations.select_related("to")]


def _users(instance: Instance) -> QuerySet[Any]:
    return eligibility.active_users(instance.tenant).using(instance._state.db)


def _tasks(request: Instance) -> Any:
    return Task.objects.using(request._state.db).filter(instance__root=request.pk)
