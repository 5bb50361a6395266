"""Reading a task's instance and its history as Django's `TaskResult`."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Subquery
from django.tasks import Task, TaskResult, TaskResultStatus, task_backends
from django.tasks.base import TaskError
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist

from orchestra.backends import names, packing
from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.vocabulary import EventKind, InstanceStatus, TokenStatus
from orchestra.core.values.mistakes import show
from orchestra.exceptions import OrchestraError
from orchestra.models import Event, Incident, Instance, Token
from orchestra.store.database import alias

UNKNOWN_WORKER = "unknown"  # A worker that was lost never said who it was.
_TOLD = (EventKind.STEP_COMPLETED, EventKind.STEP_FAILED, EventKind.INCIDENT_OPENED)


@dataclass
class History:
    """What has become of a task, in its first instance and in any that redrove that one."""

    id: UUID
    enqueued_at: datetime
    status: Any = TaskResultStatus.READY
    beginnings: list[datetime] = field(default_factory=list)
    worker_ids: list[str] = field(default_factory=list)
    errors: list[TaskError] = field(default_factory=list)
    finished_at: datetime | None = None


def build(task: Task, instance: Instance | InstanceState, history: History) -> TaskResult:
    """Return the `TaskResult` that has an instance's arguments and a history's facts."""
    is_finished = history.status in (TaskResultStatus.SUCCESSFUL, TaskResultStatus.FAILED)
    result = TaskResult(
        task=task,
        id=str(history.id),
        status=history.status,
        enqueued_at=history.enqueued_at,
        started_at=history.beginnings[0] if history.beginnings else None,
        last_attempted_at=history.beginnings[-1] if history.beginnings else None,
        finished_at=history.finished_at if is_finished else None,
        args=packing.unpack("args", instance.variables, []),
        kwargs=packing.unpack("kwargs", instance.variables, {}),
        backend=instance.variables.get("backend", task.backend),
        errors=history.errors,
        worker_ids=history.worker_ids,
    )
    if history.status == TaskResultStatus.SUCCESSFUL:
        set_fields(result, _return_value=packing.unpack("return_value", instance.variables))
    return result


def set_fields(frozen: Task | TaskResult, **values: Any) -> None:
    """Set fields of one of Django's frozen objects, as Django's own backends do."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)


def task_of(instance: Instance | InstanceState) -> Task:
    """Return an instance's task with the options that it was enqueued with.

    Raise `InvalidTask` if this process's code has no such task.
    """
    declared = names.task_at(names.path_in(instance.workflow) or "")
    notes = InstanceNotes(instance.memo)
    backend = instance.variables.get("backend")
    options = {
        "priority": notes.priority,
        "queue_name": notes.job_queue,
        "run_after": notes.run_after,
    }
    if backend != declared.backend and backend in list(task_backends):
        options["backend"] = backend
    if all(getattr(declared, name) == value for name, value in options.items()):
        return declared
    # `Task.using` would refuse a queue that has left the settings since, though the job is valid.
    task = object.__new__(type(declared))
    set_fields(
        task, **{each.name: getattr(declared, each.name) for each in fields(declared)} | options
    )
    return task


def load(result_id: object) -> TaskResult:
    """Return the result of the task with this id, or raise `TaskResultDoesNotExist`."""
    missing = f"There is no task with the id {show(result_id)}."
    try:
        id = UUID(str(result_id))
    except ValueError:
        raise TaskResultDoesNotExist(missing) from None
    runs = _runs(id)
    if not runs or names.path_in(runs[0].workflow) is None:
        raise TaskResultDoesNotExist(missing)
    if InstanceNotes(runs[-1].memo).successor_purged:
        raise TaskResultDoesNotExist(f"The result of the task {id} has been deleted.")
    try:
        task = task_of(runs[-1])
    except InvalidTask as error:
        raise TaskResultDoesNotExist(f"The result {id} cannot be read. {error}") from error
    return build(task, runs[-1], _history(runs))


def history_of(instance: InstanceState) -> History:
    """Read the history of a task whose step is about to run."""
    first = instance.first_predecessor_id or instance.id
    # The first instance may have been purged since it was redriven.
    history = _history(_runs(first) or _runs(instance.id))
    history.id = first
    return history


def _runs(id: UUID) -> list[Any]:
    """Load an instance and its successors, each with the state of its job at the same moment."""
    tokens = Token.objects.filter(instance=OuterRef("pk"))
    instances = Instance.objects.using(alias()).annotate(
        leased_at=Subquery(tokens.filter(status=TokenStatus.RUNNING).values("claimed_at")[:1]),
        is_stopped=Exists(tokens.filter(status=TokenStatus.ERROR)),
    )
    runs = list(instances.filter(pk=id))
    while runs and runs[-1].status == InstanceStatus.FAILED:
        if (successor := instances.filter(predecessor=runs[-1].pk).first()) is None:
            break
        runs.append(successor)
    return runs


def _history(runs: list[Any]) -> History:
    """Put together a task's attempts, and its status, from the instances that `_runs` loaded."""
    history = History(runs[0].pk, runs[0].created_at)
    has_returned = False
    for run in runs:
        has_returned = _add_attempts(history, run)
    last = runs[-1]
    if last.ended_at and has_returned:
        history.status = TaskResultStatus.SUCCESSFUL
    elif last.ended_at or last.is_stopped:
        history.status = TaskResultStatus.FAILED
        # An operator has stopped it before any attempt could fail.
        if not history.errors:
            history.errors.append(_engine_error(f"The task's instance is {last.status}."))
        history.finished_at = history.finished_at or last.ended_at
    elif last.leased_at:
        history.status = TaskResultStatus.RUNNING
        history.beginnings.append(last.leased_at)
    return history


def _add_attempts(history: History, run: Instance) -> bool:
    """Add an instance's finished attempts to a history, and say whether one has returned."""
    # Later events are left out, so that the history agrees with the status that was read.
    events = Event.objects.using(alias()).filter(instance=run.pk, sequence__lte=run.sequence)
    has_returned = False
    previous = None
    for event in events.filter(kind__in=_TOLD).order_by("sequence"):
        data = event.data
        if event.kind == EventKind.INCIDENT_OPENED:
            # An incident that follows from a failed attempt has the traceback of that attempt.
            if previous and previous.sequence + 1 == event.sequence:
                path = history.errors.pop().exception_class_path
            else:
                path = class_path(OrchestraError)
            tracebacks = Incident.objects.using(alias()).values_list("traceback", flat=True)
            traceback = tracebacks.filter(pk=data["incident"]).first() or data["message"]
            history.errors.append(TaskError(exception_class_path=path, traceback=traceback))
            history.finished_at = event.at
            continue
        if data.get("has_begun", True):
            history.beginnings.append(data.get("began_at") or event.at)
            history.worker_ids.append(data.get("worker", UNKNOWN_WORKER))
        if event.kind == EventKind.STEP_COMPLETED:
            has_returned = True
            history.finished_at = event.at
        else:
            path = data.get("exception", class_path(OrchestraError))
            history.errors.append(TaskError(exception_class_path=path, traceback=data["message"]))
            history.finished_at = None
            previous = event
    return has_returned


def _engine_error(message: str) -> TaskError:
    return TaskError(exception_class_path=class_path(OrchestraError), traceback=message)


def class_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
