"""Where async steps run their queries, and whatever else they give to `sync_to_async`."""

from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor, Future
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from asgiref.sync import ThreadSensitiveContext

from orchestra.store import connections
from orchestra.workers import thread_calls
from orchestra.workers.threads import Threads


class QueryThread:
    """One thread and connection for all async steps. Unlike asgiref's, it is replaced if stuck."""

    def __init__(self) -> None:
        self._users: set[Executor] = set()
        # A step may be in the middle of `aiterator`, so the connection stays while any uses it.
        self._threads = Threads("orchestra-query", 1, is_in_use=lambda: bool(self._users))

    @asynccontextmanager
    async def serving_this_task(self) -> AsyncIterator[None]:
        """Send the current task's `sync_to_async` calls, and so its queries, to this thread."""
        executor = _StepExecutor(self._threads, self._users)
        # The context is never exited, and is collected with the task. After an exit, asgiref
        # would refuse the queries of any task that the step has left running.
        await AsyncExitStack().enter_async_context(ThreadSensitiveContext(executor=executor))
        try:
            yield
        finally:
            was_used = executor in self._users
            self._users.discard(executor)
            executor.users = set()  # A task that the step has left behind keeps nothing open.
            if was_used and not self._users:
                self._threads.run(lambda: None)  # After any work, the thread tidies up.

    def replace_the_stuck(self) -> None:
        """If the thread is stuck in one call, give the waiting calls to a new thread."""
        self._threads.replace_the_stuck()

    def close(self) -> None:
        self._threads.close()


class _StepExecutor(Executor):
    """Runs one step's calls on the query thread. `users` has the executors that use the thread."""

    def __init__(self, threads: Threads, users: set[Executor]) -> None:
        self._threads = threads
        self.users = users

    def submit(
        self, function: Callable[..., Any], /, *arguments: Any, **options: Any
    ) -> Future[Any]:
        """Queue a call for the query thread, and note it among the step's unfinished calls."""
        future: Future[Any] = Future()
        self.users.add(self)
        self._threads.run(partial(_call, partial(function, *arguments, **options), future))
        return thread_calls.note(future)


def _call(function: Callable[[], Any], future: Future[Any]) -> None:
    """Run a function and put its result or its error in the future, unless that was cancelled."""
    if not future.set_running_or_notify_cancel():
        return
    try:
        try:
            result = function()
        finally:
            _refuse_an_open_transaction()
    except BaseException as error:
        future.set_exception(error)
    else:
        future.set_result(result)


def _refuse_an_open_transaction() -> None:
    """Roll back and raise if a call left a transaction open, which the next step would join."""
    if left_open := connections.in_a_transaction():
        for using in left_open:
            connections.discard(using)
        raise RuntimeError(
            "It left a transaction open, which was rolled back. "
            "Begin and end one within a single call of sync_to_async."
        )
