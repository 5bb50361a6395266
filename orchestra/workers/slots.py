"""Running jobs one at a time in the caller's own thread, as a Celery task or a test does."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from datetime import datetime

from django.db import close_old_connections

from orchestra.store import django_internals, fetching
from orchestra.store.database import alias, owns_transaction
from orchestra.store.fetching import FetchOptions
from orchestra.workers import jobs
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.reporting import Job

# How long a slot follows one instance's jobs before it fetches again, and how often it checks its
# connections.
TIME_SLICE = 1.0


class Slot:
    def __init__(self, queues: Sequence[str], heartbeat: Heartbeat, stop: threading.Event) -> None:
        self._queues: deque[str | None] = deque(queues) if queues else deque([None])
        self._heartbeat = heartbeat
        self._stop = stop
        self._fetched_at = self._tidied_at = 0.0
        self._is_plain = True
        self.again_at: datetime | None = None  # When a limit may let another job go.
        self.done = 0

    def work(self, seconds: float) -> bool:
        """Run jobs until none is due or the time is up. Returns False if none is due."""
        until = time.monotonic() + seconds
        while not self._stop.is_set() and (job := self._fetch()):
            self._fetched_at = time.monotonic()
            while job:
                job = jobs.perform(job, self._heartbeat, self._serves)
                self.done += 1
                self._tidy()
            if time.monotonic() > until:
                return True
        return False

    def _fetch(self) -> Job | None:
        """Lease one job from the next of the slot's queues that has any, or return None."""
        self.again_at = None
        for _ in range(len(self._queues)):
            self._queues.rotate(-1)  # A busy queue starves no other.
            fetched = fetching.fetch_jobs(alias(), FetchOptions(self._queues[-1]))
            self._is_plain = fetched.is_plain
            self.again_at = fetched.again_at or self.again_at
            if fetched.jobs:
                return jobs.jobs_of(fetched)[0]
        return None

    def _serves(self, queue: str) -> bool:
        """Say whether a commit may lease this slot a job from a queue, without a fetch."""
        willing = not self._stop.is_set() and time.monotonic() < self._fetched_at + TIME_SLICE
        # Where there are priorities, tenants or limits, only a fetch knows whose turn it is.
        return willing and self._is_plain and (None in self._queues or queue in self._queues)

    def _tidy(self) -> None:
        """Close broken or expired connections, after a database error or once per `TIME_SLICE`."""
        troubled = django_internals.any_connection_had_errors()
        if troubled or time.monotonic() > self._tidied_at + TIME_SLICE:
            tidy_connections()
            self._tidied_at = time.monotonic()


def tidy_connections() -> None:
    if owns_transaction(alias()):  # Or else it is a test's, which closing would end.
        close_old_connections()
