"""The class that `TASKS` names.

Django makes the backend when a module first defines a task, which may be before any model can be
imported. So the modules that need models are imported at their first use.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from django.core import checks
from django.tasks import Task, TaskResult
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import InvalidTask

from orchestra.backends import names
from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.values.mistakes import show

_QUEUE_NAMES = f"A queue's name has 1 to {MAX_NAME} printable characters."


class TaskBackend(BaseTaskBackend):
    """Stores tasks in the site's database, for `orchestra_worker` to run."""

    supports_async_task = True
    supports_defer = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: Mapping[str, Any]) -> None:
        super().__init__(alias, params)
        self._declared_queues = params.get("QUEUES", ())

    def validate_task(self, task: Task) -> None:
        """Raise `InvalidTask` for what Django refuses, and for names that cannot be stored."""
        super().validate_task(task)
        if not _is_queue_name(task.queue_name):
            raise InvalidTask(f"{show(task.queue_name)} cannot name a queue. {_QUEUE_NAMES}")
        if len(names.workflow_of(task)) > MAX_NAME:
            raise InvalidTask(f"The path {task.module_path!r} is too long to name a workflow.")
        names.declared.add(names.workflow_of(task))

    def enqueue(self, task: Task, args: Sequence[Any], kwargs: Mapping[str, Any]) -> TaskResult:
        """Store a task in the caller's transaction, and return its result, which is `READY`."""
        from orchestra.backends import enqueueing

        self.validate_task(task)
        return enqueueing.enqueue(self, task, args, kwargs)

    def get_result(self, result_id: str) -> TaskResult:
        """Return a task's result as it is stored now, or raise `TaskResultDoesNotExist`."""
        from orchestra.backends import results

        return results.load(result_id)

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        """Report the mistakes in this backend's entry of the `TASKS` setting."""
        mistakes = []
        if isinstance(self._declared_queues, str):
            mistakes.append(("QUEUES is text.", "Give a list of names."))
        elif bad := [name for name in self._declared_queues if not _is_queue_name(name)]:
            mistakes.append((f"QUEUES has {show(bad[0])}.", _QUEUE_NAMES))
        if self.options:
            mistakes.append(("The backend takes no OPTIONS.", "It follows the ORCHESTRA setting."))
        return [
            checks.Error(f"TASKS[{self.alias!r}]: {message}", hint, id="orchestra.E007")
            for message, hint in mistakes
        ]


def _is_queue_name(name: object) -> bool:
    return isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME
