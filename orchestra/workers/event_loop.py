"""The one event loop on which a worker's `async def` steps run."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from orchestra.workers.query_thread import QueryThread
from orchestra.workers.thread_calls import NotingExecutor


class EventLoop:
    """An asyncio loop in a thread of its own, which starts with the first async step."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        self._tasks: set[asyncio.Task[None]] = set()  # A loop keeps only weak references.
        self.queries = QueryThread()

    def run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """From any thread, start a coroutine function on the loop, and do not wait for it."""
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._loop.set_default_executor(NotingExecutor(thread_name_prefix="asyncio"))
                threading.Thread(
                    target=self._serve, args=[self._loop], name="orchestra-async", daemon=True
                ).start()
        self._loop.call_soon_threadsafe(self._start, work)

    def close(self) -> None:
        if self._loop:
            self.queries.close()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop = None

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        """Run the loop in this thread until `close` stops it."""
        while True:
            # A task that a step has started can raise these through the loop itself.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
                break
        loop.close()

    def _start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._tasks.add(task := asyncio.create_task(self._do(work)))
        task.add_done_callback(self._tasks.discard)

    async def _do(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Await the work, with its `sync_to_async` calls sent to the shared query thread."""
        async with self.queries.serving_this_task():
            await work()
