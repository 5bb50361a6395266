"""The worker: runs the sweeps, and the jobs that are due."""

import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta

from django.utils import timezone

from orchestra import beat, conf
from orchestra.engine import wake
from orchestra.store import fetching
from orchestra.store.connections import return_to_the_pool, widen_pools
from orchestra.store.database import alias, owns_transaction
from orchestra.store.workers import Registration
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.loop import Loop
from orchestra.workers.notices import couriers
from orchestra.workers.sweeping import SweepThreads
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.sweeps.base import AnySweeper
from orchestra.workers.threaded_loop import ThreadedLoop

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
        """`on_alive` is called at each poll whose round reached the database with no error."""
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
        # A step that is past its timeout has given up its slot, but may still have a connection.
        widen_pools(2 * self.concurrency)
        return_to_the_pool()  # The checks at startup may have left this thread with a connection.
        with Heartbeat(self._registration) as heartbeat, couriers.on_duty():
            loop = ThreadedLoop(
                self.queues, heartbeat, self.concurrency, self.stopping, self._on_alive
            )
            sweeper = SweepThreads(loop.follow_elsewhere, drain=drain)
            try:
                with wake.listening(loop.wake, self.stopping):
                    self._supervise(loop, sweeper, drain)
            finally:
                self.stopping.set()
                sweeper.close()
                loop.close()
                self.jobs = loop.done

    def drain(
        self, between: Callable[[], None] = lambda: None, not_due: Collection[str] = ()
    ) -> None:
        """Run sweeps and jobs in this thread alone, as in a test's transaction, until none is due.

        `between` is called before each round of sweeps and jobs. The sweeps `not_due` are left out.
        """
        self._next_runs |= dict.fromkeys(not_due, math.inf)
        with Heartbeat() as heartbeat, couriers.on_duty():
            loop = Loop(self.queues, heartbeat, stopping=self.stopping)
            while True:
                between()
                swept = self._sweep(runner.run)
                loop.work(seconds=conf.get("POLL"))
                # A fetch that met a limit may not have looked at all of that limit's keys.
                is_more = loop.demand.again_at and self._jobs_due()
                if not swept and loop.done == self.jobs and not is_more:
                    return
                self.jobs = loop.done

    def _supervise(self, loop: ThreadedLoop, sweeper: SweepThreads, drain: bool) -> None:
        """At each poll, run the sweeps that are due, until stopped or drained."""
        # The sweeps that walk all live instances would slow down the backlog that a new worker
        # often finds. So their first run waits for a lull, though no longer than their period.
        began = time.monotonic()
        self._next_runs = {name: began + beat.PERIODS[name] for name in SWEEPS}
        had_a_lull = is_drained = False
        last_busy = began
        while not self.stopping.is_set():
            done = loop.done
            if is_drained and not had_a_lull:
                had_a_lull = True
                self._next_runs = dict.fromkeys(SWEEPS, 0.0)
            if swept := self._sweep(sweeper.run):
                loop.wake()  # A turn that a sweep offloads is announced only on its own queue.
            if had_a_lull and not drain:
                self.stopping.wait(conf.get("POLL"))
                continue
            was_quiet = is_drained and not swept and sweeper.is_idle
            is_drained = self._wait_until_drained(loop)
            # A job that ran during the sweeps may have made more work for them.
            if swept or loop.done != done:
                last_busy = time.monotonic()
            elif drain and was_quiet and is_drained:
                if not self._expects_a_job(last_busy):
                    return
                self.stopping.wait(0.1)  # Or it would do nothing but sweep while a limit holds.

    def _wait_until_drained(self, loop: ThreadedLoop) -> bool:
        """Wait for up to one poll until the loop has run out of work, and say whether it has."""
        until = time.monotonic() + conf.get("POLL")
        drained = loop.when_drained()
        while not (drained.wait(0.02) or self.stopping.is_set() or time.monotonic() > until):
            continue
        return drained.is_set()

    def _sweep(self, run: Callable[[AnySweeper], runner.Tally]) -> bool:
        """Run the sweeps that are due, and say whether they changed anything."""
        before = self.swept
        for name, sweep in SWEEPS.items():
            if time.monotonic() >= self._next_runs[name]:
                self._next_runs[name] = time.monotonic() + beat.PERIODS[name]
                tally = run(sweep)
                self.swept += tally.changed
                if tally.has_more:
                    self._next_runs[name] = 0.0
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
