"""The workflows of Django's tasks, and the step that runs a task in a worker."""

import asyncio
import os
import socket
from datetime import datetime
from functools import lru_cache
from traceback import format_exception
from typing import Any

from asgiref.sync import sync_to_async
from django.dispatch import Signal
from django.tasks import Task, TaskContext, TaskResultStatus
from django.tasks.base import TaskError
from django.tasks.exceptions import InvalidTask
from django.tasks.signals import task_finished, task_started
from django.utils import timezone

from orchestra import log
from orchestra.backends import names, packing, results
from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.kernel.incidents import LONGEST_PAUSE, ROLLOUT, SHORTEST_PAUSE
from orchestra.core.kernel.state import InstanceState
from orchestra.core.values import MAX_BYTES, clean_variables
from orchestra.core.values.decided import Decided
from orchestra.definition import one_step
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.engine.steps.calls import FinalFailure
from orchestra.engine.steps.context import StepContext
from orchestra.exceptions import RetryLater

MAX_DEFINITIONS = 4_096


def add_to_the_catalogue() -> None:
    catalogue.unlisted = _definition
    catalogue.unlisted_names = names.declared.copy
    catalogue.resolve_unlisted = names.resolve


@lru_cache(maxsize=MAX_DEFINITIONS)
def _definition(workflow: str) -> Definition | None:
    """Return the definition of a task's workflow without importing the task, or else None."""
    path = names.path_in(workflow)
    if not (path and workflow.isprintable() and len(workflow) <= MAX_NAME):
        return None
    return one_step.define(workflow, path, arun if workflow.startswith(names.ASYNC) else run)


def run(ctx: StepContext) -> Decided:
    """Run a task. `Task.call` also copes with a function that a deploy has made async."""
    attempt = _Attempt(ctx)
    try:
        return attempt.succeed(attempt.task.call(*attempt.args, **attempt.result.kwargs))
    except (KeyboardInterrupt, RetryLater):
        raise
    except BaseException as error:
        raise attempt.fail(error) from error


async def arun(ctx: StepContext) -> Decided:
    """Run an async task. Its import and the receivers of signals are kept off the event loop."""
    attempt = await sync_to_async(_Attempt)(ctx)
    try:
        value = await attempt.task.acall(*attempt.args, **attempt.result.kwargs)
        return await sync_to_async(attempt.succeed)(value)
    except (KeyboardInterrupt, RetryLater):
        raise
    except BaseException as error:
        # The worker has cancelled the task, as when its lease is lost, so the task has not failed.
        if (current := asyncio.current_task()) and current.cancelling():
            raise
        raise await sync_to_async(attempt.fail)(error) from error


class _Attempt:
    """One run of a task, which sends Django's signals. A first attempt makes no query."""

    def __init__(self, ctx: StepContext) -> None:
        token = ctx._token
        instance = self._instance = token.instance
        now = timezone.now()
        self.task = _task_or_wait(instance, now)
        if token.fence == 1 and instance.predecessor_id is None:
            history = results.History(instance.id, instance.created_at, beginnings=[now])
        else:
            history = results.history_of(instance)
        worker = f"{socket.gethostname()}:{os.getpid()}"
        history.status = TaskResultStatus.RUNNING
        history.worker_ids.append(worker)
        self._event = {"worker": worker, "began_at": token.claimed_at or now}
        history.beginnings[-1:] = [token.claimed_at or now]
        self.result = results.build(self.task, instance, history)
        context = [TaskContext(task_result=self.result)] if self.task.takes_context else []
        self.args = [*context, *self.result.args]
        self._sender = type(self.task.get_backend())
        self._send(task_started)

    def succeed(self, value: Any) -> Decided:
        """Return the step's result. Raise if the task's return value cannot be stored."""
        variables = packing.pack("return_value", value)
        # The limit on size is for all the variables together. No receiver may hear of a success
        # that the commit would then refuse. `repr` quickly shows that most are far below the limit.
        if len(repr(together := self._instance.variables | variables)) > MAX_BYTES // 8:
            clean_variables(together)
        results.set_fields(self.result, _return_value=packing.unpack("return_value", variables))
        self._finish(TaskResultStatus.SUCCESSFUL)
        return Decided(variables, self._event)

    def fail(self, error: BaseException) -> FinalFailure:
        """Return the exception for the step to raise, since Django never retries a task."""
        path = results.class_path(type(error))
        traceback = "".join(format_exception(error))
        self.result.errors.append(TaskError(exception_class_path=path, traceback=traceback))
        self._finish(TaskResultStatus.FAILED)
        return FinalFailure(error, self._event | {"exception": path})

    def _finish(self, status: Any) -> None:
        results.set_fields(self.result, status=status, finished_at=timezone.now())
        self._send(task_finished)

    def _send(self, signal: Signal) -> None:
        """Send a signal. A receiver's error is logged, and does not change what the task did."""
        signal.send_robust(self._sender, task_result=self.result)


def _task_or_wait(instance: InstanceState, now: datetime) -> Task:
    """Return an instance's task. If it is missing, put the step off at first, and later fail it."""
    try:
        return results.task_of(instance)
    except InvalidTask as error:
        waited = now - max(instance.created_at, instance.run_after or instance.created_at)
        if waited >= ROLLOUT:
            history = {"exception": results.class_path(InvalidTask), "has_begun": False}
            raise FinalFailure(error, history) from error
        # In a rolling deploy, a newer process has enqueued the task, and a newer worker will come.
        extra = log.extra("task_missing", instance.id, instance.workflow, one_step.STEP)
        log.logger.warning("task_missing: %s", error, extra=extra)
        raise RetryLater(min(max(waited / 4, SHORTEST_PAUSE), LONGEST_PAUSE)) from error
