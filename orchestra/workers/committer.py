"""The thread that commits results. It takes all that have gathered, and never waits for more."""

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

MOST = 200  # In one transaction.
HELPERS = 3


class Result(NamedTuple):
    job: Job
    report: Report

    @property
    def root_id(self) -> UUID:
        return self.job.token.instance.root_id


def turn_for(root: UUID, results: list[Result]) -> together.PendingTurn:
    """Make one turn of the results that a family has."""
    tokens = [result.job.token for result in results]
    state = next((token.instance for token in tokens if token.instance.id == root), None)
    if len(results) == 1:
        [(job, report)] = results
        return together.PendingTurn(report, state, job.cluster if state else None)
    items = {token.cluster for token in tokens if token.instance.id == root} - {root}
    reports = [result.report for result in results]
    return together.PendingTurn(
        SeveralReports(instance_id=root, reports=reports, clusters=items), state
    )


class Committer:
    def __init__(
        self, capacity: Capacity, heartbeat: Heartbeat, serves: Serves, start: Callable[[Job], None]
    ) -> None:
        """`start` is given each job that a commit has leased in passing."""
        self._capacity = capacity
        self._heartbeat = heartbeat
        self._serves = serves
        self._start = start
        self._results: SimpleQueue[Result | None] = SimpleQueue()
        self._reserved = 0
        # The results of each family that a helper is dealing with, which it has yet to come to.
        self._for_helpers: dict[UUID, list[Result]] = {}
        self._for_helpers_lock = threading.Lock()
        # For all that may wait for a lock, or run the site's signal receivers.
        self.helpers = Threads("orchestra-helper", HELPERS)
        self._thread = threading.Thread(target=self._run, name="orchestra-committer", daemon=True)
        self._thread.start()

    def submit(self, job: Job, report: Report) -> None:
        self._capacity.leave_the_slot(job)
        self._results.put(Result(job, report))

    def follow_elsewhere(self, work: Callable[[], object]) -> None:
        self._capacity.begin()
        self.helpers.run(partial(self._help, work))

    def close(self) -> None:
        self._results.put(None)
        self._thread.join(1)
        self.helpers.close()

    def _help(self, work: Callable[[], object]) -> None:
        try:
            with handover.handing_over():
                work()
        finally:
            self._finish_helping(1)

    def _finish_helping(self, count: int) -> None:
        if not self._serves("default"):  # It would not hear of a turn that was handed over.
            self._capacity.wake()
        self._capacity.finish(count)

    def _run(self) -> None:
        keep_outside_the_pool(alias())
        is_closing = False
        while not is_closing:
            gathered = [self._results.get()]
            while len(gathered) < MOST and not self._results.empty():
                gathered.append(self._results.get())
            is_closing = None in gathered
            self._commit([result for result in gathered if result])
        connections.close_all()

    def _commit(self, results: list[Result]) -> None:
        families = defaultdict(list)
        for result in results:
            if result.report.deferred_verbs or result.root_id in self._for_helpers:
                self._leave_to_a_helper(result)
            else:
                families[result.root_id].append(result)
        self._reserved = 0
        try:
            turns = self._take_turns(families)
        except Exception:
            # Each takes a turn of its own, which loses no other, and logs what is wrong with it.
            turns = {}
            connections[alias()].close_if_unusable_or_obsolete()
        next_jobs = [
            reporting.leased_job(turn, turn.claimed) for turn in turns.values() if turn.claimed
        ]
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
        if [len(results) for results in families.values()] == [1]:
            [(root, [(job, report)])] = families.items()
            claim_next = partial(self._lease_next, [job.token.id])
            if reporting.may_skip_the_lock(job, report) and (
                turn := optimistic.attempt(
                    job.using, job.token.instance, job.cluster, report, claim_next, may_wait=False
                )
            ):
                return {root: turn}
        wanted = {}
        for root, results in families.items():
            wanted[root] = turn_for(root, results)
            wanted[root].claim_next = partial(
                self._lease_next, [one.job.token.id for one in results]
            )
        return together.take(alias(), wanted, may_hand_over=True) if wanted else {}

    def _lease_next(self, reported: list[UUID], delta: Delta) -> Lease | None:
        """None is leased if what follows the commit, such as a kept message, could end it."""
        token = reporting.next_job(delta, reported, self._serves, or_a_turn=True)
        if token is None or not queue.is_quiet(delta):
            return None
        # Inline steps that follow a result are the rest of that job's work.
        if not self._capacity.reserve_one(goes_first=token.waits_for is not Wait.WORKER):
            return None
        self._reserved += 1
        return reporting.lease_in_delta(token)

    def _leave_to_a_helper(self, result: Result) -> None:
        """One helper has a family. Several would keep it locked against the committer for good."""
        with self._for_helpers_lock:
            has_a_helper = result.root_id in self._for_helpers
            self._for_helpers.setdefault(result.root_id, []).append(result)
        if not has_a_helper:
            self.helpers.run(partial(self._commit_for, result.root_id))

    def _commit_for(self, root: UUID) -> None:
        while results := self._take_results_of(root):
            try:
                with handover.handing_over(self.follow_elsewhere):
                    self._commit_when_free(root, results)
            finally:
                for result in results:
                    self._heartbeat.drop(result.job.lease)
                self._finish_helping(len(results))

    def _take_results_of(self, root: UUID) -> list[Result]:
        with self._for_helpers_lock:
            if results := self._for_helpers.pop(root):
                self._for_helpers[root] = []
            return results

    def _commit_when_free(self, root: UUID, results: list[Result]) -> None:
        turns = {}
        if not any(result.report.deferred_verbs for result in results):
            with suppress(Exception):  # As in the committer's own thread.
                wanted = {root: turn_for(root, results)}
                turns = together.take(alias(), wanted, may_hand_over=True, may_wait=True)
        if turns:
            queue.follow(turns[root])
        else:
            for result in results:
                self._report_alone(*result)

    def _report_alone(self, job: Job, trigger: Trigger) -> None:
        with jobs.logging_a_failure(job):
            Reporter(job, self._heartbeat, lambda queue: False).report(trigger)
