"""What a round does in the database: commit the results that have gathered, and lease more jobs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from uuid import UUID

from django.db import DataError, IntegrityError, InterfaceError, OperationalError, connections

from orchestra import log
from orchestra.core.kernel import partitions
from orchestra.core.kernel.delta import Delta, together
from orchestra.core.kernel.faults import Success
from orchestra.core.kernel.incidents import secret_sources
from orchestra.core.kernel.triggers.jobs import JobTrigger, SeveralReports
from orchestra.core.kernel.triggers.leftovers import Continue
from orchestra.core.kernel.vocabulary import TokenStatus
from orchestra.engine.after_commit import queue
from orchestra.engine.turn import optimistic
from orchestra.engine.turn.result import TurnResult
from orchestra.engine.turn.together import PendingTurn, commit_batch
from orchestra.exceptions import Conflict
from orchestra.store import fetching, one_trip
from orchestra.store.database import GuardMissed, owns_transaction
from orchestra.store.fetches import Fetched, FetchOptions
from orchestra.store.jobs import Job, jobs_of

_MET_AGAIN = (Conflict, DataError, IntegrityError, InterfaceError, OperationalError)


class Result(NamedTuple):
    """What came of a job, and has yet to be committed."""

    job: Job
    trigger: JobTrigger


Families = dict[UUID, list[Result]]  # By root id.


@dataclass(eq=False)
class Round:
    """Some results to commit, or a fetch to make, or both. `make` fills in the other fields."""

    families: Families
    options: FetchOptions | None
    committed: Collection[UUID] = ()  # The roots whose results are now stored.
    fetched: Fetched | None = None  # None if the fetch has been left for another round.
    jobs: Sequence[Job] = ()

    def make(self, using: str, *, may_offload: bool) -> None:
        """Commit the results of each family that is free and needs no code, and fetch with them.

        No fetch is made if a result is left over or a turn has follow-ups, such as delivering a
        message. Either might withdraw the next job, so a loop with one thread does those first.
        """
        if self.families:
            queue.follow_each(self._commit(using, may_offload=may_offload))
        elif self.options:
            self.fetched = Fetched()  # If the fetch fails, the next must wait for a hint or a poll.
            self.fetched = _shortcut(using, self.options) or fetching.fetch_jobs(
                using, self.options
            )
        if self.fetched:
            self.jobs = jobs_of(self.fetched)

    def _commit(self, using: str, *, may_offload: bool) -> list[TurnResult]:
        """Commit whichever turns can be, and return the results whose follow-ups must run."""
        try:
            pending = {root: turn_for(root, results) for root, results in self.families.items()}
            turns = self._commit_in_one_trip(using, pending, may_offload=may_offload)
            if turns is None:
                turns = self._commit_locked(using, pending, may_offload=may_offload)
        except Exception as error:
            # Helpers try again family by family, so that a bad result loses no other. They meet and
            # log any error that is due to a result or to an outage.
            if not isinstance(error, _MET_AGAIN):
                self._log_failure()
            if owns_transaction(using):
                connections[using].close_if_unusable_or_obsolete()
            return []
        # A job that these turns made, and that the fetch has leased, needs no worker woken.
        for lease, _ in self.fetched.jobs if self.fetched else ():
            if token := turns[0].delta.tokens.get(lease.token_id):
                token.status = TokenStatus.RUNNING
        return turns

    def _log_failure(self) -> None:
        results = [result for own in self.families.values() for result in own]
        outcomes = [getattr(trigger, "outcome", None) for _, trigger in results]
        returned = [vars(outcome) for outcome in outcomes if isinstance(outcome, Success)]
        readable = [source for job, _ in results for source in secret_sources(job.token)]
        with log.hiding(*returned, *readable):
            log.failure("job_failed", f"{len(results)} results could not be committed together")

    def _commit_in_one_trip(
        self, using: str, pending: dict[UUID, PendingTurn], *, may_offload: bool
    ) -> list[TurnResult] | None:
        """Commit all the turns with no lock held in between, or write nothing and return None."""
        if not (one_trip.is_possible(using) and owns_transaction(using)):
            return None
        if not (deltas := optimistic.decide_all(using, pending, may_offload=may_offload)):
            return None
        whole = together(deltas)
        if not one_trip.can_write(whole):
            return None
        is_quiet = queue.is_quiet(whole)
        sequences = {id: turn.root.sequence for id, turn in pending.items() if turn.root}
        options = self.options
        if not (is_quiet and options and options.may_take_the_shortcut):
            options = None
        try:
            self.fetched = one_trip.commit_and_fetch(using, whole, sequences, options)
        except GuardMissed:
            return None
        self.committed = pending.keys()
        return [TurnResult(using, one, committed=True) for one in ([whole] if is_quiet else deltas)]

    def _commit_locked(
        self, using: str, pending: dict[UUID, PendingTurn], *, may_offload: bool
    ) -> list[TurnResult]:
        """Lock the families that are free, and commit their turns together with a fetch."""
        options = self.options
        is_owned = owns_transaction(using)
        fetched = None

        def fetch(deltas: list[Delta]) -> None:
            nonlocal fetched
            fetched = None  # The transaction may be a repeat.
            if options and len(deltas) == len(pending) and all(map(queue.is_quiet, deltas)):
                fetched = _shortcut(using, options)
                if fetched is None:
                    fetched = fetching.fetch_in_a_transaction(using, options, is_owned=is_owned)

        turns = commit_batch(using, pending, may_offload=may_offload, after_writing=fetch)
        self.committed = turns.keys()
        self.fetched = fetched
        if options and fetched:
            fetching.record_poll(using, options, fetched)
        return queue.joined(list(turns.values()))


def _shortcut(using: str, options: FetchOptions) -> Fetched | None:
    """Lease jobs in one round trip, or return None if it takes a full fetch."""
    may_try = options.may_take_the_shortcut and one_trip.is_possible(using)
    return one_trip.fetch(using, options) if may_try else None


def is_a_codeless_first_turn(result: Result) -> bool:
    """Say whether a job is a deferred start that runs no code, and so needs no slot."""
    job, trigger = result
    instance = job.token.instance
    is_first = isinstance(trigger, Continue) and job.token.visits == 0 and job.token.flow == ""
    if not is_first or job.token.line == partitions.OFFLOADED or instance.id != instance.root_id:
        return False
    pending = {instance.id: turn_for(instance.id, [result])}
    return bool(optimistic.decide_all(job.using, pending, may_offload=False))


def turn_for(root: UUID, results: list[Result]) -> PendingTurn:
    """Combine the results of one family's jobs into one pending turn."""
    tokens = [result.job.token for result in results]
    state = next((token.instance for token in tokens if token.instance.id == root), None)
    if len(results) == 1:
        [(job, trigger)] = results
        return PendingTurn(trigger, state, job.cluster if state else None)
    # The top level's cluster has the root's id. The other clusters are items of a for-each.
    items = {token.cluster for token in tokens if token.instance.id == root} - {root}
    reports = [result.trigger for result in results]
    return PendingTurn(SeveralReports(instance_id=root, reports=reports, clusters=items), state)
