"""Choosing the jobs to lease. It takes no family's lock, and waits for no row.

A higher priority goes first. Within one, limits take turns, within those tenants, and within those
the limit's keys. In each line, the job that has been due longest goes first.
"""

from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from math import ceil

from django.db import DatabaseError
from django.utils import timezone

from orchestra.core.kernel import lines
from orchestra.core.kernel.notes import JobLimit, TokenNotes
from orchestra.core.kernel.vocabulary import TokenStatus
from orchestra.models import Token
from orchestra.store import leases, limits, locks, polls, rows
from orchestra.store.database import CHUNK, GuardMissed, transact
from orchestra.store.leases import Lease
from orchestra.store.lines import Lines
from orchestra.store.sql import vendors
from orchestra.store.sql.statements import Update
from orchestra.store.transitions import StatusTransitions

SHARERS = 4  # How many tenants, say, share one claim. Each costs it several statements.
MOST_PASSED = 32  # A claim gives up on a limit after so many of its keys or tenants had no room.
FEW = 8  # Past so many lines that a limit holds back, one with up to so many jobs is put off.
SOON = timedelta(milliseconds=50)

_NEXT_PART = {lines.PRIORITY: lines.LIMIT, lines.LIMIT: lines.TENANT, lines.TENANT: lines.KEY}


class MustRunAlone(Exception):
    """The next job must run alone, and the worker has others."""


@dataclass(frozen=True)
class Wanted:
    queue: str | None = None  # None for any.
    most: int = 1
    alone: bool = True  # Whether the worker has no other job, and so may take a suspect.
    # Of an external worker.
    topic: str | None = None
    tenant: str | None = None
    worker: str = ""
    lock_for: timedelta | None = None


@dataclass
class Claimed:
    jobs: list[tuple[Lease, rows.Columns]] = field(default_factory=list)
    again_at: datetime | None = None  # When a limit that has held a job back may let it go.
    is_plain: bool = True  # It met no due job that has a priority, a tenant or a limit.
    met_a_limit: bool = False


def claim(using: str, wanted: Wanted) -> Claimed:
    """A suspect is taken only on its own. If the worker has others, it raises `MustRunAlone`."""

    def attempt() -> Claimed:
        # For one queue, the planner would be tempted by the index that has no lines.
        with vendors.reading_in_index_order(using) if wanted.queue else nullcontext():
            return _Claim(using, wanted).make()

    try:
        claimed = transact(using, attempt)
    except GuardMissed:
        return Claimed()
    if claimed.met_a_limit:
        with suppress(DatabaseError):  # The jobs that have been claimed matter more.
            polls.record(using, wanted.queue, wanted.topic)
    return claimed


def next_chance(using: str, queue: str | None) -> datetime | None:
    """Say when one of the due jobs can be claimed. With None, a running step must end first."""
    now = timezone.now()
    due = Lines(using, queue, now)
    if Lines(using, None, now).has_a_due_job(lines.HANDED_OVER):
        return now
    chances = []
    for line in due.in_order(lines.topic_part(None)):
        for job in due.due_in(line, ("memo",), 1):
            if (limit := _limit_of(line, job)) is None:
                return now
            if (use := limits.read(using, limit)).has_a_place(limit):
                chances.append(max(now, use.rate_allows_at(limit)))
        if now in chances[-1:]:
            break
    return min(chances, default=None)


def _limit_of(line: str, job: rows.Columns) -> JobLimit | None:
    return TokenNotes(job["memo"]).limit if lines.is_limited(line) else None


class _Claim:
    def __init__(self, using: str, wanted: Wanted) -> None:
        self._using = using
        self._wanted = wanted
        self._lines = Lines(using, wanted.queue, timezone.now())
        self._claimed = Claimed()
        self._room = min(wanted.most, CHUNK)
        self._uses: dict[str, limits.Use | None] = {}
        self._held: set[str] = set()  # The beginnings of lines in which nothing more can be had.
        self._lines_held = 0

    def make(self) -> Claimed:
        locks.begin(self._using)
        is_for_all = self._wanted.queue is None
        everywhere = self._lines if is_for_all else Lines(self._using, None, timezone.now())
        if not self._wanted.topic and everywhere.has_a_due_job(lines.HANDED_OVER):
            self._take(everywhere, lines.HANDED_OVER, self._room)
        priorities = self._lines.in_order(lines.topic_part(self._wanted.topic), lines.PRIORITY)
        while self._room and (priority := next(priorities, None)):
            self._share_out(priority, self._room)
        self._claimed.met_a_limit = bool(self._uses)
        for use in self._uses.values():
            if use and use.has_changed:
                limits.save(self._using, use)
        self._claimed.is_plain = self._lines.are_all_plain
        return self._claimed

    def _share_out(self, beginning: str, most: int) -> int:
        """Take jobs from the lines that begin so, each in its turn, and count them."""
        if len(beginning) == lines.KEY:
            return self._take(self._lines, beginning, most)
        if len(beginning) == lines.LIMIT and self._wanted.tenant is not None:
            return self._share_out(beginning + lines.tenant_part(self._wanted.tenant), most)
        parts = self._lines.in_turn(beginning, _NEXT_PART[len(beginning)])
        left = most
        passed = 0
        may_have_more = []
        while self._may_go_on(beginning, left):
            if not (sharers := list(islice(parts, min(left, SHARERS)))):
                break
            for number, part in enumerate(sharers):
                share = ceil(left / (len(sharers) - number))
                taken = self._share_out(part, share) if self._may_go_on(beginning, left) else 0
                left -= taken
                passed += not taken
                if taken:
                    self._lines.note_served(beginning, part)
                if taken == share:
                    may_have_more.append(part)
            if passed >= MOST_PASSED:
                self._lines.note_served(beginning, sharers[-1])
                self._look_again_at(timezone.now() + 4 * SOON)
                break
        for part in may_have_more:
            if self._may_go_on(beginning, left):
                left -= self._share_out(part, left)
        return most - left

    def _may_go_on(self, beginning: str, left: int) -> bool:
        return left > 0 and self._room > 0 and beginning not in self._held

    def _take(self, source: Lines, line: str, most: int) -> int:
        lock = vendors.for_update(self._using, skip=True)
        found = source.due_in(line, ("instance_id", *rows.TOKEN_COLUMNS), most, lock)
        now = timezone.now()
        updates: list[Update] = []
        for job in found:
            limit = _limit_of(line, job)
            use = limit and self._use_with_room(line, limit, now, is_first=not updates)
            if (limit and not use) or not self._may_join(job):
                break
            lease, changes = leases.grant(job, now, self._wanted.lock_for)
            if limit and use:
                use.add(limit, (lease.token_id, lease.fence), now)
                if self._wanted.topic:  # Nothing tells when an external worker begins.
                    use.note_begun((lease.token_id, lease.fence), now)
            self._claimed.jobs.append((lease, job | changes))
            if self._wanted.topic:
                notes = {"fence": lease.fence, "worker": self._wanted.worker}
                changes |= {"lease_notes": notes | {"deadline": lease.deadline}}
            updates.append(_update(job, changes))
            self._room = 0 if self._is_suspect(job) else self._room - 1
            if not self._room:
                break
        if StatusTransitions(self._using).move_each(updates) < len(updates):
            raise GuardMissed("Another worker has claimed one of the jobs.")
        return len(updates)

    def _is_suspect(self, job: rows.Columns) -> bool:
        return not self._wanted.topic and leases.is_suspect(job["memo"])

    def _may_join(self, job: rows.Columns) -> bool:
        """Say whether a job may run beside those that have been claimed so far."""
        if not self._is_suspect(job):
            return True
        if self._claimed.jobs:
            self._room = 0  # So that nothing of a lower priority goes first.
            return False
        if not self._wanted.alone:
            raise MustRunAlone
        return True

    def _use_with_room(
        self, line: str, limit: JobLimit, now: datetime, *, is_first: bool
    ) -> limits.Use | None:
        """Lock the limit's row, and give it if the limit lets one more attempt begin."""
        id = limits.id_of(limit)
        if id not in self._uses:
            self._uses[id] = limits.lock(self._using, limit)
        use = self._uses[id]
        if use is None:
            self._look_again_at(now + SOON)
        elif (allowed_at := use.rate_allows_at(limit)) > now:
            self._look_again_at(allowed_at)
            if is_first and self._lines_held >= FEW:
                self._put_off(line, allowed_at)
        elif use.has_a_place(limit):
            return use
        self._lines_held += 1
        if not limit["key_digest"]:
            self._held.add(line[: lines.LIMIT])
        return None

    def _put_off(self, line: str, until: datetime) -> None:
        """Where very many keys each hold a few jobs back, keep later claims from visiting them."""
        lock = vendors.for_update(self._using, skip=True)
        jobs = self._lines.due_in(line, ("id", "fence"), FEW + 1, lock)
        if not 0 < len(jobs) <= FEW:
            return
        StatusTransitions(self._using).move_each(
            [
                _update(job, {"due_at": until + timedelta(microseconds=place)})
                for place, job in enumerate(jobs)
            ]
        )
        self._look_again_at(timezone.now())

    def _look_again_at(self, moment: datetime) -> None:
        self._claimed.again_at = min(moment, self._claimed.again_at or moment)


def _update(job: rows.Columns, changes: rows.Columns) -> Update:
    return Update(Token, [job["id"]], [TokenStatus.READY], changes, {"fence": job["fence"]})
