"""Running jobs one at a time in the caller's own thread, as a Celery task or a test does."""

import threading
import time
from collections import deque
from collections.abc import Sequence

from django.db import close_old_connections

from orchestra.store import django_internals
from orchestra.store.database import alias, owns_transaction
from orchestra.workers import jobs
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.reporting import Job

# How long a slot stays with one instance while older jobs may be due, and with its connections.
STINT = 1.0


class Slot:
    def __init__(self, queues: Sequence[str], heartbeat: Heartbeat, stop: threading.Event) -> None:
        self._queues: deque[str | None] = deque(queues) if queues else deque([None])
        self._heartbeat = heartbeat
        self._stop = stop
        self._claimed_at = self._tidied_at = 0.0
        self.job: Job | None = None
        self.done = 0

    def work(self, seconds: float) -> bool:
        """Run jobs until none is due or the time is up. Returns False if none is due."""
        until = time.monotonic() + seconds
        while not self._stop.is_set() and (job := self._claim()):
            self.job = job
            self._claimed_at = time.monotonic()
            while self.job:
                self.job = jobs.perform(self.job, self._heartbeat, self._serves)
                self.done += 1
                self._tidy()
            if time.monotonic() > until:
                return True
        return False

    def work_once(self) -> bool:
        """Run one job, and claim no other. Returns False if none is due."""
        if job := self._claim():
            jobs.perform(job, self._heartbeat)
        return job is not None

    def _claim(self) -> Job | None:
        for _ in range(len(self._queues)):
            self._queues.rotate(-1)  # A busy queue starves no other.
            if job := jobs.claim(self._queues[-1]):
                return job
        return None

    def _serves(self, queue: str) -> bool:
        willing = not self._stop.is_set() and time.monotonic() < self._claimed_at + STINT
        return willing and (None in self._queues or queue in self._queues)

    def _tidy(self) -> None:
        troubled = django_internals.any_connection_had_errors()
        if troubled or time.monotonic() > self._tidied_at + STINT:
            tidy_connections()
            self._tidied_at = time.monotonic()


def tidy_connections() -> None:
    if owns_transaction(alias()):  # Or else it is a test's, which closing would end.
        close_old_connections()
