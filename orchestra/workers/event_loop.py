"""The one event loop on which a worker's `async def` steps run."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from asgiref.sync import sync_to_async
from django.db import close_old_connections, connections

from orchestra.workers.threads import TIDY_EVERY


class EventLoop:
    """Its thread starts with the first such step."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._lock = threading.Lock()
        self._tasks: set[asyncio.Task[None]] = set()  # A loop keeps only weak references.
        self._tidied_at = time.monotonic()

    def run(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(
                    target=self._serve, args=[self._loop], name="orchestra-async", daemon=True
                ).start()
        self._loop.call_soon_threadsafe(self._start, work)

    def close(self) -> None:
        if self._loop:
            closing = asyncio.run_coroutine_threadsafe(self._close_connections(), self._loop)
            with suppress(TimeoutError):
                closing.result(timeout=1)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop = None

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        while True:
            # A task that a step has started can raise these through the loop itself.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
                break
        loop.close()

    def _start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        coroutines = [work()]
        if time.monotonic() > self._tidied_at + TIDY_EVERY:
            self._tidied_at = time.monotonic()
            coroutines.insert(0, self._tidy())
        for coroutine in coroutines:
            self._tasks.add(task := asyncio.create_task(coroutine))
            task.add_done_callback(self._tasks.discard)

    async def _tidy(self) -> None:
        """Django runs the queries of all coroutines in one thread, which has one connection."""
        await sync_to_async(close_old_connections)()

    async def _close_connections(self) -> None:
        await sync_to_async(connections.close_all)()
