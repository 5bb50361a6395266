"""Claims and heartbeats. They take no family lock, so they update tokens and insert nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import QuerySet, Value
from django.utils import timezone

from orchestra import conf
from orchestra.kernel.notes import TokenNotes
from orchestra.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.models import Token
from orchestra.store import locks, rows
from orchestra.store.database import transact
from orchestra.store.sql import vendors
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


def _due(queue: str | None) -> rows.Columns:
    lookups = {"status": TokenStatus.READY, "paused": False, "due_at__lte": timezone.now()}
    return lookups if queue is None else lookups | {"queue": queue}


def due(using: str, queue: str | None) -> QuerySet[Token]:
    # The ORM would write a bare False as `NOT paused`, for which SQLite uses no index.
    return Token.objects.using(using).filter(**_due(queue) | {"paused": Value(False)})


def grant(token: rows.Columns) -> tuple[Lease, rows.Columns]:
    """Give a ready token's next lease, and the changes that take it."""
    now = timezone.now()
    timeout = TokenNotes(token["memo"]).timeout
    counted = token["waits_for"] == Wait.WORKER
    fence = token["fence"] + 1
    attempts = token["attempts"] + counted
    lease = Lease(token["id"], fence, now + timeout if timeout else None, counted, attempts)
    changes = {"status": TokenStatus.RUNNING, "fence": fence, "attempts": attempts}
    return lease, changes | {"due_at": lease.expiry(now)}


def claim(using: str, queue: str | None) -> tuple[Lease, rows.Columns] | None:
    """Lease the job that has been due longest and that no other worker is claiming."""

    def attempt() -> tuple[Lease, rows.Columns] | None:
        locks.begin(using)
        for columns in table(Token, using).select(
            ("instance_id", *rows.TOKEN_COLUMNS),
            _due(queue),
            order=["due_at"],  # The index's order. With another, MariaDB locks every candidate.
            limit=1,
            lock=vendors.for_update(using, skip=True),
        ):
            lease, changes = grant(columns)
            if StatusTransitions(using).move(
                Token, [lease.token_id], [TokenStatus.READY], changes, fence=columns["fence"]
            ):
                return lease, columns | changes
        return None

    return transact(using, attempt)


def extend(using: str, leases: Collection[Lease]) -> list[Lease]:
    """Extend leases and return those that are over. A row that is locked just now is neither."""

    def attempt() -> list[Lease]:
        locks.begin(using)
        tokens = Token.objects.using(using).filter(pk__in=[lease.token_id for lease in leases])
        free = set(locks.locking(tokens, skip=True).values_list("id", flat=True))
        now = timezone.now()
        over = [
            lease
            for lease in leases
            if lease.token_id in free and not _change(using, lease, due_at=lease.expiry(now))
        ]
        # A cleanup waits for a withdrawn job that is still running, so its lease is extended too.
        for lease in over:
            guard = {"fence": lease.fence, "due_at__isnull": False}
            changes = {"due_at": lease.expiry(now)}
            StatusTransitions(using).move(
                Token, [lease.token_id], [TokenStatus.CANCELLED], changes, **guard
            )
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
