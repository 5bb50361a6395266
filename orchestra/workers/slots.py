"""A slot runs one job at a time."""

import threading
import time
from collections import deque
from collections.abc import Sequence

from django.db import close_old_connections

from orchestra.store.database import alias, owns_transaction
from orchestra.workers import jobs
from orchestra.workers.heartbeat import Heartbeat


class Slot:
    def __init__(self, queues: Sequence[str], heartbeat: Heartbeat, stop: threading.Event) -> None:
        self._queues: deque[str | None] = deque(queues) if queues else deque([None])
        self._heartbeat = heartbeat
        self._stop = stop
        self.job: jobs.Job | None = None
        self.done = 0

    def work(self, seconds: float) -> bool:
        """Run jobs until none is due or the time is up. Returns False if none is due."""
        until = time.monotonic() + seconds
        while not self._stop.is_set() and (job := self._claim()):
            self.job = job
            jobs.perform(job, self._heartbeat)
            self.job, self.done = None, self.done + 1
            tidy_connections()
            if time.monotonic() > until:
                return True
        return False

    def _claim(self) -> jobs.Job | None:
        for _ in range(len(self._queues)):
            self._queues.rotate(-1)  # A busy queue starves no other.
            if job := jobs.claim(self._queues[-1]):
                return job
        return None


def tidy_connections() -> None:
    if owns_transaction(alias()):  # Or else it is a test's, which closing would end.
        close_old_connections()
