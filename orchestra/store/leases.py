"""Claims and heartbeats. They take no family lock, so they update tokens and insert nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import Any
from uuid import UUID

from django.db.models import QuerySet, Value
from django.utils import timezone

from orchestra import conf
from orchestra.kernel.notes import Memo, TokenNotes
from orchestra.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.models import Token
from orchestra.store import locks, rows
from orchestra.store.database import CHUNK, GuardMissed, chunks, transact
from orchestra.store.sql import vendors
from orchestra.store.sql.statements import Update
from orchestra.store.sql.table import table
from orchestra.store.transitions import StatusTransitions


@dataclass(frozen=True)
class Lease:
    token_id: UUID
    fence: int
    deadline: datetime | None  # The step's timeout, past which the lease is not extended.
    counted: bool  # Whether the claim used an attempt.
    attempts: int  # With this one.

    def expiry(self, now: datetime) -> datetime:
        return min(filter(None, [now + conf.duration("LEASE"), self.deadline]))


class NeedsQuiet(Exception):
    """The next job must run alone, and the worker has others."""


def _due(queue: str | None) -> rows.Columns:
    lookups = {"status": TokenStatus.READY, "paused": False, "due_at__lte": timezone.now()}
    return lookups if queue is None else lookups | {"queue": queue}


def due(using: str, queue: str | None) -> QuerySet[Token]:
    # The ORM would write a bare False as `NOT paused`, for which SQLite uses no index.
    return Token.objects.using(using).filter(**_due(queue) | {"paused": Value(False)})


def grant(token: rows.Columns, now: datetime) -> tuple[Lease, rows.Columns]:
    """Give a ready token's next lease, and the changes that take it."""
    timeout = TokenNotes(token["memo"]).timeout
    counted = token["waits_for"] == Wait.WORKER
    fence = token["fence"] + 1
    attempts = token["attempts"] + counted
    lease = Lease(token["id"], fence, now + timeout if timeout else None, counted, attempts)
    changes = {"status": TokenStatus.RUNNING, "fence": fence, "attempts": attempts}
    return lease, changes | {"due_at": lease.expiry(now)}


def is_suspect(memo: Memo) -> bool:
    """A job that has lapsed twice may be what kills its workers, so it is run alone."""
    return TokenNotes(memo).lapses >= 2


def claim(
    using: str, queue: str | None, most: int = 1, *, alone: bool = True
) -> list[tuple[Lease, rows.Columns]]:
    """Lease the jobs that have been due longest and that no other worker is claiming.

    A suspect is taken only on its own. Unless the caller is `alone`, that raises `NeedsQuiet`.
    """

    def attempt() -> list[tuple[Lease, rows.Columns]]:
        locks.begin(using)
        found = table(Token, using).select(
            ("instance_id", *rows.TOKEN_COLUMNS),
            _due(queue),
            order=["due_at"],  # The index's order. With another, MariaDB locks every candidate.
            limit=min(most, CHUNK),
            lock=vendors.for_update(using, skip=True),
        )
        harmless = list(takewhile(lambda columns: not is_suspect(columns["memo"]), found))
        if found and not harmless and not alone:
            raise NeedsQuiet
        now = timezone.now()
        claimed = []
        updates = []
        for columns in harmless or found[:1]:
            lease, changes = grant(columns, now)
            claimed.append((lease, columns | changes))
            guard = {"fence": columns["fence"]}
            updates.append(Update(Token, [lease.token_id], [TokenStatus.READY], changes, guard))
        if StatusTransitions(using).move_each(updates) < len(updates):
            raise GuardMissed("Another worker has claimed one of the jobs.")
        return claimed

    try:
        return transact(using, attempt)
    except GuardMissed:
        return []


def extend(using: str, leases: Collection[Lease]) -> list[Lease]:
    """Extend leases and return those that are over. A row that is locked just now is neither."""

    def attempt() -> list[Lease]:
        locks.begin(using)
        names = ["id", "status", "fence", "due_at"]
        lock = vendors.for_update(using, skip=True)
        stored = {
            row["id"]: row
            for some in chunks(lease.token_id for lease in leases)
            for row in table(Token, using).select(names, {"pk__in": some}, lock=lock)
        }
        now = timezone.now()
        over = []
        updates = []
        for lease in leases:
            if (row := stored.get(lease.token_id)) is None:
                continue
            if (row["status"], row["fence"]) != (TokenStatus.RUNNING, lease.fence):
                over.append(lease)
            # A cleanup waits for a withdrawn job that is still running, so its lease goes on too.
            is_leased = (
                row["status"] in (TokenStatus.RUNNING, TokenStatus.CANCELLED) and row["due_at"]
            )
            if is_leased and row["fence"] == lease.fence:
                changes = {"due_at": lease.expiry(now)}
                guard = {"fence": lease.fence}
                updates.append(Update(Token, [lease.token_id], [row["status"]], changes, guard))
        StatusTransitions(using).move_each(updates)
        return over

    return transact(using, attempt)


def give_back(using: str, lease: Lease) -> None:
    """Leave a job for another worker, at the cost of no attempt."""
    if Token.objects.using(using).filter(pk=lease.token_id, role=Role.ABANDONED).exists():
        return  # It is never run again.
    attempts = lease.attempts - lease.counted
    _change(using, lease, status=TokenStatus.READY, due_at=timezone.now(), attempts=attempts)


def _change(using: str, lease: Lease, **changes: Any) -> int:
    transitions = StatusTransitions(using)
    return transitions.move(
        Token, [lease.token_id], [TokenStatus.RUNNING], changes, fence=lease.fence
    )
