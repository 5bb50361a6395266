"""The loop that every worker runs, and that alone counts its slots.

Each round takes the results that have gathered, commits them, and leases a job for every slot that
is then free. A leased job counts as begun, so none is leased ahead. `Loop` does all this in the
calling thread, as Celery and the test kit need. `ThreadedLoop` moves the site's code elsewhere.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from queue import SimpleQueue
from typing import Any
from uuid import UUID

from orchestra.core.kernel.triggers.jobs import JobTrigger
from orchestra.store.connections import Housekeeper
from orchestra.store.database import alias, owns_transaction
from orchestra.store.jobs import Job
from orchestra.store.leases import Lease
from orchestra.workers import functions, jobs, reporting, rounds
from orchestra.workers.demand import Demand
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.rounds import Families, Result, Round
from orchestra.workers.steps import Attempt
from orchestra.workers.threads import Work

MAX_BATCH = 200  # Results in one transaction.


class Loop:
    """Only one thread at a time touches the loop's state. Others `_post` calls for it to make."""

    # Whether a turn that comes to the site's code leaves the rest to a slot, as a job.
    offloads = False

    def __init__(
        self,
        queues: Sequence[str],
        heartbeat: Heartbeat,
        slots: int = 1,
        stopping: threading.Event | None = None,
    ) -> None:
        """Once `stopping` is set, no more jobs are leased."""
        self._stopping = stopping or threading.Event()
        self.done = 0
        self.demand = Demand(queues)
        self._using = alias()
        self._heartbeat = heartbeat
        self._slots = slots
        self._inbox: SimpleQueue[Work] = SimpleQueue()
        self._running: dict[Lease, Job] = {}
        self._results: list[Result] = []
        # For each family that a round or a helper is committing: the results that have come since.
        self._committing: Families = {}
        self._unfinished = 0  # The results that have left `_results`, and follow-ups.
        self._is_fetching = False

    def work(self, seconds: float) -> bool:
        """Run jobs until none is due, or else return True once `seconds` have passed."""
        until = time.monotonic() + seconds
        done_before = self.done
        housekeeper = Housekeeper()
        self.demand.wake()
        # With no round to make, the inbox may still have the end of a helper's work.
        while (round := self._plan_round()) or not self._inbox.empty():
            if round:
                self._make(round)
            self._read_inbox()
            if owns_transaction(self._using):  # Or else it is a test's, which closing would end.
                housekeeper.tidy()
            if self.done > done_before and time.monotonic() >= until:
                self.commit_what_is_left()
                return True
        return False

    def commit_what_is_left(self) -> None:
        """Commit the result in hand, if there is one, and lease no other job."""
        self._read_inbox()
        if round := self._plan_round(may_fetch=False):
            self._make(round)
        self._read_inbox()

    @property
    def _is_idle(self) -> bool:
        return not (self._running or self._results or self._unfinished or self._is_fetching)

    def _post(self, function: Callable[..., object], *arguments: Any) -> None:
        self._inbox.put(partial(function, *arguments))

    def _read_inbox(self) -> None:
        while not self._inbox.empty():
            self._inbox.get()()

    def _plan_round(self, *, may_commit: bool = True, may_fetch: bool = True) -> Round | None:
        """Take the results in hand and the free slots for a round, if there are any."""
        families = self._take_results() if may_commit else {}
        if families:
            self.demand.wake_if_asleep()  # Their turns may make jobs.
        options = None
        is_alone = self._is_idle and not families
        if may_fetch and self._can_fetch(is_alone=is_alone):
            options = self.demand.take(self._slots - len(self._running), is_alone=is_alone)
            self._is_fetching = True
        for root, results in families.items():
            self._begin_committing(root, results)
        return Round(families, options) if families or options else None

    def _can_fetch(self, *, is_alone: bool) -> bool:
        has_a_slot = len(self._running) < self._slots and not self._is_fetching
        is_held_up = self._is_behind or self._stopping.is_set()
        return has_a_slot and not is_held_up and self.demand.wants_a_fetch(is_alone=is_alone)

    @property
    def _is_behind(self) -> bool:
        """Whether more results are waiting than those of one round in flight and of the next."""
        return self._unfinished + len(self._results) > 2 * self._slots

    def _take_results(self) -> Families:
        """Remove the next results, and return by family those that a round can try to commit."""
        families = defaultdict(list)
        for result in self._results[:MAX_BATCH]:
            families[result.job.token.instance.root_id].append(result)
        del self._results[:MAX_BATCH]
        for root, results in list(families.items()):
            # Two commits of one family would only keep it locked against each other.
            if root in self._committing:
                self._committing[root] += families.pop(root)
                self._unfinished += len(results)
            elif any(map(reporting.needs_a_turn_of_its_own, results)):
                self._begin_committing(root, families.pop(root))
                self._leave_to_a_helper(root, results)
        return families

    def _begin_committing(self, root: UUID, results: list[Result]) -> None:
        self._committing[root] = []
        self._unfinished += len(results)

    def _end_committing(self, root: UUID, results: list[Result]) -> None:
        for result in results:
            self._heartbeat.drop(result.job.lease)
        later = self._committing.pop(root)
        self._results += later
        self._unfinished -= len(results) + len(later)

    def _make(self, round: Round) -> None:
        """Do a round's work in the database. This touches none of the loop's state."""
        try:
            round.make(self._using, may_offload=self.offloads)
        finally:
            self._post(self._end_round, round)

    def _end_round(self, round: Round) -> None:
        """Give the results that a round has left over to helpers, and start the jobs it leased."""
        for root, results in round.families.items():
            if root in round.committed:
                self._end_committing(root, results)
            else:
                self._leave_to_a_helper(root, results)
        if round.options:
            self._is_fetching = False
            self.demand.note(round.options, round.fetched)
        elif round.families:
            self.demand.wake_if_asleep()  # Another round's fetch may have come before the commit.
        for job in round.jobs:
            self.start(job)

    def _leave_to_a_helper(self, root: UUID, results: list[Result]) -> None:
        """Have a helper wait for a family's lock, and commit its results."""

        def commit() -> None:
            try:
                reporting.commit_when_free(root, results)
            finally:
                self._post(self.demand.wake_if_asleep)
                self._post(self._end_committing, root, results)

        self._in_a_helper(commit)

    def start(self, job: Job) -> None:
        """Put a leased job in a slot, and run its step or its turn there."""
        self._running[job.lease] = job
        self._heartbeat.keep(job.lease)
        with jobs.logging_a_failure(job):
            if jobs.is_void(job):
                self._end(job, None)
            elif (trigger := jobs.instead_of_a_step(job)) is None:
                if job.token.is_function:
                    self._in_a_slot(partial(self._resume, job))
                else:
                    self._begin(job, Attempt(job, self._heartbeat))
            elif rounds.is_a_codeless_first_turn(Result(job, trigger)):
                self._end(job, trigger)
            else:
                self._in_a_slot(partial(self._take_turn, job, trigger))
            return
        self._end(job, None)  # The block has logged and swallowed an error.

    def _run_step(self, job: Job, attempt: Attempt) -> None:
        # A step's own error comes back as a report. After any other, the lease is left to lapse.
        report = None
        try:
            report = attempt.run()
            self._heartbeat.write_start_times()
            report = functions.with_foresight(job, report)
        finally:
            self._post(self._end, job, report)

    def _resume(self, job: Job) -> None:
        """Resume a function. A round commits what it has decided, unless that runs inline steps."""
        resumed = None
        try:
            resumed = functions.resume(job)
            if resumed.advance.runs_inline_steps:
                reporting.commit_alone(Result(job, resumed))
                resumed = None
                self._post(self.demand.wake_if_asleep)
        finally:
            self._post(self._end, job, resumed)

    def _take_turn(self, job: Job, trigger: JobTrigger) -> None:
        """Apply the trigger of a job that has no background step. It may run inline steps."""
        try:
            reporting.commit_alone(Result(job, trigger))
        finally:
            self._post(self.demand.wake_if_asleep)
            self._post(self._end, job, None)

    def _end(self, job: Job, trigger: JobTrigger | None) -> None:
        """Free a job's slot, and keep its result, if it has one, for the next round."""
        # A step that ran past its timeout has lost its slot already, and is counted only once.
        if self._running.pop(job.lease, None):
            self.done += 1
        self.demand.note_ended(job.lease)
        if trigger:
            self._results.append(Result(job, trigger))
        else:
            self._heartbeat.drop(job.lease)

    # The rest says where the site's code runs.

    def _begin(self, job: Job, attempt: Attempt) -> None:
        self._in_a_slot(partial(self._run_step, job, attempt))

    def _in_a_slot(self, work: Work) -> None:
        work()

    def _in_a_helper(self, work: Work) -> None:
        work()
