"""Which queue a worker fetches from next, and whether it may fetch at all."""

import time
from collections import deque
from collections.abc import Sequence
from datetime import datetime

from django.utils import timezone

from orchestra import conf
from orchestra.store import leases
from orchestra.store.fetches import Fetched, FetchOptions
from orchestra.store.leases import Lease


class Demand:
    """What a worker knows of its queues, from hints and from its own fetches."""

    def __init__(self, queues: Sequence[str]) -> None:
        self._served: list[str | None] = [*dict.fromkeys(queues)] or [None]  # None is any queue.
        self._awake = deque(self._served)  # Those that may have a due job, the next one first.
        # Where each queue's last fetch stopped. An old transaction keeps the index entries of
        # finished jobs alive, and a fetch that resumes here need not pass over them again.
        self._due_since: dict[str | None, datetime | None] = {}
        self._unusual: set[str | None] = set()  # These have needed a full fetch since the poll.
        self.has_a_backlog = False  # The last fetch filled every free slot.
        self._again_at: dict[str | None, datetime | None] = {}
        # A poison job may kill its worker, so it runs alone. Fetching stops until the slots are
        # empty, and again while the job runs, each time for at most the length of one lease.
        self._stopped_until = 0.0
        self._poison_lease: Lease | None = None
        self._may_look_again = False

    @property
    def may_have_jobs(self) -> bool:
        return bool(self._awake)

    @property
    def again_at(self) -> datetime | None:
        """When a limit that has held a job back may let it go."""
        return min(filter(None, self._again_at.values()), default=None)

    def wake(self, queue: str | None = None) -> None:
        """Note that a queue, or with None any queue, may have a due job."""
        for served in self._served:
            if served not in self._awake and (queue is None or served in (queue, None)):
                self._awake.append(served)

    def wake_if_asleep(self) -> None:
        """Have at least one more fetch made. Any queue's fetch finds the offloaded turns."""
        if not self._awake:
            self.wake()

    def poll(self) -> None:
        """Look at every queue again from its start, and at a poison job that may have gone."""
        self.wake()
        self._due_since.clear()
        self._unusual.clear()
        self._may_look_again = True
        if self._poison_lease and self._stopped_until <= time.monotonic():
            self.note_ended(self._poison_lease)  # It has run alone for long enough.

    def wants_a_fetch(self, *, is_alone: bool) -> bool:
        """Say whether a job may be due and may be leased. `is_alone` means no work is in hand."""
        if self._poison_lease or not self._awake:
            return False
        return is_alone or self._may_look_again or time.monotonic() >= self._stopped_until

    def take(self, free_slots: int, *, is_alone: bool) -> FetchOptions:
        """Return the options for the next fetch. Its queue sleeps until `note` or a hint."""
        # If the slots have not emptied in all that time, the poison job runs beside other jobs, or
        # it might never run.
        has_waited = 0 < self._stopped_until <= time.monotonic()
        queue = self._awake.popleft()
        return FetchOptions(
            queue,
            free_slots,
            alone=is_alone or has_waited,
            due_since=self._due_since.get(queue),
            may_take_the_shortcut=queue not in self._unusual,
        )

    def note(self, options: FetchOptions, fetched: Fetched | None) -> None:
        """Take in what a fetch has found. None means that the fetch has yet to be made."""
        if fetched is None or fetched.must_run_alone:
            self._awake = deque(dict.fromkeys([options.queue, *self._awake]))
        if fetched is None:
            return
        if not fetched.took_the_shortcut:
            self._unusual.add(options.queue)
        self._may_look_again = False
        self._again_at[options.queue] = fetched.again_at
        self.has_a_backlog = len(fetched.jobs) == options.max_jobs
        if fetched.must_run_alone:
            self._stopped_until = self._stopped_until or time.monotonic() + conf.get("LEASE")
            return
        self._stopped_until = 0
        if len(fetched.jobs) == 1 and leases.is_poison(fetched.jobs[0][1]["memo"]):
            self._poison_lease = fetched.jobs[0][0]
            self._stopped_until = time.monotonic() + conf.get("LEASE")
        self._due_since[options.queue] = fetched.last_due_at if self.has_a_backlog else None
        # It goes to the back, so that a busy queue starves no other.
        if fetched.may_have_more and options.queue not in self._awake:
            self._awake.append(options.queue)

    def note_ended(self, lease: Lease) -> None:
        if lease is self._poison_lease:
            self._poison_lease = None
            self._stopped_until = 0

    def seconds_to_wait(self) -> float | None:
        """Return the time until a limit may allow a job, or None. Once it has come, wake."""
        if (moment := self.again_at) is None:
            return None
        if (seconds := (moment - timezone.now()).total_seconds()) <= 0:
            self._again_at.clear()
            self.wake()
        return seconds
