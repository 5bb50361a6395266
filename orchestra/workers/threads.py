"""Threads that come when there is work for them, and go when there is none."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from django.db import close_old_connections, connections

from orchestra import log
from orchestra.store import django_internals
from orchestra.store.connections import return_to_the_pool

Work = Callable[[], object]

IDLE_TIMEOUT = 5.0  # After so many seconds, a thread closes its connections and ends.
STUCK_AFTER = 2.0  # After so many seconds on one call, a thread no longer counts in the limit.
TIDY_EVERY = 1.0


class Threads:
    """A pool of daemon threads. Python cannot stop a thread, so one that hangs is replaced."""

    def __init__(
        self, name: str, limit: int | None = None, is_in_use: Callable[[], bool] = lambda: False
    ) -> None:
        """While `is_in_use()` is true, a thread keeps its healthy connections between calls."""
        self._is_in_use = is_in_use
        self._name = name
        self._limit = limit
        self._lock = threading.Lock()
        self._waiting: deque[Work] = deque()
        self._idle: list[SimpleQueue[Work | None]] = []  # The last was the last to work.
        self._busy_since: dict[SimpleQueue[Work | None], float] = {}
        self._started: list[threading.Thread] = []

    def run(self, work: Work) -> None:
        """Queue work for a thread of the pool, and return without waiting for it."""
        with self._lock:
            self._waiting.append(work)
            self._assign_work()

    def replace_the_stuck(self) -> None:
        """Give waiting work to other threads, if stuck threads have been holding it up."""
        with self._lock:
            self._assign_work()

    def close(self) -> None:
        """End the threads that are idle, and wait until they have closed their connections."""
        with self._lock:
            idle = self._idle
            self._idle = []
        for inbox in idle:
            inbox.put(None)
        until = time.monotonic() + 1
        # A busy thread has not been told to end, so with any such thread the wait would be in vain.
        for thread in self._started if not self._busy_since else ():
            thread.join(max(0, until - time.monotonic()))

    def _assign_work(self) -> None:
        """Give waiting work to idle or new threads, up to the limit. The caller holds the lock."""
        while self._waiting and self._has_room():
            if self._idle:
                inbox = self._idle.pop()
            else:
                inbox = SimpleQueue()
                thread = threading.Thread(
                    target=self._serve, args=[inbox], name=self._name, daemon=True
                )
                thread.start()
                self._started = [*filter(threading.Thread.is_alive, self._started), thread]
            self._busy_since[inbox] = time.monotonic()
            inbox.put(self._waiting.popleft())

    def _has_room(self) -> bool:
        """Say whether fewer threads are busy than the limit allows, not counting stuck ones."""
        if self._limit is None:
            return True
        recently = time.monotonic() - STUCK_AFTER
        return sum(since > recently for since in self._busy_since.values()) < self._limit

    def _serve(self, inbox: SimpleQueue[Work | None]) -> None:
        """Run work in this thread until it idles for too long, and tidy its connections."""
        tidied_at = time.monotonic()
        while work := self._next(inbox):
            try:
                try:
                    work()
                finally:
                    # Between calls, an async step may still have a cursor open on the connection.
                    is_free = not self._is_in_use()
                    if is_free:
                        return_to_the_pool()
                    is_time = is_free and time.monotonic() > tidied_at + TIDY_EVERY
                    if is_time or django_internals.any_connection_had_errors():
                        close_old_connections()
                        tidied_at = time.monotonic()
            except BaseException:
                log.failure("job_failed", f"work in the thread {self._name}")
            with self._lock:
                del self._busy_since[inbox]
                self._idle.append(inbox)
                self._assign_work()
        connections.close_all()

    def _next(self, inbox: SimpleQueue[Work | None]) -> Work | None:
        """Wait for a thread's next piece of work. Return None when the thread should end."""
        while True:
            with suppress(Empty):
                return inbox.get(timeout=IDLE_TIMEOUT)
            with self._lock:
                # If it is not idle, work was given to it just then. The last thread to have worked
                # stays while the pool is in use, since a step may still need its connection.
                if inbox in self._idle and not (self._is_in_use() and inbox is self._idle[-1]):
                    self._idle.remove(inbox)
                    return None
