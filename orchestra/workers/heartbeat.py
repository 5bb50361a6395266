"""Keeps the leases of running jobs alive, and the worker's row up to date."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Self

from django.db import connections

from orchestra import conf, log
from orchestra.core.kernel.notes import JobLimit
from orchestra.store import leases
from orchestra.store.connections import keep_outside_the_pool
from orchestra.store.database import alias, owns_transaction
from orchestra.store.leases import Lease
from orchestra.store.workers import Registration
from orchestra.workers import progress
from orchestra.workers.progress import ProgressWriter
from orchestra.workers.start_times import StartTimes

MAX_INTERVAL = 5.0
RETRY_DELAY = 0.02  # When to try again at a limit's row that a fetch was holding.


class CancelSignal:
    """Set when a running step has lost its lease. It also holds the step's reported progress."""

    def __init__(self) -> None:
        self.is_set = False
        self.progress = ProgressWriter()
        self._callback: Callable[[], None] | None = None

    def set(self) -> None:
        was_set = self.is_set
        self.is_set = True
        if self._callback and not was_set:
            self._callback()

    def on_set(self, callback: Callable[[], None]) -> None:
        """Have `callback` called when the signal is set, or at once if it is set already."""
        self._callback = callback
        if self.is_set:
            callback()


class Heartbeat:
    """One thread, with its own connection, for all the jobs of a process."""

    def __init__(self, registration: Registration | None = None) -> None:
        self.held: dict[Lease, CancelSignal] = {}
        self._registration = registration
        self._start_times = StartTimes()
        self._is_stopped = False
        self._woken = threading.Event()
        self._thread = threading.Thread(target=self._run, name="orchestra-heartbeat", daemon=True)

    def __enter__(self) -> Self:
        # Inside a test's transaction, no other connection can see the leases.
        if owns_transaction(alias()):
            self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._is_stopped = True
        self._woken.set()
        if self._thread.is_alive():
            # A database that hangs must not keep a worker from exiting. A sweep removes its row.
            self._thread.join(conf.get("LOCK_WAIT") if self._registration else None)

    def keep(self, lease: Lease) -> CancelSignal:
        """Renew a lease until it is dropped. Return a signal that is set if the lease is lost."""
        return self.held.get(lease) or self.held.setdefault(lease, CancelSignal())

    def drop(self, lease: Lease) -> None:
        self.held.pop(lease, None)

    @contextmanager
    def keeping(self, lease: Lease) -> Iterator[CancelSignal]:
        try:
            yield self.keep(lease)
        finally:
            self.drop(lease)

    def keeping_an_overrun(self, lease: Lease) -> AbstractContextManager[object]:
        """Within the block, renew the lease that takes over if the step runs past its timeout."""
        return self.keeping(lease.overrun) if lease.deadline else nullcontext()

    def note_begun(self, lease: Lease, limit: JobLimit | None) -> None:
        """Note that a rate-limited step begins now. The heartbeat's thread stores the time."""
        if limit and limit["rate"]:
            self._start_times.note(limit, lease)
            self._woken.set()

    def write_start_times(self) -> None:
        """Write the buffered start times, if the heartbeat's thread is not running to do so."""
        if self._start_times and not self._thread.is_alive():
            self._start_times.write(alias())

    def beat(self) -> None:
        """Renew all the leases, and signal the steps whose jobs have been withdrawn or lost."""
        if held := dict(self.held):
            for lease in leases.extend(alias(), held):
                held[lease].set()
        if self._registration:
            self._registration.write(alias(), held)

    def give_back(self) -> None:
        """Tell the steps that are still running to stop, and leave their jobs to another worker."""
        for lease, cancel_signal in dict(self.held).items():
            leases.give_back(alias(), lease)
            cancel_signal.set()

    def _run(self) -> None:
        """Renew the leases, and store steps' start times and progress, until stopped."""
        keep_outside_the_pool(alias())
        interval = min(conf.get("LEASE") / 3, MAX_INTERVAL)
        next_beat = time.monotonic() + (0 if self._registration else interval)
        is_last = False
        while not is_last:
            pause = RETRY_DELAY if self._start_times else progress.MIN_INTERVAL
            self._woken.wait(min(next_beat - time.monotonic(), pause))
            self._woken.clear()
            # One more round follows a stop, to write the start times that are still buffered.
            is_last = self._is_stopped
            try:
                self._start_times.write(alias())
                if time.monotonic() >= next_beat:
                    next_beat = time.monotonic() + interval
                    self.beat()
                for lease, cancel_signal in dict(self.held).items():
                    cancel_signal.progress.write(alias(), lease)
                if is_last and self._registration:
                    self._registration.remove(alias())
            except Exception:
                # The thread must outlive an outage. The next round gets a new connection.
                log.failure("heartbeat_failed", "the leases or the worker's row were not renewed")
                connections.close_all()
        connections.close_all()
