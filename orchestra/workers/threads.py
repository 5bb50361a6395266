"""Threads that come when there is work for them, and go when there is none."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

from django.db import connections

from orchestra import log
from orchestra.store.connections import Housekeeper, keep_outside_every_pool, return_to_the_pool

Work = Callable[[], object]
Bell = SimpleQueue[bool]  # Each thread has one. It is given True to look for work, or False to end.

IDLE_TIMEOUT = 5.0  # After so many seconds, a thread closes its connections and ends.
STUCK_AFTER = 2.0  # After so many seconds on one call, a thread no longer counts in the limit.


class Threads:
    """A pool of daemon threads. Python cannot stop a thread, so one that hangs is replaced.

    Only one thread is woken at a time, and each wakes the next before it begins its own work. So
    work that blocks soon has a thread of its own, while quick work is done with few switches.
    """

    def __init__(
        self,
        name: str,
        limit: int | None = None,
        is_in_use: Callable[[], bool] = lambda: False,
        *,
        unpooled: bool = False,
    ) -> None:
        """While `is_in_use()` is true, a thread keeps its healthy connections between calls.

        With `unpooled`, its connections are outside Django's pools, which steps may exhaust.
        """
        self._unpooled = unpooled
        self._is_in_use = is_in_use
        self._name = name
        self._limit = limit
        self._lock = threading.Lock()
        self._waiting: deque[Work] = deque()
        self._idle: list[Bell] = []  # The last was the last to work.
        self._waking: Bell | None = None
        self._busy_since: dict[Bell, float] = {}
        self._started: list[threading.Thread] = []

    def run(self, work: Work) -> None:
        """Queue work for a thread of the pool, and return without waiting for it."""
        with self._lock:
            self._waiting.append(work)
            self._wake_one()

    def replace_the_stuck(self) -> None:
        """Give waiting work to other threads, if stuck threads have been holding it up."""
        with self._lock:
            self._wake_one()

    def close(self) -> None:
        """End the threads that are idle, and wait until they have closed their connections."""
        with self._lock:
            idle = self._idle
            self._idle = []
        for bell in idle:
            bell.put(False)
        until = time.monotonic() + 1
        # A busy thread has not been told to end, so with any such thread the wait would be in vain.
        for thread in self._started if not (self._busy_since or self._waking) else ():
            thread.join(max(0, until - time.monotonic()))

    def _wake_one(self) -> None:
        """If work is waiting, wake an idle thread or start one. The caller holds the lock."""
        if self._waking or not self._has_work_and_room():
            return
        if not self._idle:
            bell = Bell()
            thread = threading.Thread(target=self._serve, args=[bell], name=self._name, daemon=True)
            try:
                thread.start()
            except RuntimeError:  # The work waits for a busy thread, or for `replace_the_stuck`.
                log.failure("job_failed", f"no thread {self._name} could be started")
                return
            self._started = [*filter(threading.Thread.is_alive, self._started), thread]
            self._idle.append(bell)
        self._waking = self._idle.pop()
        self._waking.put(True)

    def _has_work_and_room(self) -> bool:
        """Say whether work waits, and fewer threads are busy than the limit. Stuck ones are not."""
        if not self._waiting or self._limit is None:
            return bool(self._waiting)
        recently = time.monotonic() - STUCK_AFTER
        return sum(since > recently for since in self._busy_since.values()) < self._limit

    def _serve(self, bell: Bell) -> None:
        """Run work in this thread until it idles for too long, and tidy its connections."""
        if self._unpooled:
            keep_outside_every_pool()
        housekeeper = Housekeeper()
        while self._wait_for(bell):
            while work := self._take_work(bell):
                try:
                    try:
                        work()
                    finally:
                        # Between calls, an async step may still have a cursor open.
                        is_in_use = self._is_in_use()
                        if not is_in_use:
                            return_to_the_pool()
                        housekeeper.tidy(only_if_broken=is_in_use)
                except BaseException:
                    log.failure("job_failed", f"work in the thread {self._name}")
        connections.close_all()

    def _take_work(self, bell: Bell) -> Work | None:
        """Return a thread's next piece of work, or else list the thread as idle."""
        with self._lock:
            self._busy_since.pop(bell, None)
            if self._waking is bell:
                self._waking = None
            if not self._has_work_and_room():
                self._idle.append(bell)
                return None
            self._busy_since[bell] = time.monotonic()
            work = self._waiting.popleft()
            self._wake_one()
            return work

    def _wait_for(self, bell: Bell) -> bool:
        """Wait until an idle thread is woken. Return False when the thread should end."""
        while True:
            with suppress(Empty):
                return bell.get(timeout=IDLE_TIMEOUT)
            with self._lock:
                # If it is not idle, it was woken just then. The last thread to have worked stays
                # while the pool is in use, since a step may still need its connection.
                if bell in self._idle and not (self._is_in_use() and bell is self._idle[-1]):
                    self._idle.remove(bell)
                    return False
