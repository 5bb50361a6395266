"""The worker: runs the sweeps, and the jobs that are due."""

import threading
import time
from collections.abc import Callable, Sequence

from django.db import connections

from orchestra import beat, conf, log, wake
from orchestra.store import leases
from orchestra.store.database import alias, owns_transaction
from orchestra.sweeps import SWEEPS, runner
from orchestra.sweeps.base import Sweeper
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.pool import Pool
from orchestra.workers.slots import Slot, tidy_connections


class Worker:
    def __init__(self, *, queues: Sequence[str] = (), concurrency: int = 1) -> None:
        self.queues = queues
        self.concurrency = concurrency
        self.stopping = threading.Event()
        self.jobs = 0
        self.swept = 0
        self._next_runs = dict.fromkeys(SWEEPS, 0.0)

    def run(self, *, drain: bool = False) -> None:
        """Sweep in this thread and run jobs in others, until stopped or, with `drain`, idle."""
        if drain and not owns_transaction(alias()):
            return self.drain()
        with Heartbeat() as heartbeat:
            pool = Pool(self.concurrency, self.queues, heartbeat, self.stopping)
            wake.listen(pool.wake, self.stopping)
            try:
                self._supervise(pool, drain)
            finally:
                self.stopping.set()
                pool.close()
                self.jobs = pool.done
        return None

    def drain(self, between: Callable[[], None] = lambda: None) -> None:
        """Work in this thread alone, as inside a test's transaction, until nothing is due."""
        with Heartbeat() as heartbeat:
            slot = Slot(self.queues, heartbeat, self.stopping)
            while True:
                between()
                swept = self._sweep(runner.run)
                slot.work(seconds=conf.get("POLL"))
                if not swept and slot.done == self.jobs:
                    return
                self.jobs = slot.done

    def _supervise(self, pool: Pool, drain: bool) -> None:
        while not self.stopping.is_set():
            done = pool.done
            was_idle = pool.idle
            try:
                swept = self._sweep(runner.run if drain else runner.run_unless_running)
                due = self._jobs_due()
                tidy_connections()
            except Exception:
                if drain:
                    raise
                log.failure("sweep_failed", "the sweeps could not run")
                connections.close_all()
                swept = due = False
            if drain and was_idle and pool.idle and not (swept or due) and pool.done == done:
                return
            pool.staff()
            if due:
                pool.wake()
            self._pause(pool, drain)

    def _pause(self, pool: Pool, drain: bool) -> None:
        until = time.monotonic() + conf.get("POLL")
        while not self.stopping.wait(0.02 if drain else conf.get("POLL")):
            if not drain or pool.idle or time.monotonic() > until:
                return

    def _sweep(self, run: Callable[[Sweeper], runner.Tally]) -> bool:
        before = self.swept
        for name, sweep in SWEEPS.items():
            if time.monotonic() >= self._next_runs[name]:
                self._next_runs[name] = time.monotonic() + beat.PERIODS[name]
                self.swept += run(sweep).changed
        return self.swept > before

    def _jobs_due(self) -> bool:
        queues: list[str | None] = [*self.queues] or [None]
        return any(leases.due(alias(), queue).exists() for queue in queues)
