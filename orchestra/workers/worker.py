"""The worker: runs the sweeps and the jobs that are due."""

import threading
import time

from django.db import close_old_connections

from orchestra import conf
from orchestra.store.database import alias, owns_transaction
from orchestra.sweeps import SWEEPS, runner
from orchestra.workers import jobs
from orchestra.workers.heartbeat import Heartbeat


class Worker:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.jobs = 0
        self.swept = 0

    def run(self) -> None:
        while not self.stopping.is_set():
            self.drain()
            self.stopping.wait(conf.get("POLL"))

    def drain(self) -> None:
        """Work until nothing is due."""
        with Heartbeat() as heartbeat:
            while not self.stopping.is_set():
                before = self.jobs, self.swept
                self.swept += sum(runner.run(sweep).changed for sweep in SWEEPS.values())
                self._work(heartbeat, until=time.monotonic() + conf.get("POLL"))
                if (self.jobs, self.swept) == before:
                    return

    def _work(self, heartbeat: Heartbeat, until: float) -> None:
        while not self.stopping.is_set() and (job := jobs.claim()):
            jobs.perform(job, heartbeat)
            self.jobs += 1
            if owns_transaction(alias()):
                close_old_connections()
            if time.monotonic() > until:
                return
