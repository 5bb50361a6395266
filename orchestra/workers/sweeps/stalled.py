"""Walks the live instances, and recovers any that nothing will move."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from orchestra.core.kernel.delta import ENGINE, Author
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.triggers.incidents import RetryAfterDeploy
from orchestra.core.kernel.triggers.recovery import Recover
from orchestra.core.kernel.triggers.tasks import LoseSubject, OfferAgain
from orchestra.definition.catalogue import catalogue
from orchestra.engine.acting import act_unattended
from orchestra.engine.steps import missing_code
from orchestra.engine.turn.targets import locate
from orchestra.engine.verbs.pauses import put_back_jobs
from orchestra.exceptions import Conflict
from orchestra.models import Event, Incident, Instance, Task, Token
from orchestra.store import invariants, staffing, strays, subjects, versions
from orchestra.store.database import alias
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps.base import Item, Sweeper, merged_page

Finder = Callable[[QuerySet[Task]], Iterator[Task]]


class Stalled(Sweeper):
    name = "stalled"

    def candidates(self, using: str, now: datetime) -> QuerySet[Instance]:
        return Instance.objects.using(using)

    def page(self, using: str, now: datetime, cursor: list[Any] | None, size: int) -> list[Item]:
        """Give a page of live instances, each with what may be wrong with it."""
        statuses = (Instance.Status.RUNNING, Instance.Status.CLOSING)
        walks = [(self.candidates(using, now).filter(status=status), "id") for status in statuses]
        if not (ids := merged_page(walks, cursor, size)):
            return []
        tasks = Task.objects.using(using).open().filter(instance__in=ids)
        try:
            no_subject = {task.instance_id for task in subjects.with_deleted_subject(tasks)}
        except Exception:  # Those are the site's tables. `act` finds out whose lookup fails.
            no_subject = set(ids)
        incidents = Incident.objects.using(using).filter(instance__in=ids)
        found = {
            "may_be_stalled": _possibly_stalled(using, ids),
            "nobody_to_act": {task.instance_id for task in staffing.with_nobody_to_act(tasks)},
            "no_subject": no_subject,
            "deployed": {row.instance_id for row in missing_code.fixed_by_deploy(incidents)},
        }
        return [{"id": id, **{sign: id in hits for sign, hits in found.items()}} for id in ids]

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Apply a remedy for each problem that `page` flagged, and say whether any was needed."""
        changed = False
        if item["may_be_stalled"]:
            changed |= self._recover(using, item, lock_wait)
        if item["no_subject"]:
            changed |= self._fix_tasks(using, item, subjects.with_deleted_subject, lock_wait)
        if item["nobody_to_act"]:
            changed |= self._fix_tasks(using, item, staffing.with_nobody_to_act, lock_wait)
        if item["deployed"]:
            changed |= self._retry_after_deploy(using, item, lock_wait)
        return changed

    def finish(self) -> None:
        # An unpause leaves jobs aside if they are locked at that moment, or if its process dies.
        put_back_jobs(alias())
        # Unrelated to stalls: this sweep is just a regular occasion to store a deploy's labels.
        versions.describe_deployed(alias(), catalogue.all_in_code())

    def _fix_tasks(self, using: str, item: Item, find: Finder, lock_wait: LockWait) -> bool:
        """Apply the remedy to each task that `find` yields. Say whether there were any."""
        tasks = list(find(Task.objects.using(using).open().filter(instance=item["id"])))
        for task in tasks:
            remedy = partial(self._remedy, using, task, find)
            act_unattended(locate(Task, task), remedy, lock_wait)
        return bool(tasks)

    def _retry_after_deploy(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Retry the incidents whose missing code has been deployed. Say whether there were any."""
        incidents = Incident.objects.using(using).filter(instance=item["id"])
        fixed = list(missing_code.fixed_by_deploy(incidents))
        for incident in fixed:
            retry = RetryAfterDeploy(
                instance_id=incident.instance_id,
                token_id=incident.token_id,
                incident_id=incident.pk,
                by=Author(reason="The missing code has been deployed."),
            )
            act_unattended(locate(Incident, incident), retry, lock_wait)
        return bool(fixed)

    def _remedy(self, using: str, task: Task, find: Finder) -> Trigger:
        """Check under the lock that a task still has its problem, and return its remedy."""
        if task not in find(Task.objects.using(using).open().filter(pk=task.pk)):
            # The sweep's runner takes a `Conflict` for a lost race, and logs nothing.
            raise Conflict("The task can be done again.")
        names = {"instance_id": task.instance_id, "token_id": task.token_id, "task_id": task.pk}
        if find is subjects.with_deleted_subject:
            return LoseSubject(**names, by=ENGINE)
        return OfferAgain(**names, by=ENGINE, candidates=task._offer())

    def _recover(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Close an instance's stray tasks and incidents, and recover its stranded tokens.

        Return whether the turn recorded any event.
        """
        target = locate(Instance, item["id"])

        def look_again() -> Recover:
            strays.close(using, target.id)
            stranded = invariants.stranded_tokens(using).filter(instance=target.id)
            visits = Event.objects.using(using).filter(instance=target.id, kind="node_entered")
            return Recover(
                instance_id=target.id,
                stranded=set(stranded.values_list("id", flat=True)),
                last_node=visits.values_list("node", flat=True).last() or "",
            )

        return bool(act_unattended(target, look_again, lock_wait).delta.events)


def _possibly_stalled(using: str, ids: list[UUID]) -> set[UUID]:
    """Return the ids of the instances that break an invariant, or have a token at a join."""
    idle = invariants.idle_instances(using).filter(pk__in=ids)
    suspects = set(idle.values_list("id", flat=True))
    signs: list[QuerySet[Any]] = [
        invariants.stranded_tokens(using),
        invariants.stray_tasks(using),
        invariants.stray_incidents(using),
        Token.objects.using(using).filter(status=Token.Status.JOINING),
    ]
    for rows in signs:
        suspects.update(rows.filter(instance__in=ids).values_list("instance_id", flat=True))
    return suspects
