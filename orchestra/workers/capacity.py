"""How many jobs a worker holds, and whether it may lease more."""

import threading
import time

from orchestra import conf
from orchestra.store import leases
from orchestra.store.leases import Lease
from orchestra.workers.reporting import Job

BATCHING_DELAY = 0.002  # How long a fetch waits for busy slots to become free too.


class Capacity:
    """Counts the jobs in slots, and the results that have yet to commit.

    A slot is free once its step has given its result to the committer. The result is counted until
    it has committed, and so is whatever follows the commit.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._changed = threading.Condition(threading.Lock())
        self._running: dict[Lease, Job] = {}
        self._reserved = 0  # Slots for which a fetch is under way.
        self._unfinished = 0
        self._may_be_due = True
        self._wake_at: float | None = None
        self._is_closed = False
        # A poison job may kill its worker, so it runs alone. Fetching pauses for it, for at most
        # the length of one lease.
        self._paused_until = 0.0
        self._poison_lease: Lease | None = None
        self._may_look_again = False  # A fetch may check that the poison job is still due.
        self.done = 0

    @property
    def is_idle(self) -> bool:
        return not (self._running or self._reserved or self._unfinished)

    @property
    def expects_jobs(self) -> bool:
        """Whether a fetch is under way, or about to be."""
        return self._may_be_due or bool(self._reserved)

    def wake(self) -> None:
        """Note that jobs may be due."""
        with self._changed:
            self._may_be_due = True
            self._changed.notify_all()

    def wake_in(self, seconds: float) -> None:
        """Fetch again within `seconds`, when a limit may allow a job.

        Only the dispatcher's thread calls this, so it takes no lock.
        """
        moment = time.monotonic() + min(seconds, conf.get("POLL"))
        self._wake_at = min(moment, self._wake_at or moment)

    def close(self) -> None:
        """Reserve no more slots, and wake the threads that are waiting. This begins a shutdown."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def reserve_for_fetch(self) -> tuple[int, bool]:
        """Wait until jobs may be due and slots are free, and reserve those slots.

        Return their number, which is 0 at shutdown, and whether a poison job may be fetched.
        """
        with self._changed:
            while not self._changed.wait_for(
                lambda: self._is_closed or (self._may_be_due and self._free() > 0),
                self._wake_at and max(0, self._wake_at - time.monotonic()),
            ):
                # The wait timed out, so the time that `wake_in` asked for has come.
                self._may_be_due = True
                self._wake_at = None
            # A fetch for many costs little more than a fetch for one.
            self._changed.wait_for(lambda: self._is_closed or not self._running, BATCHING_DELAY)
            if self._is_closed:
                return 0, False
            # If a whole pause has passed and the slots are still not empty, the poison job runs
            # beside the other jobs, or it might never run.
            alone = self.is_idle or (
                0 < self._paused_until <= time.monotonic() and not self._poison_lease
            )
            # The free slots may have gone during the delay, but 0 would mean a shutdown.
            count = max(1, self._free())
            self._reserved += count
            self._may_be_due = False
            self._may_look_again = False
            return count, alone

    def reserve_one(self, *, goes_first: bool) -> bool:
        """Reserve a slot for a job that a commit would lease, and say whether there was one.

        Unless `goes_first`, refuse while other jobs may be due, since they may have a higher
        priority.
        """
        with self._changed:
            is_free = len(self._running) + self._reserved < self._size
            is_its_turn = goes_first or not self._may_be_due
            if is_free and is_its_turn and not (self._is_closed or self._paused_until):
                self._reserved += 1
                return True
            return False

    def fill(self, reserved: int, jobs: list[Job], *, more_may_be_due: bool = False) -> None:
        """Put jobs in slots that were reserved, and free the reserved slots that are left over."""
        with self._changed:
            self._reserved -= reserved
            self._running |= {job.lease: job for job in jobs}
            self._may_be_due |= more_may_be_due
            # A poison job is always fetched on its own. Pause fetching, so that it also runs alone.
            if len(jobs) == 1 and leases.is_poison(jobs[0].token.memo):
                self._poison_lease = jobs[0].lease
                self._paused_until = time.monotonic() + conf.get("LEASE")
            # Slots have come free, for which a fetch or a shutdown may be waiting.
            if len(jobs) < reserved:
                self._changed.notify_all()

    def pause_for_poison_job(self, *, wanted: bool) -> None:
        """Start or end a pause in fetching, which lets the slots empty for a poison job."""
        with self._changed:
            # While a poison job runs, the pause that `fill` began for it must stand.
            if not self._poison_lease:
                until = self._paused_until or time.monotonic() + conf.get("LEASE")
                self._paused_until = until if wanted else 0

    def leave_the_slot(self, job: Job) -> None:
        """Free a job's slot. Its result counts as unfinished until `finish` is called."""
        with self._changed:
            # A step that ran past its timeout has lost its slot already, and is counted only once.
            if self._running.pop(job.lease, None):
                self.done += 1
            self._unfinished += 1
            if job.lease == self._poison_lease:
                self._poison_lease = None
                self._paused_until = 0
            if self._may_be_due or self._is_closed:
                self._changed.notify_all()

    def begin_follow_up(self) -> None:
        """Count a commit's follow-up work as unfinished, until `finish` is called."""
        with self._changed:
            self._unfinished += 1

    def finish(self, count: int = 1) -> None:
        """Stop counting results or follow-ups as unfinished, which may let a fetch begin."""
        with self._changed:
            self._unfinished -= count
            if self._may_be_due or self._is_closed:
                self._changed.notify_all()

    def overdue(self) -> list[Job]:
        """List the running jobs that are past their step's timeout."""
        with self._changed:
            return [job for job in self._running.values() if job.overdue]

    def reconsider_the_pause(self) -> None:
        """End the pause in fetching if a poison job has been running for the length of a lease.

        If the poison job has not begun, allow one fetch to check that it is still due. It may have
        been cancelled, or leased by another worker.
        """
        with self._changed:
            self._may_look_again = True
            if self._poison_lease and self._paused_until <= time.monotonic():
                self._poison_lease = None
                self._paused_until = 0

    def wait_until_idle(self, seconds: float, *, but_for_steps: bool = False) -> None:
        """Wait up to `seconds` for all work to end. `but_for_steps` ignores running steps."""

        def is_enough() -> bool:
            return not (self._reserved or self._unfinished) if but_for_steps else self.is_idle

        with self._changed:
            self._changed.wait_for(is_enough, seconds)

    def _free(self) -> int:
        """Return how many jobs may be fetched now: none in a pause, or while results pile up."""
        must_wait = self._paused_until > time.monotonic() and not self.is_idle
        # Even in a pause, one fetch at each poll checks that the poison job is still due.
        if self._may_look_again and not self._poison_lease:
            must_wait = False
        # One more than the slots, so that one piece of work that hangs never stops a lone slot.
        if must_wait or self._unfinished > self._size:
            return 0
        return self._size - len(self._running) - self._reserved
