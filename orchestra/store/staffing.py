"""Finding open tasks on which nobody can act any more, or only one user, in a few queries for many.

A task's offer is the `Candidates` that say who may take it: users, groups, a permission or anyone.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from django.db.models import Exists, F, OuterRef, QuerySet, Value

from orchestra.core.kernel.delta import Candidates
from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.models import Task, Token, eligibility
from orchestra.models.candidate import Candidate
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


def resting_on(user: Any, tasks: QuerySet[Task]) -> list[Task]:
    """List the open tasks that a user holds, and the unclaimed ones that name only that user.

    The user may be inactive, and other candidates who are inactive do not count. A task that a
    stand-in has claimed is the absent user's.
    """
    key = str(user.pk)
    rows = Candidate.objects.filter(live=Value(True), kind__in=["users", "held_for"], value=key)
    near = tasks.filter(status__in=LIVE_TASK).select_related("instance")
    near = near.defer("data", "draft", "instance__variables", "instance__memo")
    near = near.prefetch_related("candidate_rows")
    # Each of the two queries can use an index, which one query with OR could not.
    found = {*near.filter(assignee=user.pk), *near.filter(pk__in=rows.values("task"))}
    unclaimed = [task for task in found if task.assignee_id is None]
    held = [task for task in found if (task._held_for() or str(task.assignee_id)) == key]
    offered = [task for task in unclaimed if key not in task._offer().exclude]
    without_others = _without_candidates(tasks.db, offered, key)
    return sorted({*held, *without_others}, key=lambda task: task.pk)


def _without_candidates(using: str, tasks: list[Task], but_for: str) -> Iterator[Task]:
    """Yield the tasks that have no active candidate but the user whose key is `but_for`."""

    @cache
    def has_others(offer: Candidates, tenant: str) -> bool:
        return eligibility.users_among(offer, tenant).using(using).exists()

    for task in tasks:
        offer = task._offer()
        names_others = offer.groups or offer.permission or set(offer.users) - {but_for}
        others = replace(offer, exclude=(*offer.exclude, but_for))
        if not (names_others and has_others(others, task.instance.tenant)):
            yield task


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
