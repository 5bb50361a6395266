"""The thread that leases as many jobs as there are free slots, and gives each to a slot."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from django.db import connections
from django.utils import timezone

from orchestra import conf, log
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.triggers.jobs import Report
from orchestra.store import fetching
from orchestra.store.connections import keep_outside_the_pool
from orchestra.store.database import alias
from orchestra.store.fetching import FetchOptions, MustRunAlone
from orchestra.workers import jobs
from orchestra.workers.capacity import Capacity
from orchestra.workers.committer import Committer
from orchestra.workers.event_loop import EventLoop
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.reporting import Job, Reporter
from orchestra.workers.steps import Attempt, lapse_of
from orchestra.workers.threads import Threads

# At shutdown, how long results may take to commit after `SHUTDOWN_GRACE` has passed.
COMMIT_GRACE = 5.0


class Dispatcher:
    """Leases jobs only when slots are free for them.

    A leased job counts as begun, so a crash costs it an attempt.
    """

    def __init__(
        self, size: int, queues: Sequence[str], heartbeat: Heartbeat, on_alive: Callable[[], None]
    ) -> None:
        self._on_alive = on_alive
        self.capacity = Capacity(size)
        self.committer = Committer(self.capacity, heartbeat, self.serves, self._start)
        self._served = frozenset(queues)
        self._queues: deque[str | None] = deque(queues) if queues else deque([None])
        self._heartbeat = heartbeat
        self._slots = Threads("orchestra-slot")
        self._loop = EventLoop()
        self._thread = threading.Thread(target=self._run, name="orchestra-dispatcher", daemon=True)
        self._thread.start()

    def serves(self, queue: str) -> bool:
        """Say whether the worker takes jobs from a queue. With no queues named, it serves all."""
        return not self._served or queue in self._served

    def wake(self, queue: str | None = None) -> None:
        """Prompt a fetch, unless the given queue is one that the worker does not serve."""
        if queue is None or self.serves(queue):
            self.capacity.wake()

    def tend(self) -> None:
        """At each poll, time out overdue steps, replace stuck threads, and look for jobs."""
        for job in self.capacity.overdue():
            # Python cannot stop a step that hangs, so one that is past its timeout loses its slot.
            # `runs_on_for` is the length of the overrun's lease, which stands for the hung thread.
            report = Report(**job.names, outcome=lapse_of(job), runs_on_for=conf.duration("LEASE"))
            self.committer.submit(job, report)
        self.capacity.reconsider_the_pause()
        self.committer.helpers.replace_the_stuck()
        self._loop.queries.replace_the_stuck()
        self.wake()

    def close(self) -> None:
        """Let running steps finish for a while, then give their jobs back."""
        self.capacity.close()
        self.capacity.wait_until_idle(conf.get("SHUTDOWN_GRACE"))
        self.capacity.wait_until_idle(COMMIT_GRACE, but_for_steps=True)
        self._heartbeat.give_back()
        self._thread.join(1)
        for part in (self.committer, self._slots, self._loop):
            part.close()

    def _run(self) -> None:
        """Fetch jobs and start them whenever slots are free and jobs may be due, until shutdown."""
        keep_outside_the_pool(alias())
        while True:
            count, alone = self.capacity.reserve_for_fetch()
            if not count:
                break
            leased: list[Job] = []
            must_run_alone = False
            try:
                leased = self._fetch(count, alone=alone)
                self._on_alive()
            except MustRunAlone:
                # The next job is a poison job, so fetching pauses until the slots are empty.
                must_run_alone = True
            except Exception:
                # The thread must outlive an outage. It fetches again later, on a new connection.
                log.failure("claim_failed", "no job could be leased")
                connections.close_all()
            self.capacity.pause_for_poison_job(wanted=must_run_alone)
            self.capacity.fill(count, leased, more_may_be_due=bool(leased) or must_run_alone)
            for job in leased:
                self._start(job)
        connections.close_all()

    def _fetch(self, count: int, *, alone: bool) -> list[Job]:
        """Fetch up to `count` jobs from the next of the worker's queues that has any."""
        for _ in range(len(self._queues)):
            self._queues.rotate(-1)  # A busy queue starves no other.
            fetched = fetching.fetch_jobs(alias(), FetchOptions(self._queues[-1], count, alone))
            if fetched.again_at:
                self.capacity.wake_in((fetched.again_at - timezone.now()).total_seconds())
            if fetched.jobs:
                return jobs.jobs_of(fetched)
        return []

    def _start(self, job: Job) -> None:
        """Run a leased job in a slot's thread, or on the event loop if its step is async."""
        self._heartbeat.keep(job.lease)
        with jobs.logging_a_failure(job):
            if jobs.is_void(job):
                self._end(job)
            elif trigger := jobs.instead_of_a_step(job):
                self._slots.run(partial(self._take_turn, job, trigger))
            elif (attempt := Attempt(job, self._heartbeat)).is_async:
                self._loop.run(partial(self._await_step, job, attempt))
            else:
                self._slots.run(partial(self._run_step, job, attempt))
            return
        # This is reached only after an error, which the block has logged and swallowed.
        self._end(job)

    def _run_step(self, job: Job, attempt: Attempt) -> None:
        try:
            report = attempt.run()
        except BaseException:
            # A step's own error comes back as a report. This one leaves nothing to commit, so the
            # lease is left to lapse.
            self._end(job)
            raise
        self.committer.submit(job, report)

    async def _await_step(self, job: Job, attempt: Attempt) -> None:
        with jobs.logging_a_failure(job):
            self.committer.submit(job, await attempt.arun())
            return
        # This is reached only after an error, which the block has logged and swallowed.
        self._end(job)

    def _take_turn(self, job: Job, trigger: Trigger) -> None:
        """Apply a job's trigger in this slot's thread, where the job has no background step to run.

        The turn may run inline steps, which the committer's thread must not do.
        """
        try:
            with jobs.logging_a_failure(job):
                Reporter(job, self._heartbeat, lambda queue: False).report(trigger)
        finally:
            self._end(job)

    def _end(self, job: Job) -> None:
        """Stop renewing a job's lease and free its slot, with no result for the committer."""
        self._heartbeat.drop(job.lease)
        self.capacity.leave_the_slot(job)
        self.capacity.finish()
