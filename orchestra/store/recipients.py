"""Whom to tell of a task or a request. Each function returns users' keys, as text.

Whoever delivers a notice also leaves out those who are not active users of its tenant.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any

from orchestra import conf
from orchestra.core.kernel.delta import Candidates
from orchestra.models import Event, Instance, Task, eligibility
from orchestra.models.candidate import Candidate
from orchestra.models.delegation import Delegation
from orchestra.store import participants
from orchestra.store.database import CHUNK, alias, chunks


def of_task(task: Task) -> set[str]:
    """Return a task's holder, or else its candidates, and the stand-ins who may act for them."""
    tenant = task.instance.tenant
    offer = task._offer()
    if (holder := holder_of(task)) is None:
        keys = _named(tenant, offer)
    else:
        # A claim lapses with the right that allowed it.
        claimants = task.candidates().filter(pk=eligibility.key_from(holder))
        keys = set() if task._claimant() and not claimants.exists() else {holder}
    keys -= set(offer.exclude)
    rows = Task.objects.using(alias()).filter(pk=task.pk)
    return keys | _keys(
        user.pk
        for user in _stand_ins(tenant, keys)
        if rows.filter(rows._access(user, tenant).may_act()).exists()
    )


def holder_of(task: Task) -> str | None:
    """Return the key of the user whose task it is, even if their stand-in has claimed it."""
    return None if task.assignee_id is None else task._held_for() or str(task.assignee_id)


def of_request(request: Instance) -> set[str]:
    """Return a request's participants."""
    runs = participants.runs_of(request)
    tasks = Task.objects.using(alias()).filter(instance__root__in=runs).order_by()
    held = Candidate.objects.using(alias()).filter(task__in=tasks, kind__in=Candidate.HOLDER_KINDS)
    keys = set(held.values_list("value", flat=True).distinct()) | _keys([request.started_by_id])
    for pair in tasks.values_list("assignee", "completed_by").distinct():
        keys |= _keys(pair)
    # The tasks of a for-each are mostly for the same groups.
    members = cache(partial(_named, request.tenant))
    open_tasks = tasks.open().only("pk").prefetch_related("candidate_rows")
    for ids in chunks(list(tasks.open().values_list("pk", flat=True))):
        for offer in {task._offer() for task in open_tasks.filter(pk__in=ids)}:
            in_groups = members(Candidates(groups=offer.groups, permission=offer.permission))
            keys |= (in_groups | set(offer.users)) - set(offer.exclude)
    # These may take part too. They are few, so the rule that the pages use is asked about each.
    comments = Event.objects.using(alias()).filter(instance__in=runs, kind="commented")
    commenters = _keys(comments.order_by().values_list("actor", flat=True).distinct())
    others = {*_stand_ins(request.tenant, keys), *users(request.tenant, commenters - keys)}
    return keys | _keys(user.pk for user in others if participants.includes(request, user))


def operators(tenant: str | None, permission: str) -> set[str]:
    """Return those of the group `OPERATORS` who belong to a tenant and have a permission."""
    members = users(tenant, _named(tenant, Candidates(groups=(conf.get("OPERATORS"),))))
    return _keys(u.pk for u in members if hasattr(u, "has_perm") and u.has_perm(permission))


def users(tenant: str | None, keys: Iterable[str]) -> list[Any]:
    """Load those of these users who are active, and members of the tenant if one is given."""
    active = eligibility.active_users(tenant).using(alias())
    parts = chunks(eligibility.keys_from(keys), CHUNK)
    return [user for part in parts for user in active.filter(pk__in=part)]


def _named(tenant: str | None, offer: Candidates) -> set[str]:
    """Return the users whom an offer names. Being open to anyone names nobody."""
    offer = replace(offer, anyone=False)
    if conf.get("TENANT_RESOLVER") and not eligibility.confines_to_tenants():
        offer = replace(offer, groups=(), permission="")  # They may span several tenants.
    if not (offer.users or offer.groups or offer.permission):
        return set()
    # Members are read first. Joined to the rest in one query, a crowd that was imported since the
    # tables' statistics were gathered can take the database hours.
    members = _keys(eligibility.members_of(offer.groups).using(alias())) if offer.groups else set()
    parts = [replace(offer, groups=())] if offer.users or offer.permission else []
    parts += [Candidates(users=tuple(keys), exclude=offer.exclude) for keys in chunks(members)]
    named = (eligibility.users_among(part, tenant).using(alias()) for part in parts)
    return _keys(key for users in named for key in users.values_list("pk", flat=True))


def _stand_ins(tenant: str, keys: set[str]) -> list[Any]:
    """Load the users who now stand in for one of `keys`, and are not among them."""
    delegations = Delegation.objects.using(alias()).in_force(eligibility.active_users(tenant))
    pairs = delegations.values_list("user_key", "to")
    return users(tenant, _keys(to for absent, to in pairs if absent in keys) - keys)


def _keys(primary_keys: Iterable[Any]) -> set[str]:
    return {str(key) for key in primary_keys if key is not None}
