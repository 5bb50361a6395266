"""Finding open tasks on which nobody can act any more, in a few queries for many."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from django.db.models import QuerySet

from orchestra.kernel.host import Candidates
from orchestra.models import Task, eligibility
from orchestra.store.database import chunks


def with_nobody_to_act(open_tasks: QuerySet[Task]) -> Iterator[Task]:
    using = open_tasks.db
    tasks = list(open_tasks.defer("data", "draft").prefetch_related("candidate_rows"))
    offers = {task: task._offer() for task in tasks}
    named = {key for offer in offers.values() for key in offer.users}
    named |= {str(task.assignee_id) for task in tasks if task.assignee_id is not None}

    @cache
    def members(offer: Candidates, most: int) -> set[str]:
        users = eligibility.users_among(offer).using(using)
        return set(map(str, users.values_list("pk", flat=True)[:most]))

    active = {
        key for some in chunks(named) for key in members(Candidates(users=tuple(some)), len(some))
    }
    for task, offer in offers.items():
        barred = set(offer.exclude)
        if task.status == Task.Status.CLAIMED:
            if str(task.assignee_id) not in active:
                yield task
        elif not active.intersection(offer.users) - barred:
            pool = members(replace(offer, users=(), exclude=()), len(barred) + 1)
            if offer != Candidates(anyone=True) and not pool - barred:
                yield task
