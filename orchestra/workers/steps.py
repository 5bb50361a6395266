"""Running the function of a background step, plain or `async def`, and making its report."""

import asyncio
from collections import ChainMap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from asgiref.sync import async_to_sync, iscoroutinefunction, sync_to_async
from django.db import Error
from django.utils import timezone

from orchestra.core.kernel import results
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.triggers.jobs import Report, lapse
from orchestra.core.kernel.vocabulary import IncidentKind
from orchestra.engine.steps import calls, parameters, wrapping
from orchestra.engine.steps.context import StepContext
from orchestra.engine.turn.deferred import DeferredVerbs
from orchestra.engine.verbs import resources
from orchestra.exceptions import Fatal
from orchestra.store import branches, connections, django_internals, versions
from orchestra.store.jobs import Job
from orchestra.workers import thread_calls
from orchestra.workers.heartbeat import CancelSignal, Heartbeat


class JobContext(StepContext):
    def __init__(self, job: Job, call: Call, cancel_signal: CancelSignal) -> None:
        super().__init__(job.using, call)
        self._job = job
        self._cancel_signal = cancel_signal
        self._acquired = 0
        self._depth = 0  # Of the `atomic` blocks that are open around the step, as in a test.

    def acquire(self, kind: type, /, **params: Any) -> Any:
        """Acquire a resource for the instance, and return its handle."""
        if django_internals.atomic_depth(self._using) > self._depth:
            raise Fatal("Call ctx.acquire outside atomic(): a rollback would lose the record.")
        self._acquired += 1
        # `_own_secret_sources` reads `_handled`, to mask these values' secrets if the step fails.
        self._handled.append(params)
        handle = resources.acquire(self._token, kind, self._acquired, params, self.touched_locals())
        self._handled.append(handle)
        return handle

    @cached_property
    def subject(self) -> Any:
        if self._token.instance.subject_id and _is_on_an_event_loop():
            raise Fatal("In an async step, load the subject with `await ctx.asubject()`.")
        return super().subject

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Note the step's progress, and store it now if possible. Otherwise the heartbeat does."""
        is_time = self._cancel_signal.progress.note(self._read_progress(done, total, message))
        # In the step's own transaction nobody would see it, and on the event loop it would block.
        in_atomic = django_internals.atomic_depth(self._using) > self._depth
        if is_time and not in_atomic and not _is_on_an_event_loop():
            self._write_progress()

    async def aprogress(self, done: float, total: float | None = None, message: str = "") -> None:
        if self._cancel_signal.progress.note(self._read_progress(done, total, message)):
            await sync_to_async(self._write_progress)()

    def _write_progress(self) -> None:
        with suppress(Error):  # The step's work matters more, and the heartbeat tries again.
            self._cancel_signal.progress.write(self._using, self._job.lease)

    @property
    def cancelled(self) -> bool:
        """Whether the step should stop: its job is withdrawn, lost, or past its timeout."""
        return self._cancel_signal.is_set or self._job.overdue


def _is_on_an_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def lapse_of(job: Job) -> Fault:
    """Return the fault for a step that ran past its timeout or was cancelled."""
    token = job.token
    message = f"{token.node!r} ran past its timeout of {token.timeout}."
    if not token.timeout:
        message = f"{token.node!r} was cancelled while it ran."
    return lapse(message)


def _sole_error(error: BaseException) -> BaseException:
    """Unwrap an exception group of one, as from a `TaskGroup`, which would hide a `RetryLater`."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


class Attempt:
    """One run of a background step. The constructor does all the engine's database reads."""

    def __init__(self, job: Job, heartbeat: Heartbeat) -> None:
        token = job.token
        role = "compensate" if token.compensates is not None else "run"
        token.from_owners = branches.from_owners(job.using, token.instance, token)
        variables = ChainMap(token.locals, token.from_owners, token.instance.variables)
        self._job = job
        self._heartbeat = heartbeat
        self._cancel_signal = heartbeat.keep(job.lease)
        self._was_cancelled = False
        self._call = Call(token=token, role=role, variables=variables)
        self._ctx = JobContext(job, self._call, self._cancel_signal)
        self._verbs = DeferredVerbs(job.using, token.instance.root_id, in_a_turn=False)
        self._missing: Fault | None = None
        try:
            self._graph = versions.load(job.using, token.version_id)
            self._function: Callable[[Any], Any] = calls.function_for(self._graph, self._call)
        except Fault as fault:
            # The version or its function is not deployed here. `run` reports that as the outcome.
            self._missing = fault
        self.is_async = not self._missing and iscoroutinefunction(self._function)

    def run(self) -> Report:
        """Run the step in this thread, waiting for it if it is async, and return its report."""
        if self._missing:
            return self._report(self._missing)
        already_open = connections.in_a_transaction()
        # A test may run the step inside its own transaction. `ctx.acquire` and `ctx.progress` must
        # not take that for one that the step opened.
        if self._job.using in already_open:
            self._ctx._depth = django_internals.atomic_depth(self._job.using)
        with self._heartbeat.keeping_an_overrun(self._job.lease), self._verbs:
            outcome = async_to_sync(self._await)() if self.is_async else self._call_sync()
        # The next job in this thread would join a transaction that the step has left open.
        for using in connections.in_a_transaction() - already_open:
            connections.discard(using)
            outcome = self._left_open(using, outcome)
        return self._report(outcome)

    async def arun(self) -> Report:
        """Run an async step, and return its report.

        If it was cancelled or timed out, first wait for the calls that it gave to threads.
        """
        with self._heartbeat.keeping_an_overrun(self._job.lease):
            with self._verbs, thread_calls.watching() as unfinished:
                outcome = await self._await()
            gave_up = (
                isinstance(outcome, Fault)
                and outcome.may_have_had_an_effect
                and not outcome.again_at
            )
            # Cancelling a step does not stop its calls in threads. A retry or a compensation must
            # not begin while one of them still runs.
            if gave_up or self._was_cancelled:
                await thread_calls.finish(unfinished)
        return self._report(outcome)

    def _call_sync(self) -> Success | Fault:
        try:
            arguments = self._arguments()
            with wrapping.around(self._ctx, self._call):
                self._heartbeat.note_begun(self._job.lease, self._job.token.limit)
                result = parameters.invoke(self._function, self._ctx, arguments)
            return self._success(result)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return self._fault(error)

    async def _await(self) -> Success | Fault:
        """Await the step's function, and cancel it at its timeout or when its lease is lost."""
        loop = asyncio.get_running_loop()
        task = asyncio.current_task()
        assert task
        is_running = True

        def cancel() -> None:
            if is_running:
                self._was_cancelled = True
                task.cancel()

        def cancel_from_another_thread() -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(cancel)

        deadline = self._job.lease.deadline
        timer = deadline and loop.call_later((deadline - timezone.now()).total_seconds(), cancel)
        self._cancel_signal.on_set(cancel_from_another_thread)
        try:
            may_query = parameters.needs_its_function(self._call)
            arguments = await sync_to_async(self._arguments)() if may_query else self._arguments()
            with wrapping.around(self._ctx, self._call):
                self._heartbeat.note_begun(self._job.lease, self._job.token.limit)
                result = await parameters.invoke(self._function, self._ctx, arguments)
            return self._success(result)
        except BaseException as error:
            # Nothing tells how far a step that we cancelled had come, so it may have had an effect.
            return lapse_of(self._job) if self._was_cancelled else self._fault(_sole_error(error))
        finally:
            is_running = False
            if timer:
                timer.cancel()

    def _arguments(self) -> dict[str, Any]:
        return parameters.arguments_for(self._function, self._ctx, self._call)

    def _success(self, result: Any) -> Success | Fault:
        """Return a `Success` with a copy of the step's result, or a fault if it cannot be stored.

        The copy is made at once, since the next step may be given the same object to fill.
        """
        # Nothing stores what a compensation returns.
        if self._call.role == "compensate":
            return Success()
        node = self._job.token.node
        try:
            return parameters.copied(
                self._function, node, Success(result=result, locals=self._ctx.touched_locals())
            )
        except Fault as fault:
            return fault
        except Exception as error:
            raised = self._fault(error)
            unread = results.unstorable(node, f"reading it raised {raised.message}")
            return replace(unread, traceback=raised.traceback, error=raised.error)

    def _fault(self, error: BaseException) -> Fault:
        """Turn the step's exception into a fault, with secrets masked."""
        if isinstance(error, Fault):  # It could not be given its arguments.
            return error
        fault = calls.fault_from(self._graph, self._call, error)
        fault = calls.with_locals(fault, self._call, self._ctx.touched_locals())
        # The turn that reports it may not load the token's owners.
        unseen = [*self._ctx._own_secret_sources(), self._job.token.from_owners]
        return calls.without_secrets(fault, unseen)

    def _left_open(self, using: str, outcome: Success | Fault) -> Fault:
        """Return the fault for a step that left a transaction open."""
        why = f"It left a transaction open on the database {using!r}, which was rolled back."
        if isinstance(outcome, Fault):
            outcome.message += f" {why}"
            return outcome
        fault = Fault(kind=IncidentKind.STEP_FAILED, message=why, cause="transaction")
        return replace(fault, retryable=True, may_have_had_an_effect=True)

    def _report(self, outcome: Success | Fault) -> Report:
        """Build the report. A step that is past its timeout has failed, whatever it returned."""
        late_result = None
        if self._job.overdue and not self._missing:
            # The step's compensation may need the result, to undo what the late attempt did.
            late_result = outcome.result if isinstance(outcome, Success) else None
            outcome = lapse_of(self._job)
        verbs = tuple(self._verbs.take())
        return Report(
            **self._job.names, outcome=outcome, deferred_verbs=verbs, late_result=late_result
        )
