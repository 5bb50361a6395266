"""Storing a Django task as an instance."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.tasks import Task, TaskResult
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.signals import task_enqueued

from orchestra.backends import names, packing, results
from orchestra.definition.catalogue import catalogue
from orchestra.engine.verbs.starts import start_job
from orchestra.tracing import traced


@traced
def enqueue(
    backend: BaseTaskBackend, task: Task, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> TaskResult:
    """Start a task's instance in the caller's transaction, and send `task_enqueued`."""
    names.task_at(task.module_path)  # A task that no worker could find is refused now.
    definition = catalogue.unlisted(names.workflow_of(task))
    assert definition
    variables = packing.pack("args", args) | packing.pack("kwargs", kwargs)
    instance = start_job(
        definition,
        variables | {"backend": backend.alias},
        queue_name=task.queue_name,
        priority=int(task.priority),
        run_after=task.run_after,
    )
    result = results.build(task, instance, results.History(instance.pk, instance.created_at))
    task_enqueued.send(type(backend), task_result=result)
    return result
