"""The loop of `orchestra_worker`, in threads of its own that never run the site's code.

Steps run in slots: a thread each, or a task on one event loop. A helper is a thread that waits for
a family's lock, or runs what follows a commit. Whatever hangs there, the loop goes on.

With many slots, two threads take turns to lead the loop. The leader reads the inbox and plans a
round, and then lets go of the lead while it makes that round. So one round is decided in Python
while another waits for the database.
"""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import Empty

from django.db import connections

from orchestra import conf, log
from orchestra.core.kernel.triggers.jobs import Report
from orchestra.engine.turn import offloading
from orchestra.store.connections import keep_outside_the_pool
from orchestra.store.jobs import Job
from orchestra.store.sql import vendors
from orchestra.store.sql.table import query
from orchestra.workers import jobs
from orchestra.workers.event_loop import EventLoop
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.loop import Loop
from orchestra.workers.rounds import Round
from orchestra.workers.steps import Attempt, lapse_of
from orchestra.workers.threads import Threads, Work

HELPERS = 3
OVERLAP_FROM = 4  # Slots, or results. For fewer, a second round trip costs more than it saves.
# For how long after it has started some jobs a round waits for all of them. A commit for many costs
# little more than a commit for one.
BATCHING_DELAY = 0.002
# At shutdown, how long results may take to commit after `SHUTDOWN_GRACE` has passed.
COMMIT_GRACE = 5.0


class ThreadedLoop(Loop):
    offloads = True

    def __init__(
        self,
        queues: Sequence[str],
        heartbeat: Heartbeat,
        slots: int,
        stopping: threading.Event,
        on_alive: Callable[[], None],
    ) -> None:
        super().__init__(queues, heartbeat, slots, stopping)
        self._on_alive = on_alive
        self._slot_threads = Threads("orchestra-slot")
        self._helpers = Threads("orchestra-helper", HELPERS, unpooled=True)
        self._event_loop = EventLoop()
        self._watchers: list[tuple[Callable[[], bool], threading.Event]] = []
        self._drained: threading.Event | None = None
        self._rounds: set[Round] = set()  # Those that are being made.
        self._at_last_poll = (set(self._rounds), self.done)
        self._started_at = 0.0
        self._next_poll = 0.0
        self._is_closed = False
        self._lead = threading.Lock()
        self._overlaps = slots >= OVERLAP_FROM and not vendors.has_one_writer(self._using)
        self._threads = [
            threading.Thread(target=self._run, name="orchestra-loop", daemon=True)
            for _ in range(2 if self._overlaps else 1)
        ]
        for thread in self._threads:
            thread.start()

    # Other threads call these four.

    def wake(self, queue: str | None = None) -> None:
        self._post(self.demand.wake, queue)

    def when_drained(self) -> threading.Event:
        """Look for jobs, and return an event that is set once none is in hand or to be had."""
        self.wake()
        if self._drained is None or self._drained.is_set():
            self._drained = self._when(lambda: self._is_idle and not self.demand.may_have_jobs)
        return self._drained

    def follow_elsewhere(self, work: Work) -> None:
        """Have a helper run a commit's follow-ups, since they may run the site's code."""
        self._post(self._begin_follow_up, work)

    def close(self) -> None:
        """Let running steps finish for a while, then give their jobs back. `stopping` is set."""

        def has_only_steps() -> bool:
            return not (self._results or self._unfinished or self._is_fetching)

        if not self._when(lambda: self._is_idle).wait(conf.get("SHUTDOWN_GRACE")):
            self._when(has_only_steps).wait(COMMIT_GRACE)
        self._post(setattr, self, "_is_closed", True)
        for thread in self._threads:
            thread.join(1)
        self._heartbeat.give_back()
        for part in (self._helpers, self._slot_threads, self._event_loop):
            part.close()

    def _when(self, condition: Callable[[], bool]) -> threading.Event:
        """Return an event that the loop sets once it has read its inbox and the condition holds."""
        event = threading.Event()
        self._post(self._watchers.append, (condition, event))
        return event

    def _run(self) -> None:
        keep_outside_the_pool(self._using)
        while not self._is_closed:
            try:
                with self._lead:
                    round, is_alive = self._next_round()
                with offloading.enabled(self.follow_elsewhere):
                    if round:
                        self._make(round)
                if is_alive:
                    query(self._using, "SELECT 1", [])  # With no slot free, nothing has been sent.
                    self._on_alive()
            except Exception:
                # The thread must outlive an outage. It tries again later, on a new connection.
                log.failure("claim_failed", "no job could be leased")
                connections.close_all()
        connections.close_all()

    def _next_round(self) -> tuple[Round | None, bool]:
        """Wait until a round is worth making, and plan it. Say also if a poll found all well."""
        self._wait()
        is_alive = time.monotonic() >= self._next_poll and self._poll()
        may_commit = may_fetch = True
        # Under a backlog, a large commit and its fetch are two rounds, one for each thread. The
        # fetch goes first, so that the database works on it while the results are being decided.
        if self._overlaps and self.demand.has_a_backlog and len(self._results) >= OVERLAP_FROM:
            may_fetch = self._can_fetch(is_alone=False)
            may_commit = not may_fetch
        if round := self._plan_round(may_commit=may_commit, may_fetch=may_fetch):
            self._rounds.add(round)
        return round, is_alive

    def _end_round(self, round: Round) -> None:
        self._rounds.remove(round)
        super()._end_round(round)

    def _poll(self) -> bool:
        """Time out overdue steps, replace stuck threads, and look for jobs.

        Return False if a round has hung since the last poll, or results have kept fetches waiting.
        """
        self._next_poll = time.monotonic() + conf.get("POLL")
        for job in [job for job in self._running.values() if job.overdue]:
            # Python cannot stop a step that hangs, so one that is past its timeout loses its slot.
            # `runs_on_for` is the length of the overrun's lease, which stands for the hung thread.
            lease = conf.duration("LEASE")
            self._end(job, Report(**job.names, outcome=lapse_of(job), runs_on_for=lease))
        for threads in (self._slot_threads, self._helpers, self._event_loop.queries):
            threads.replace_the_stuck()
        self.demand.poll()
        rounds, done = self._at_last_poll
        self._at_last_poll = (set(self._rounds), self.done)
        return not (rounds & self._rounds or (self._is_behind and self.done == done))

    def _wait(self) -> None:
        """Read the inbox until there are results, slots to fill, or a poll to make."""
        while not self._is_closed:
            self._read_inbox()
            for watcher in [watcher for watcher in self._watchers if watcher[0]()]:
                self._watchers.remove(watcher)
                watcher[1].set()
            until_a_limit_allows = self.demand.seconds_to_wait()
            until = self._next_poll
            if self._results or self._can_fetch(is_alone=self._is_idle):
                until = self._started_at + BATCHING_DELAY if self._running else 0
            if (seconds := until - time.monotonic()) <= 0 or self._is_closed:
                return
            with suppress(Empty):
                self._inbox.get(timeout=max(0, min(seconds, until_a_limit_allows or seconds)))()

    def _begin(self, job: Job, attempt: Attempt) -> None:
        if attempt.is_async:
            self._started_at = time.monotonic()
            self._event_loop.run(partial(self._await_step, job, attempt))
        else:
            super()._begin(job, attempt)

    async def _await_step(self, job: Job, attempt: Attempt) -> None:
        report = None
        with jobs.logging_a_failure(job):
            report = await attempt.arun()
        self._post(self._end, job, report)

    def _in_a_slot(self, work: Work) -> None:
        self._started_at = time.monotonic()
        self._slot_threads.run(work)

    def _in_a_helper(self, work: Work) -> None:
        def work_without_code() -> None:
            with offloading.enabled(self.follow_elsewhere):
                work()

        self._helpers.run(work_without_code)

    def _begin_follow_up(self, work: Work) -> None:
        def follow() -> None:
            try:
                with offloading.enabled():
                    work()
            finally:
                self._post(self._end_follow_up)

        self._unfinished += 1
        self._helpers.run(follow)

    def _end_follow_up(self) -> None:
        self._unfinished -= 1
        # It may have offloaded a turn, which is announced on a queue that is not served here.
        self.demand.wake_if_asleep()
