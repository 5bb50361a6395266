"""Handing all of a user's open tasks to another, as when the user leaves."""

from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet

from orchestra.core.kernel.delta import Author
from orchestra.core.kernel.triggers.tasks import AssignTask
from orchestra.engine.acting import act
from orchestra.engine.arguments import SYSTEM, By, author
from orchestra.engine.turn.targets import locate
from orchestra.engine.verbs.tasks import check_assignee, may_reassign
from orchestra.exceptions import Conflict, InvalidInput, OrchestraError
from orchestra.models import Task, eligibility
from orchestra.models.task import can_have_tasks
from orchestra.store import staffing
from orchestra.store.database import alias, chunks
from orchestra.tracing import traced


@dataclass
class HandOverReport:
    """The tasks that were handed over, and those that were not, each with the cause."""

    handed: list[Task] = field(default_factory=list)
    refused: dict[Task, str] = field(default_factory=dict)


@traced
def hand_over(
    user: Any, to: Any, *, dry_run: bool = False, by: By, reason: str = ""
) -> HandOverReport:
    """Assign all of `user`'s open tasks to `to`, each in a transaction of its own.

    `user` may be inactive. `by` is that user, or has the permission `orchestra.reassign_task`.
    """
    tasks = Task.objects.using(alias())
    return hand_over_among(tasks, user, to, dry_run=dry_run, by=by, reason=reason)


def hand_over_among(
    tasks: QuerySet[Task], user: Any, to: Any, *, dry_run: bool = False, by: By, reason: str = ""
) -> HandOverReport:
    """Do what `hand_over` does, to those of `tasks` that are the user's."""
    who = author(by, reason)
    if author(user).key is None:
        raise InvalidInput("Only a user has tasks to hand over.")
    if author(to).key is None or not to.is_active:
        raise InvalidInput("Tasks are handed over to an active user.")
    if to.pk == user.pk:
        raise InvalidInput("Nobody can hand their tasks over to themselves.")
    if not (by is SYSTEM or may_reassign(by) or (can_have_tasks(by) and by.pk == user.pk)):
        raise PermissionDenied(f"{by or 'Nobody'} may not hand over the tasks of {user}.")
    theirs = staffing.resting_on(user, tasks)
    report = HandOverReport(refused=_refusals(tasks.db, theirs, to, by))
    for task in theirs:
        if task in report.refused:
            continue
        try:
            if not dry_run:
                _hand_over_one(task, user, to, by, who)
        except (OrchestraError, PermissionDenied) as error:
            report.refused[task] = str(error)
        else:
            report.handed.append(task)
    return report


def _hand_over_one(task: Task, user: Any, to: Any, by: By, who: Author) -> None:
    """Assign one task to `to`, if under the lock it is still the user's."""
    target = locate(Task, task)

    def prepare() -> AssignTask:
        stored = Task.objects.using(target.using).filter(pk=task.pk)
        if not (theirs := staffing.resting_on(user, stored)):
            raise Conflict(f"The task {task.node!r} has closed or changed hands meanwhile.")
        if refusals := _refusals(target.using, theirs, to, by):
            raise PermissionDenied(refusals[task])
        return AssignTask(
            instance_id=task.instance_id,
            token_id=task.token_id,
            task_id=task.pk,
            by=who,
            to=author(to),
        )

    act(target, prepare, runs_code=False)


def _refusals(using: str, tasks: list[Task], to: Any, by: By) -> dict[Task, str]:
    """Map each task that `by` may not give to the user `to` to the cause."""
    tenants = {task.instance.tenant for task in tasks}
    if eligibility.confines_to_tenants():
        tenants = set(eligibility.tenants_with(to, tenants, using))
    lost = set() if by is SYSTEM or may_reassign(by) else _lost_to(using, by, tasks)
    refusals = {}
    for task in tasks:
        try:
            check_assignee(task, to, is_in_tenant=task.instance.tenant in tenants)
        except PermissionDenied as error:
            refusals[task] = str(error)
            continue
        if str(to.pk) in task._named_as("approver"):
            refusals[task] = f"{to} is an approver in the same round, and has only one vote."
        elif task.pk in lost:
            refusals[task] = f"{by} may no longer act on the task {task.node!r}."
    return refusals


def _lost_to(using: str, user: Any, tasks: list[Task]) -> set[Any]:
    """Return the ids of the tasks on which the user may no longer act, as when a claim lapsed."""
    lost = {task.pk for task in tasks}
    for ids in chunks(list(lost)):
        rows: Any = Task.objects.using(using).filter(pk__in=ids)
        lost -= set(rows.filter(rows._access(user).may_act_alone()).values_list("pk", flat=True))
    return lost
