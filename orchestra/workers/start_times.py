"""Buffering the times at which rate-limited steps began, until they are written to the limits."""

from collections import defaultdict, deque
from datetime import datetime

from django.utils import timezone

from orchestra.core.kernel.notes import JobLimit
from orchestra.store import limits
from orchestra.store.leases import Lease


class StartTimes:
    """Start times in memory. Writing one just before its step runs would make it inaccurate."""

    def __init__(self) -> None:
        self._unwritten: deque[tuple[str, limits.LeaseId, datetime]] = deque()

    def __bool__(self) -> bool:
        return bool(self._unwritten)

    def note(self, limit: JobLimit, lease: Lease) -> None:
        self._unwritten.append((limits.id_of(limit), (lease.token_id, lease.fence), timezone.now()))

    def write(self, using: str) -> None:
        """Write the buffered times, keeping for later any whose limit's row is locked.

        If an error loses a time, its attempt counts against the rate until its lease ends.
        """
        by_limit: dict[str, dict[limits.LeaseId, datetime]] = defaultdict(dict)
        for _ in range(len(self._unwritten)):
            try:
                id, lease, moment = self._unwritten.popleft()
            except IndexError:  # Another thread is writing too.
                break
            by_limit[id][lease] = moment
        for id, moments in by_limit.items():
            if not limits.note_begun(using, id, moments):
                self._unwritten.extend((id, *one) for one in moments.items())
