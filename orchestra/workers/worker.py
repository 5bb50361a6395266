"""The worker: runs the sweeps, and the jobs that are due."""

import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta

from django.utils import timezone

from orchestra import beat, conf
from orchestra.engine import wake
from orchestra.store import fetching
from orchestra.store.connections import return_to_the_pool
from orchestra.store.database import alias, owns_transaction
from orchestra.store.workers import Registration
from orchestra.workers.capacity import Capacity
from orchestra.workers.dispatcher import Dispatcher
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.slots import Slot
from orchestra.workers.sweeping import SweepThreads
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.sweeps.base import Sweeper

# How long a drain waits for a rate limit. A job held for longer is left for a later run.
MAX_RATE_WAIT = timedelta(seconds=10)


class Worker:
    def __init__(
        self,
        *,
        queues: Sequence[str] = (),
        concurrency: int = 1,
        registration: Registration | None = None,
        on_alive: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_alive` is called after each round that reached the database without an error."""
        self._registration = registration
        self._on_alive = on_alive
        self.queues = queues
        self.concurrency = concurrency
        self.stopping = threading.Event()
        self.jobs = 0
        self.swept = 0
        self._next_runs = dict.fromkeys(SWEEPS, 0.0)

    def run(self, *, drain: bool = False) -> None:
        """Have other threads sweep and run jobs, until stopped or, with `drain`, idle."""
        # Inside a transaction, such as a test's, other threads could not see the rows.
        if drain and not owns_transaction(alias()):
            self.drain()
            return
        with Heartbeat(self._registration) as heartbeat:
            dispatcher = Dispatcher(self.concurrency, self.queues, heartbeat, self._on_alive)
            sweeper = SweepThreads(dispatcher.committer.follow_elsewhere, drain=drain)
            try:
                with wake.listening(dispatcher.wake, self.stopping):
                    self._supervise(dispatcher, sweeper, drain)
            finally:
                self.stopping.set()
                sweeper.close()
                dispatcher.close()
                self.jobs = dispatcher.capacity.done

    def drain(self, between: Callable[[], None] = lambda: None) -> None:
        """Run sweeps and jobs in this thread alone, as in a test's transaction, until none is due.

        `between` is called before each round of sweeps and jobs.
        """
        with Heartbeat() as heartbeat:
            slot = Slot(self.queues, heartbeat, self.stopping)
            while True:
                between()
                swept = self._sweep(runner.run)
                slot.work(seconds=conf.get("POLL"))
                # A fetch that met a limit may not have looked at all of that limit's keys.
                is_more = slot.again_at and self._jobs_due()
                if not swept and slot.done == self.jobs and not is_more:
                    return
                self.jobs = slot.done

    def _supervise(self, dispatcher: Dispatcher, sweeper: SweepThreads, drain: bool) -> None:
        """At each poll, run the due sweeps and tend the dispatcher, until stopped or drained."""
        capacity = dispatcher.capacity
        # The sweeps that walk all live instances would slow down the backlog that a new worker
        # often finds. So their first run waits for a lull, though no longer than their period.
        began = time.monotonic()
        self._next_runs = {name: began + beat.PERIODS[name] for name in SWEEPS}
        had_a_lull = False
        last_busy = began
        done = 0
        while not self.stopping.is_set():
            last_done = done
            done = capacity.done
            was_idle = capacity.is_idle
            if was_idle and not had_a_lull and not capacity.expects_jobs:
                had_a_lull = True
                self._next_runs = dict.fromkeys(SWEEPS, 0.0)
            swept = self._sweep(sweeper.run)
            is_quiet = had_a_lull and was_idle and not swept and sweeper.is_idle
            if swept or done != last_done:
                last_busy = time.monotonic()
            if drain and is_quiet:
                if self._expects_a_job(last_busy):
                    self.stopping.wait(0.1)  # Or it would do nothing but sweep while a limit holds.
                # Check again, since a job that ran during the sweeps may have made more work.
                elif capacity.is_idle and capacity.done == done:
                    return
            dispatcher.tend()
            self._pause(capacity, until_idle=drain or not had_a_lull)

    def _pause(self, capacity: Capacity, *, until_idle: bool) -> None:
        """Sleep for one poll, or with `until_idle`, only until the worker has no work in hand."""
        until = time.monotonic() + conf.get("POLL")
        while not self.stopping.wait(0.02 if until_idle else conf.get("POLL")):
            if not until_idle or capacity.is_idle or time.monotonic() > until:
                return

    def _sweep(self, run: Callable[[Sweeper], runner.Tally]) -> bool:
        """Run the sweeps that are due, and say whether they changed anything."""
        before = self.swept
        for name, sweep in SWEEPS.items():
            if time.monotonic() >= self._next_runs[name]:
                self._next_runs[name] = time.monotonic() + beat.PERIODS[name]
                self.swept += run(sweep).changed
        return self.swept > before

    def _expects_a_job(self, last_busy: float) -> bool:
        """Say whether a job can be leased within `MAX_RATE_WAIT` of the worker's last activity.

        The wait is measured by the monotonic clock, since a test may have frozen Django's.
        """
        patience = MAX_RATE_WAIT - timedelta(seconds=time.monotonic() - last_busy)
        return self._jobs_due(max(patience, timedelta()))

    def _jobs_due(self, within: timedelta = timedelta()) -> bool:
        """Say whether a job can be leased, or whether its limit will soon let it be."""
        queues: list[str | None] = [*self.queues] or [None]
        chances = [fetching.next_fetchable_at(alias(), queue) for queue in queues]
        return_to_the_pool()
        return any(chance and chance <= timezone.now() + within for chance in chances)
