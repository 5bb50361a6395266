"""Finding open tasks on which nobody can act any more, in a few queries for many.

A task's offer is the `Candidates` that say who may take it: users, groups, a permission or anyone.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from django.db.models import Exists, F, OuterRef, QuerySet

from orchestra.core.kernel.delta import Candidates
from orchestra.models import Task, Token, eligibility
from orchestra.store.database import chunks


def with_nobody_to_act(open_tasks: QuerySet[Task]) -> Iterator[Task]:
    """Yield the open tasks that no active user may act on, unless they have an incident already."""
    # A task stays open beside its incident.
    alerts = Token.objects.filter(parent_id=OuterRef("token"), status=Token.Status.ERROR)
    tasks = open_tasks.filter(~Exists(alerts)).annotate(tenant=F("instance__tenant"))
    by_tenant: dict[str | None, list[Task]] = defaultdict(list)
    for task in tasks.defer("data", "draft").prefetch_related("candidate_rows"):
        by_tenant[task.tenant if eligibility.confines_to_tenants() else None].append(task)
    for tenant, chunk in by_tenant.items():
        yield from _of_one_tenant(open_tasks.db, tenant, chunk)


def _of_one_tenant(using: str, tenant: str | None, tasks: list[Task]) -> Iterator[Task]:
    """Yield the claimed tasks whose holder can no longer act, and others with no candidate."""
    offers = {task: task._offer() for task in tasks}
    named = {key for offer in offers.values() for key in offer.users}
    named |= {key for task in tasks for key in _holders(task)}

    @cache
    def members(offer: Candidates, limit: int) -> set[str]:
        users = eligibility.users_among(offer, tenant).using(using)
        return set(map(str, users.values_list("pk", flat=True)[:limit]))

    active = {
        key
        for chunk in chunks(named)
        for key in members(Candidates(users=tuple(chunk)), len(chunk))
    }
    lapsed = _with_lapsed_claims(using, tenant, offers)
    for task, offer in offers.items():
        excluded = set(offer.exclude)
        if task.status == Task.Status.CLAIMED:
            if task in lapsed or not _holders(task) or not _holders(task) <= active - excluded:
                yield task
        elif not active.intersection(offer.users) - excluded:
            # A task that is open to every user is taken to have a candidate, with no query.
            if tenant is None and offer == Candidates(anyone=True):
                continue
            # Reading one member more than are excluded is enough to find one who is not.
            if not members(replace(offer, users=(), exclude=()), len(excluded) + 1) - excluded:
                yield task


def _with_lapsed_claims(
    using: str, tenant: str | None, offers: dict[Task, Candidates]
) -> set[Task]:
    """Find the tasks whose claimant is no longer a candidate, in a query for each offer."""
    claims: dict[Candidates, dict[Task, str]] = defaultdict(dict)
    for task, offer in offers.items():
        if (claimant := task._claimant()) and not offer.anyone and claimant not in offer.users:
            claims[Candidates(groups=offer.groups, permission=offer.permission)][task] = claimant
    lapsed = set()
    for offer, claimants in claims.items():
        users = eligibility.users_among(offer, tenant).using(using).values_list("pk", flat=True)
        keys = eligibility.keys_from(set(claimants.values()))
        remaining = {str(key) for chunk in chunks(keys) for key in users.filter(pk__in=chunk)}
        lapsed |= {task for task, claimant in claimants.items() if claimant not in remaining}
    return lapsed


def _holders(task: Task) -> set[str]:
    """Return the keys of a task's assignee, and of the user for whom a stand-in claimed it."""
    if task.assignee_id is None:
        return set()
    return {str(task.assignee_id), *filter(None, [task._held_for()])}
