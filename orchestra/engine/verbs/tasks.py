"""Verbs on a task. Who may act is checked under the lock, so a claim cannot slip in between."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.forms import BaseForm
from django.utils.datastructures import MultiValueDict

from orchestra.engine.acting import act
from orchestra.engine.arguments import SYSTEM, By, Id, author
from orchestra.engine.forms import task_forms
from orchestra.engine.forms.uploads import Uploads
from orchestra.engine.turn.targets import Target, locate
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.kernel.nodes.wait import check_outcome
from orchestra.kernel.triggers.base import Trigger
from orchestra.kernel.triggers.tasks import CompleteTask, HandTask, SaveDraft
from orchestra.kernel.vocabulary import LIVE_TASK
from orchestra.models import Task
from orchestra.store.database import alias
from orchestra.values import clean_variables


def claim(task: Task | Id, *, by: By, reason: str = "") -> None:
    """Take a task, so that it is `by`'s alone."""
    target = locate(Task, task)
    who = author(by, reason)
    if by is SYSTEM:
        raise InvalidInput("Only a user can claim a task.")

    def prepare() -> Trigger:
        stored = _open_task(target)
        if stored.assignee_id is not None and _is_candidate(stored, by):
            raise Conflict(f"The task {stored.node!r} has been claimed already.")
        _authorize(stored, by)
        return HandTask(**_names(target), by=who, to=who)

    act(target, prepare, runs_code=False)


def unclaim(task: Task | Id, *, by: By, reason: str = "") -> None:
    """Give a claimed task back to its candidates."""
    target = locate(Task, task)
    who = author(by, reason)

    def prepare() -> Trigger:
        stored = _open_task(target)
        _authorize(stored, by)
        if stored.status != Task.Status.CLAIMED:
            raise Conflict(f"Nobody has claimed the task {stored.node!r}.")
        return HandTask(**_names(target), by=who, to=None)

    act(target, prepare, runs_code=False)


def assign(task: Task | Id, user: Any, *, by: By, reason: str = "") -> None:
    """Give a task to a user, who need not be a candidate. `by` may act on it, or may reassign."""
    target = locate(Task, task)
    who = author(by, reason)
    to = author(user)
    if to.key is None or not user.is_active:
        raise InvalidInput("A task is assigned to an active user.")

    def prepare() -> Trigger:
        stored = _open_task(target)
        if not (hasattr(by, "has_perm") and by.has_perm("orchestra.reassign_task")):
            _authorize(stored, by)
        if str(to.key) in stored._offer().exclude:
            raise PermissionDenied(f"{user} is excluded from the task {stored.node!r}.")
        return HandTask(**_names(target), by=who, to=to)

    act(target, prepare, runs_code=False)


def save_draft(task: Task | Id, data: Mapping[str, Any], *, by: By, reason: str = "") -> None:
    """Keep unfinished answers, unvalidated, for the task's form to start from."""
    target = locate(Task, task)
    who = author(by, reason)
    if isinstance(data, MultiValueDict):
        data = {name: some[0] if len(some) == 1 else some for name, some in data.lists()}
    draft = clean_variables(data, "data")

    def prepare() -> Trigger:
        _authorize(_open_task(target), by)
        return SaveDraft(**_names(target), by=who, data=draft)

    act(target, prepare, runs_code=False)


def task_form(
    task: Task | Id,
    data: Mapping[str, Any] | None = None,
    files: Mapping[str, Any] | None = None,
    *,
    outcome: str | None = None,
) -> BaseForm | None:
    """Make the task's form, or None if it has none. Unbound, it starts from the draft."""
    stored = Task.objects.using(alias()).select_related("instance").get(pk=locate(Task, task).id)
    return task_forms.make(stored, data, files, outcome, lock=False)


def complete(
    task: Task | Id,
    outcome: str | None = None,
    *,
    data: Mapping[str, Any] | None = None,
    files: Mapping[str, Any] | None = None,
    by: By,
    reason: str = "",
) -> None:
    """Finish a task with an outcome, and run the instance on until it waits again."""
    target = locate(Task, task, for_a_turn=True)
    who = author(by, reason)

    def prepare() -> Trigger:
        stored = _open_task(target)
        _authorize(stored, by)
        chosen = check_outcome(f"{stored.workflow}: {stored.node!r}", outcome, stored.outcomes)
        transaction.on_commit(uploads.keep, using=target.using)
        cleaned = task_forms.submit(stored, data, chosen, uploads)
        return CompleteTask(**_names(target), by=who, outcome=chosen, data=cleaned)

    with Uploads(f"orchestra/{target.id}", files) as uploads:
        act(target, prepare, prepare_is_repeatable=not uploads.given)


def _names(target: Target) -> dict[str, Any]:
    return {"instance_id": target.instance_id, "token_id": target.token_id, "task_id": target.id}


def _open_task(target: Target) -> Task:
    tasks = Task.objects.using(target.using).select_related("instance")
    task = tasks.defer("instance__variables", "instance__memo").get(pk=target.id)
    if task.status not in LIVE_TASK:
        raise Conflict(f"The task {task.node!r} is no longer open: it is {task.status}.")
    return task


def _is_candidate(task: Task, by: By) -> bool:
    return by is not None and task.candidates().filter(pk=by.pk).exists()


def _authorize(task: Task, by: By) -> None:
    tasks = Task.objects.using(task._state.db).filter(pk=task.pk)
    if by is not SYSTEM and not tasks._allowed(by).exists():
        held = ", which someone else holds" if task.assignee_id is not None else ""
        raise PermissionDenied(f"{by or 'Nobody'} may not act on the task {task.node!r}{held}.")
