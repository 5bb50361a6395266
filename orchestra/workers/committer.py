"""The thread that commits results. It takes all that have gathered, and never waits for more.

The committer neither waits for a family's lock nor runs the site's code. A helper is a thread to
which it leaves such work.
"""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple
from uuid import UUID

from django.db import connections

from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.triggers.jobs import Report, SeveralReports
from orchestra.core.kernel.vocabulary import Wait
from orchestra.engine.after_commit import queue
from orchestra.engine.turn import handover, optimistic, together
from orchestra.engine.turn.result import TurnResult
from orchestra.store.connections import keep_outside_the_pool
from orchestra.store.database import alias
from orchestra.store.leases import Lease
from orchestra.workers import jobs, reporting
from orchestra.workers.capacity import Capacity
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.reporting import Job, Reporter, Serves
from orchestra.workers.threads import Threads

MAX_BATCH = 200  # In one transaction.
HELPERS = 3


class Result(NamedTuple):
    job: Job
    report: Report

    @property
    def root_id(self) -> UUID:
        return self.job.token.instance.root_id


def turn_for(root: UUID, results: list[Result]) -> together.PendingTurn:
    """Combine the reports of one family's jobs into one pending turn."""
    tokens = [result.job.token for result in results]
    state = next((token.instance for token in tokens if token.instance.id == root), None)
    if len(results) == 1:
        [(job, report)] = results
        return together.PendingTurn(report, state, job.cluster if state else None)
    # The top level's cluster has the root's id. The other clusters are items of a for-each.
    items = {token.cluster for token in tokens if token.instance.id == root} - {root}
    reports = [result.report for result in results]
    return together.PendingTurn(
        SeveralReports(instance_id=root, reports=reports, clusters=items), state
    )


class Committer:
    def __init__(
        self, capacity: Capacity, heartbeat: Heartbeat, serves: Serves, start: Callable[[Job], None]
    ) -> None:
        """`start` is called with each job that a commit has leased."""
        self._capacity = capacity
        self._heartbeat = heartbeat
        self._serves = serves
        self._start = start
        self._results: SimpleQueue[Result | None] = SimpleQueue()
        self._reserved = 0
        # By root id, the results that await the family's helper.
        self._for_helpers: dict[UUID, list[Result]] = {}
        self._for_helpers_lock = threading.Lock()
        self.helpers = Threads("orchestra-helper", HELPERS)
        self._thread = threading.Thread(target=self._run, name="orchestra-committer", daemon=True)
        self._thread.start()

    def submit(self, job: Job, report: Report) -> None:
        """Free a job's slot, and queue its report for the committer's thread."""
        self._capacity.leave_the_slot(job)
        self._results.put(Result(job, report))

    def follow_elsewhere(self, work: Callable[[], object]) -> None:
        """Run a commit's follow-ups in a helper thread, since they may run the site's code."""
        self._capacity.begin_follow_up()
        self.helpers.run(partial(self._help, work))

    def close(self) -> None:
        self._results.put(None)
        self._thread.join(1)
        self.helpers.close()

    def _help(self, work: Callable[[], object]) -> None:
        """In a helper thread, run a commit's follow-ups, and then count them as finished."""
        try:
            with handover.handing_over():
                work()
        finally:
            self._finish_helping(1)

    def _finish_helping(self, count: int) -> None:
        """Count a helper's work as finished, and have the worker look for turns handed over."""
        # A handed-over turn is announced on the default queue, which this worker ignores.
        if not self._serves("default"):
            self._capacity.wake()
        self._capacity.finish(count)

    def _run(self) -> None:
        """Commit the queued results in batches, until `close` queues a None."""
        keep_outside_the_pool(alias())
        is_closing = False
        while not is_closing:
            gathered = [self._results.get()]
            while len(gathered) < MAX_BATCH and not self._results.empty():
                gathered.append(self._results.get())
            is_closing = None in gathered
            self._commit([result for result in gathered if result])
        connections.close_all()

    def _commit(self, results: list[Result]) -> None:
        """Commit results together, and start the jobs leased with them. Helpers get the rest."""
        families = defaultdict(list)
        for result in results:
            # A step's verbs on its own family may run the site's code, which this thread must not.
            # A family that has a helper is probably locked by that helper.
            if result.report.deferred_verbs or result.root_id in self._for_helpers:
                self._leave_to_a_helper(result)
            else:
                families[result.root_id].append(result)
        self._reserved = 0
        try:
            turns = self._take_turns(families)
        except Exception:
            # Helpers retry the results family by family, so that a bad one loses no other and is
            # logged.
            turns = {}
            connections[alias()].close_if_unusable_or_obsolete()
        next_jobs = [
            reporting.leased_job(turn, turn.leased) for turn in turns.values() if turn.leased
        ]
        # `_lease_next` has counted in `_reserved` each slot that it reserved, even for a turn that
        # was then rolled back. `fill` frees the slots that got no job.
        self._capacity.fill(self._reserved, next_jobs)
        for job in next_jobs:
            self._start(job)
        with handover.handing_over(self.follow_elsewhere):
            queue.follow_each(turns.values())
        for root, own in families.items():
            for result in own:
                if root in turns:
                    self._heartbeat.drop(result.job.lease)
                else:
                    self._leave_to_a_helper(result)
        self._capacity.finish(sum(len(families[root]) for root in turns))

    def _take_turns(self, families: dict[UUID, list[Result]]) -> dict[UUID, TurnResult]:
        """Commit a turn for each family that is not locked, and return the results by root id."""
        # A lone result has nothing to share a transaction with, and an optimistic turn costs less.
        if [len(results) for results in families.values()] == [1]:
            [(root, [(job, report)])] = families.items()
            lease_next = partial(self._lease_next, [job.token.id])
            if reporting.may_skip_the_lock(job, report) and (
                turn := optimistic.attempt(
                    job.using, job.token.instance, job.cluster, report, lease_next, may_wait=False
                )
            ):
                return {root: turn}
        wanted = {}
        for root, results in families.items():
            wanted[root] = turn_for(root, results)
            wanted[root].lease_next = partial(
                self._lease_next, [result.job.token.id for result in results]
            )
        return together.commit_batch(alias(), wanted, may_hand_over=True) if wanted else {}

    def _lease_next(self, reported: list[UUID], delta: Delta) -> Lease | None:
        """Lease a job that this turn has created, if a slot is free.

        None is leased if the turn's follow-ups, such as delivering a message, could withdraw the
        job.
        """
        token = reporting.next_job(delta, reported, self._serves, or_a_turn=True)
        if token is None or not queue.is_quiet(delta):
            return None
        # Inline steps that follow a result are the rest of that job's work.
        if not self._capacity.reserve_one(goes_first=token.waits_for is not Wait.WORKER):
            return None
        self._reserved += 1
        return reporting.lease_in_delta(token)

    def _leave_to_a_helper(self, result: Result) -> None:
        """Queue a result for its family's helper thread, and start that helper if there is none.

        Several helpers on one family would keep it locked against the committer for good.
        """
        with self._for_helpers_lock:
            has_a_helper = result.root_id in self._for_helpers
            self._for_helpers.setdefault(result.root_id, []).append(result)
        if not has_a_helper:
            self.helpers.run(partial(self._commit_for, result.root_id))

    def _commit_for(self, root: UUID) -> None:
        """In a helper thread, commit a family's results until no more are queued."""
        while results := self._take_results_of(root):
            try:
                with handover.handing_over(self.follow_elsewhere):
                    self._commit_when_free(root, results)
            finally:
                for result in results:
                    self._heartbeat.drop(result.job.lease)
                self._finish_helping(len(results))

    def _take_results_of(self, root: UUID) -> list[Result]:
        """Remove and return a family's queued results. If there are none, its helper is done."""
        with self._for_helpers_lock:
            # The empty list shows that the family still has its helper, so that no second is
            # started.
            if results := self._for_helpers.pop(root):
                self._for_helpers[root] = []
            return results

    def _commit_when_free(self, root: UUID, results: list[Result]) -> None:
        """Wait for a family's lock and commit its results together, or failing that, one by one.

        Results also go one by one, in ordinary locked turns, if a step called verbs on its own
        family. Such a verb may run a form's code, or write rows while the turn is being decided.
        `commit_batch` runs no code, and may drop or repeat a decision without undoing its writes.
        """
        turns = {}
        if not any(result.report.deferred_verbs for result in results):
            # A failure here has written nothing. The results then go one by one below, so that a
            # bad one loses no other and is logged.
            with suppress(Exception):
                wanted = {root: turn_for(root, results)}
                turns = together.commit_batch(alias(), wanted, may_hand_over=True, may_wait=True)
        if turns:
            queue.follow(turns[root])
        else:
            for result in results:
                self._report_alone(*result)

    def _report_alone(self, job: Job, trigger: Trigger) -> None:
        """Commit one job's report in a turn of its own, and log any failure."""
        with jobs.logging_a_failure(job):
            # Serving no queue, the reporter leases no background step, which a helper could not
            # run.
            Reporter(job, self._heartbeat, lambda queue: False).report(trigger)
