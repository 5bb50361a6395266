"""What a running step says of its progress, on its way to the token's row."""

import threading
import time

from orchestra.models.token import Progress
from orchestra.store import leases
from orchestra.store.leases import Lease

MIN_INTERVAL = 0.5  # The least time between two writes for one job.


class ProgressWriter:
    """Throttles a step's progress reports. The heartbeat writes the latest that was held back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: Progress | None = None
        self._written: Progress | None = None
        self._next_write = 0.0

    def note(self, progress: Progress) -> bool:
        """Remember the latest progress, and say whether it is time to write it."""
        self._latest = progress
        return time.monotonic() >= self._next_write

    def write(self, using: str, lease: Lease) -> None:
        """Store the latest progress, unless it is unchanged, too soon, or being stored already."""
        if time.monotonic() < self._next_write or not self._lock.acquire(blocking=False):
            return
        try:
            if (progress := self._latest) and progress != self._written:
                self._next_write = time.monotonic() + MIN_INTERVAL
                if leases.note_progress(using, lease, progress):
                    self._written = progress
        finally:
            self._lock.release()
