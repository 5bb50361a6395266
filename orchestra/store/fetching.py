"""Fetching jobs: choosing due jobs and leasing them to a worker.

A fetch takes no family's lock and waits for no row. Jobs are grouped in partitions, whose name is
in the column `line`. A higher priority goes first. Within a priority the limits are served
round-robin, within a limit the tenants, and within a tenant the limit's keys. In each partition,
the job that has been due longest goes first.
"""

from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from math import ceil

from django.db import DatabaseError
from django.utils import timezone

from orchestra.core.kernel import partitions
from orchestra.core.kernel.notes import JobLimit, TokenNotes
from orchestra.core.kernel.vocabulary import TokenStatus
from orchestra.models import Token
from orchestra.store import leases, limits, locks, one_trip, polls, rows
from orchestra.store.database import CHUNK, GuardMissed, owns_transaction, transact
from orchestra.store.fetches import Fetched, FetchOptions
from orchestra.store.partitions import Partitions
from orchestra.store.pauses import UnheldJobs
from orchestra.store.sql import vendors
from orchestra.store.sql.statements import Update
from orchestra.store.transitions import StatusTransitions

# How many limits, tenants or keys share a fetch's free slots at once. Each costs several
# statements.
MAX_GROUPS_AT_ONCE = 4
# A fetch moves on once this many limits, tenants or keys under one prefix have yielded no job.
MAX_BLOCKED_GROUPS = 32
# Once limits have blocked this many partitions in a fetch, further rate-limited partitions with at
# most this many jobs are postponed.
POSTPONE_THRESHOLD = 8
RETRY_DELAY = timedelta(milliseconds=50)

_TO_CHOOSE = ("id", "memo", "fence", "attempts", "waits_for")
_NEXT_PREFIX_WIDTH = {
    partitions.PRIORITY: partitions.LIMIT,
    partitions.LIMIT: partitions.TENANT,
    partitions.TENANT: partitions.KEY,
}


def fetch_jobs(using: str, options: FetchOptions) -> Fetched:
    """Lease up to `options.max_jobs` due jobs in one transaction.

    A poison job (see `leases.is_poison`) is leased only on its own, to a worker with no other job.
    """
    is_owned = owns_transaction(using)
    try:
        fetched = transact(using, lambda: fetch_in_a_transaction(using, options, is_owned=is_owned))
    except GuardMissed:
        # Another worker leased one of the chosen jobs first. The whole transaction has been rolled
        # back, so no job is leased, and a later fetch finds those that are still due.
        return Fetched()
    record_poll(using, options, fetched)
    return fetched


def fetch_in_a_transaction(using: str, options: FetchOptions, *, is_owned: bool) -> Fetched:
    """Lease jobs in the open transaction, which `record_poll` must follow.

    `is_owned` says that the engine began the transaction, and will commit it next.
    """
    with vendors.reading_in_index_order(using, ends_the_transaction=is_owned):
        return _Fetch(using, options).make()


def record_poll(using: str, options: FetchOptions, fetched: Fetched) -> None:
    """If a fetch met a limit, note that a worker serves the queue.

    A job that a limit holds back stays due, and so looks to the doctor as if no worker did.
    """
    if fetched.met_a_limit:
        with suppress(DatabaseError):  # The jobs that have been leased matter more.
            polls.record(using, options.queue, options.topic)


def next_fetchable_at(using: str, queue: str | None) -> datetime | None:
    """Return the earliest time at which the limits allow a due job to be leased.

    Return None if no job is due, or if every due job is paused or waits for a running step to end.
    """
    now = timezone.now()
    due = Partitions(using, queue, now)
    if Partitions(using, None, now).has_a_due_job(partitions.OFFLOADED):
        return now
    times = []
    unheld = UnheldJobs(using, sets_aside=False)
    for partition in due.in_order(partitions.topic_part(None)):
        for job in unheld.due_in(due, partition, ("id", "memo"), 1):
            if (limit := _limit_of(partition, job)) is None:
                return now
            if (usage := limits.read(using, limit)).has_spare_concurrency(limit):
                times.append(max(now, usage.rate_allows_at(limit)))
        # No other partition can give a time earlier than now.
        if now in times[-1:]:
            break
    return min(times, default=None)


def due_priorities(using: str, topic: str | None) -> list[int]:
    """List the priorities at which a topic has a due job, highest first."""
    due = Partitions(using, None, timezone.now())
    prefixes = due.in_order(partitions.topic_part(topic), partitions.PRIORITY)
    return [partitions.priority_of(prefix) for prefix in prefixes]


def _limit_of(partition: str, job: rows.Columns) -> JobLimit | None:
    """Return the concurrency or rate limit of a job in this partition, or None if it has none."""
    return TokenNotes(job["memo"]).limit if partitions.is_limited(partition) else None


class _Fetch:
    """The state of one fetch, which runs inside a transaction."""

    def __init__(self, using: str, options: FetchOptions) -> None:
        self._using = using
        self._options = options
        self._partitions = Partitions(using, options.queue, timezone.now())
        self._fetched = Fetched()
        self._remaining = min(options.max_jobs, CHUNK)
        self._usages: dict[str, limits.Usage | None] = {}
        self._blocked_prefixes: set[str] = set()  # A limit allows no more jobs under these.
        self._blocked_count = 0
        # On PostgreSQL, one statement leases the chosen jobs and reads all that their turns need.
        self._reads_as_it_leases = one_trip.is_possible(using) and not options.topic
        self._chosen: dict[str, list[rows.Columns]] = {}  # The jobs yet to be leased, by partition.
        self._has_chosen_any = False

    def make(self) -> Fetched:
        """Lease offloaded turns first, then jobs by priority, and save the limits' new counts."""
        locks.begin(self._using)
        only = self._options.only if self._options.topic else None
        self._unheld = UnheldJobs(self._using, sets_aside=True, only=only)
        # A worker takes offloaded turns from every queue, not only from the queues that it
        # serves.
        everywhere = self._partitions
        if self._options.queue is not None:
            everywhere = Partitions(self._using, None, timezone.now())
        if not self._options.topic and everywhere.has_a_due_job(partitions.OFFLOADED):
            self._take(everywhere, partitions.OFFLOADED, self._remaining)
        topic = partitions.topic_part(self._options.topic)
        priorities = self._partitions.in_order(topic, partitions.PRIORITY)
        while self._remaining and (priority := next(priorities, None)):
            if self._options.priority in (None, partitions.priority_of(priority)):
                self._share_out(priority, self._remaining)
        self._write_leases()
        self._fetched.met_a_limit = bool(self._usages)
        for usage in self._usages.values():
            if usage and usage.has_changed:
                limits.save(self._using, usage)
        self._fetched.may_have_more = bool(self._fetched.jobs)
        return self._fetched

    def _share_out(self, prefix: str, max_jobs: int) -> int:
        """Lease up to `max_jobs` from the partitions under a name prefix, and return how many.

        The jobs are split evenly between the groups at the next level of the name (limit, tenant or
        key). What one group cannot use goes to the groups that filled their share.
        """
        # A prefix of full length names one partition.
        if len(prefix) == partitions.KEY:
            return self._take(self._partitions, prefix, max_jobs)
        if len(prefix) == partitions.LIMIT and self._options.tenant is not None:
            return self._share_out(prefix + partitions.tenant_part(self._options.tenant), max_jobs)
        parts = self._partitions.in_turn(prefix, _NEXT_PREFIX_WIDTH[len(prefix)])
        left = max_jobs
        blocked = 0
        may_have_more = []
        while self._may_take_more(prefix, left):
            if not (groups := list(islice(parts, min(left, MAX_GROUPS_AT_ONCE)))):
                break
            for number, part in enumerate(groups):
                share = ceil(left / (len(groups) - number))
                taken = self._share_out(part, share) if self._may_take_more(prefix, left) else 0
                left -= taken
                blocked += not taken
                if taken:
                    self._partitions.note_served(prefix, part)
                if taken == share:
                    may_have_more.append(part)
            # Keep the fetch short. The next one comes soon, and resumes after these groups.
            if blocked >= MAX_BLOCKED_GROUPS:
                self._partitions.note_served(prefix, groups[-1])
                self._look_again_at(timezone.now() + 4 * RETRY_DELAY)
                break
        for part in may_have_more:
            if self._may_take_more(prefix, left):
                left -= self._share_out(part, left)
        return max_jobs - left

    def _may_take_more(self, prefix: str, left: int) -> bool:
        """Say whether the fetch and the share `left` have room, and no limit blocks the prefix."""
        return left > 0 and self._remaining > 0 and prefix not in self._blocked_prefixes

    def _take(self, source: Partitions, partition: str, max_jobs: int) -> int:
        """Lease a partition's oldest jobs, as far as their limit allows, and return how many."""
        # Or the same jobs would be found again.
        if partition in self._chosen:
            self._write_leases()
        lock = vendors.for_update(self._using, skip=True)
        names = _TO_CHOOSE if self._reads_as_it_leases else ("instance_id", *rows.TOKEN_COLUMNS)
        found = self._unheld.due_in(source, partition, names, max_jobs, lock)
        now = timezone.now()
        chosen = self._chosen[partition] = []
        for job in found:
            limit = _limit_of(partition, job)
            usage = limit and self._usage_if_allowed(partition, limit, now, is_first=not chosen)
            if (limit and not usage) or not self._may_run_in_this_batch(job):
                break
            if limit and usage:
                next_lease = (job["id"], job["fence"] + 1)
                usage.add(limit, next_lease, now)
                if self._options.topic:  # Nothing tells when an external worker begins.
                    usage.note_begun(next_lease, now)
            chosen.append(job)
            self._has_chosen_any = True
            self._remaining = 0 if self._is_poison(job) else self._remaining - 1
            if not self._remaining:
                break
        return len(chosen)

    def _write_leases(self) -> None:
        """Lease the jobs that have been chosen, and add them to what the fetch returns."""
        jobs = [job for own in self._chosen.values() for job in own]
        self._chosen.clear()
        if self._reads_as_it_leases and jobs:
            count = one_trip.lease(self._using, [job["id"] for job in jobs], self._fetched)
        else:
            now = timezone.now()
            updates = [self._grant(job, now) for job in jobs]
            count = StatusTransitions(self._using).move_each(updates)
        if count < len(jobs):
            # This rolls back all the fetch's leases and counts. `fetch_jobs` catches it.
            raise GuardMissed("Another worker has leased one of the jobs.")

    def _grant(self, job: rows.Columns, now: datetime) -> Update:
        """Add a job and its next lease to what the fetch returns, and give the update to write."""
        lease, changes = leases.grant(job, now, self._options.lock_for)
        self._fetched.jobs.append((lease, job | changes))
        if self._options.topic:
            # An external worker answers in a later request, which rebuilds the lease from these
            # notes.
            notes = {"fence": lease.fence, "worker": self._options.worker}
            changes |= {"lease_notes": notes | {"deadline": lease.deadline}}
        return _guarded_update(job, changes)

    def _is_poison(self, job: rows.Columns) -> bool:
        """Say whether a job is a poison job. For an external worker, no job is."""
        return not self._options.topic and leases.is_poison(job["memo"])

    def _may_run_in_this_batch(self, job: rows.Columns) -> bool:
        """Say whether a job may join the jobs leased so far. A poison job ends the fetch."""
        if not self._is_poison(job):
            return True
        if self._options.alone and not self._has_chosen_any:
            return True
        self._fetched.must_run_alone = not self._has_chosen_any
        self._remaining = 0  # So that nothing of a lower priority goes first.
        return False

    def _usage_if_allowed(
        self, partition: str, limit: JobLimit, now: datetime, *, is_first: bool
    ) -> limits.Usage | None:
        """Lock a limit's row, and return its usage if the limit allows another attempt now.

        Otherwise return None, and note when a later fetch may succeed. `is_first` says that no job
        has just been leased from the partition, and only then may its jobs be postponed.
        """
        id = limits.id_of(limit)
        if id not in self._usages:
            self._usages[id] = limits.lock(self._using, limit)
        usage = self._usages[id]
        # None means that another transaction has the limit's row, which it holds only briefly.
        if usage is None:
            self._look_again_at(now + RETRY_DELAY)
        elif (allowed_at := usage.rate_allows_at(limit)) > now:
            self._look_again_at(allowed_at)
            if is_first and self._blocked_count >= POSTPONE_THRESHOLD:
                self._postpone(partition, allowed_at)
        elif usage.has_spare_concurrency(limit):
            return usage
        self._blocked_count += 1
        # A limit with no key has one count for all its partitions, so the others are blocked too.
        if not limit["key_digest"]:
            self._blocked_prefixes.add(partition[: partitions.LIMIT])
        return None

    def _postpone(self, partition: str, until: datetime) -> None:
        """If a rate-limited partition has few jobs, move their due time to when the rate allows.

        Otherwise every fetch would visit all the blocked partitions again. The jobs keep their
        order.
        """
        lock = vendors.for_update(self._using, skip=True)
        jobs = self._partitions.due_in(partition, ("id", "fence"), POSTPONE_THRESHOLD + 1, lock)
        if not 0 < len(jobs) <= POSTPONE_THRESHOLD:
            return
        updates = [
            _guarded_update(job, {"due_at": until + timedelta(microseconds=place)})
            for place, job in enumerate(jobs)
        ]
        StatusTransitions(self._using).move_each(updates)
        self._look_again_at(timezone.now())

    def _look_again_at(self, moment: datetime) -> None:
        """Tell the caller to fetch again at this time, unless an earlier time has been noted."""
        self._fetched.again_at = min(moment, self._fetched.again_at or moment)


def _guarded_update(job: rows.Columns, changes: rows.Columns) -> Update:
    """Build an update that applies only if the job is still ready, with the same fence."""
    return Update(Token, [job["id"]], [TokenStatus.READY], changes, {"fence": job["fence"]})
