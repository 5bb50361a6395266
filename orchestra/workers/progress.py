"""What a running step says of its progress, on its way to the token's row."""

import threading
import time

from orchestra.models.token import Progress
from orchestra.store import leases
from orchestra.store.leases import Lease

EVERY = 0.5  # The least time between two writes for one job.


class ProgressWriter:
    """A step writes at once if it may. The heartbeat writes the latest of what was held back."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: Progress | None = None
        self._written: Progress | None = None
        self._next_write = 0.0

    def note(self, progress: Progress) -> bool:
        """Keep it, and say whether it is time to write."""
        self._latest = progress
        return time.monotonic() >= self._next_write

    def write(self, using: str, lease: Lease) -> None:
        if time.monotonic() < self._next_write or not self._lock.acquire(blocking=False):
            return
        try:
            if (progress := self._latest) and progress != self._written:
                self._next_write = time.monotonic() + EVERY
                if leases.note_progress(using, lease, progress):
                    self._written = progress
        finally:
            self._lock.release()
