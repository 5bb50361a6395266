"""Verbs on a task. Who may act is checked under the lock, so a claim cannot slip in between.

`by` is the user object, or `SYSTEM`, whose rights are checked. `who` is the same actor as an
`Author`, which is what the history records. A stand-in is a user to whom another has delegated
their tasks.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Case, When
from django.utils.datastructures import MultiValueDict

from orchestra.core.kernel.delta import Author
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.triggers.tasks import (
    AssignTask,
    ClaimTask,
    SaveDraft,
    UnclaimTask,
)
from orchestra.core.kernel.vocabulary import LIVE_TASK
from orchestra.core.values import clean_variables
from orchestra.engine.acting import act
from orchestra.engine.arguments import SYSTEM, By, Id, author
from orchestra.engine.forms import task_forms
from orchestra.engine.turn.targets import Target, locate
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.models import Task, eligibility
from orchestra.models.delegation import Delegation
from orchestra.models.task import can_have_tasks
from orchestra.store.database import alias
from orchestra.tracing import traced


@traced
def claim(task: Task | Id, *, by: By, reason: str = "") -> None:
    """Take a task, so that it is `by`'s alone."""
    target = locate(Task, task)
    who = author(by, reason)
    if by is SYSTEM:
        raise InvalidInput("Only a user can claim a task.")

    def prepare() -> Trigger:
        stored = open_task(target)
        if _is_taken(stored, by):
            raise Conflict(f"The task {stored.node!r} has been claimed already.")
        actor = authorized(stored, by, who)
        return ClaimTask(**ids_of(target), by=actor, was_held=stored.assignee_id is not None)

    act(target, prepare, runs_code=False)


@traced
def unclaim(task: Task | Id, *, by: By, reason: str = "") -> None:
    """Give a claimed task back to its candidates."""
    target = locate(Task, task)
    who = author(by, reason)

    def prepare() -> Trigger:
        stored = open_task(target)
        actor = authorized(stored, by, who)
        if actor.stands_in_for and stored.assignee_id != by.pk:
            raise PermissionDenied("A stand-in gives back only what they have claimed.")
        if stored.status != Task.Status.CLAIMED:
            raise Conflict(f"Nobody has claimed the task {stored.node!r}.")
        return UnclaimTask(**ids_of(target), by=actor)

    act(target, prepare, runs_code=False)


@traced
def assign(task: Task | Id, user: Any, *, by: By, reason: str = "") -> None:
    """Give a task to a user, who need not be a candidate.

    `by` must be able to act on the task, other than as a stand-in, or have the permission
    `orchestra.reassign_task`.
    """
    target = locate(Task, task)
    who = author(by, reason)
    to = author(user)
    if to.key is None or not user.is_active:
        raise InvalidInput("A task is assigned to an active user.")

    def prepare() -> Trigger:
        stored = open_task(target)
        if not may_reassign(by) and authorized(stored, by, who).stands_in_for:
            raise PermissionDenied("A stand-in may not hand a task on.")
        is_in_tenant = not eligibility.confines_to_tenants() or bool(
            eligibility.tenants_with(user, [stored.instance.tenant], target.using)
        )
        check_assignee(stored, user, is_in_tenant=is_in_tenant)
        # Otherwise a candidate could turn a claim, which lapses, into an assignment.
        helps_themselves = to.key == who.key and not may_reassign(by)
        is_claim = helps_themselves and (stored.assignee_id is None or bool(stored._claimant()))
        return AssignTask(**ids_of(target), by=who, to=to, is_claim=is_claim)

    act(target, prepare, runs_code=False)


def may_reassign(by: By) -> bool:
    return hasattr(by, "has_perm") and bool(by.has_perm("orchestra.reassign_task"))


def check_assignee(task: Task, user: Any, *, is_in_tenant: bool) -> None:
    """Raise `PermissionDenied` if the task may not be given to the user."""
    if str(user.pk) in task._offer().exclude:
        raise PermissionDenied(f"{user} is excluded from the task {task.node!r}.")
    if not is_in_tenant:
        raise PermissionDenied(f"{user} is not in the tenant of the task {task.node!r}.")


@traced
def save_draft(task: Task | Id, data: Mapping[str, Any], *, by: By, reason: str = "") -> None:
    """Keep unfinished answers, unvalidated, for the task's form to start from."""
    target = locate(Task, task)
    who = author(by, reason)
    if isinstance(data, MultiValueDict):
        data = {name: values[0] if len(values) == 1 else values for name, values in data.lists()}
    _save_draft(target, data, by, who, may_be_private=False)


def keep_typing(task: Task, data: Mapping[str, Any], *, by: By, reason: str = "") -> None:
    """Save what a user has typed: as the task's draft if it is claimed, or else privately."""
    _save_draft(locate(Task, task), data, by, author(by, reason), may_be_private=True)


def _save_draft(target: Target, data: Any, by: By, who: Author, *, may_be_private: bool) -> None:
    """Store `data` as the task's draft, with any masked secrets put back.

    With `may_be_private`, a task that has no assignee gets a draft that only `by` can read.
    """
    draft = clean_variables(data, "data")

    def prepare() -> Trigger:
        stored = open_task(target)
        actor = authorized(stored, by, who)
        kept = task_forms.without_masks(stored, draft, _user(by))
        private = may_be_private and stored.assignee_id is None
        return SaveDraft(**ids_of(target), by=actor, data=kept, private=private)

    act(target, prepare, runs_code=False)


def task_form(
    task: Task | Id,
    data: Mapping[str, Any] | None = None,
    files: Mapping[str, Any] | None = None,
    *,
    outcome: str | None = None,
    user: By = None,
) -> Any:
    """Make the task's form or formset, or None. Unbound, it starts from the draft."""
    tasks = Task.objects.using(alias()).select_related("instance", "token")
    stored = tasks.get(pk=locate(Task, task).id)
    return task_forms.make(stored, data, files, outcome, _user(user), lock=False)


def ids_of(target: Target) -> dict[str, Any]:
    return {"instance_id": target.instance_id, "token_id": target.token_id, "task_id": target.id}


def open_task(target: Target, by: By = None) -> Task:
    """Load the target's task, or raise `Conflict` if it is closed.

    Given `by`, the same query tells `authorized` whether that user may act in their own right,
    unless the answer depends on the task's tenant.
    """
    tasks = Task.objects.using(target.using).select_related("instance")
    if by is not SYSTEM and can_have_tasks(by) and not eligibility.confines_to_tenants():
        may_act = Case(When(tasks._access(by).may_act_alone(), then=True), default=False)
        tasks = tasks.annotate(_may_act_alone=may_act)
    task = tasks.defer("instance__variables", "instance__memo").get(pk=target.id)
    if task.status not in LIVE_TASK:
        raise Conflict(f"The task {task.node!r} is no longer open: it is {task.status}.")
    return task


def _user(by: By) -> Any:
    return None if by is SYSTEM else by


def _is_taken(task: Task, by: By) -> bool:
    """Say whether a claim by `by` comes too late, because the task is already held.

    A stand-in and their user may claim from each other. For a user who is not a candidate this
    returns False, so that they get `PermissionDenied` instead.
    """
    if task.assignee_id is None or not can_have_tasks(by):
        return False
    tasks = Task.objects.using(task._state.db).filter(pk=task.pk)
    access = tasks._access(by, task.instance.tenant)
    if task.assignee_id == by.pk:
        return task._held_for() is not None or task.candidates().filter(pk=by.pk).exists()
    if tasks.filter(access.may_act()).exists():
        return False
    return tasks.filter(access.is_offered()).exists()


def authorized(task: Task, by: By, who: Author) -> Author:
    """Raise `PermissionDenied` unless the user `by` may act on the task. Return the author.

    `who` is `by` as the history records them, and is returned as it is if `by` acts in their own
    right. If `by` may act only as a stand-in, the result's `stands_in_for` is the absent user.
    """
    may_act_alone = getattr(task, "_may_act_alone", None)
    if by is SYSTEM or may_act_alone:
        return who
    if can_have_tasks(by):
        tasks = Task.objects.using(task._state.db).filter(pk=task.pk)
        access = tasks._access(by, task.instance.tenant)
        if may_act_alone is None and tasks.filter(access.may_act_alone()).exists():
            return who
        delegations = Delegation.objects.using(tasks.db).not_over().filter(to=by.pk)
        for delegation in delegations.order_by("pk"):
            if tasks.filter(access.may_act_for(delegation)).exists():
                return replace(who, stands_in_for=author(delegation.user))
    held = ", which someone else holds" if task.assignee_id is not None else ""
    raise PermissionDenied(
        f"{by or 'A caller with no user'} may not act on the task {task.node!r}{held}."
    )
