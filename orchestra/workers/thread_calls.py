"""The calls that an async step has given to threads. Cancelling the step does not stop those."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Calls = set[Future[Any]]

_unfinished: ContextVar[Calls | None] = ContextVar("unfinished", default=None)


@contextmanager
def watching() -> Iterator[Calls]:
    """Yield the set of the calls that this task, or any that it starts, has yet to finish."""
    calls: Calls = set()
    before = _unfinished.set(calls)
    try:
        yield calls
    finally:
        _unfinished.reset(before)


def note(call: Future[Any]) -> Future[Any]:
    """Add a call to the current step's unfinished calls until it is done, and return it."""
    if (calls := _unfinished.get()) is not None:
        calls.add(call)
        call.add_done_callback(calls.discard)
    return call


async def finish(calls: Calls) -> None:
    """Wait for all the calls to end, and ignore their results and errors."""
    await asyncio.gather(*map(asyncio.wrap_future, calls.copy()), return_exceptions=True)


class NotingExecutor(ThreadPoolExecutor):
    """The event loop's default executor, which `asyncio.to_thread` uses."""

    def submit(
        self, function: Callable[..., Any], /, *arguments: Any, **options: Any
    ) -> Future[Any]:
        return note(super().submit(function, *arguments, **options))
