"""Leases on jobs. No change to one takes its family's lock, so none writes any history."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from orchestra import conf
from orchestra.core.kernel import overruns, partitions
from orchestra.core.kernel.notes import Memo, TokenNotes
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait
from orchestra.models import Token
from orchestra.models.token import Progress
from orchestra.store import locks, pauses, rows
from orchestra.store.database import chunks, transact
from orchestra.store.sql import vendors
from orchestra.store.sql.statements import Update
from orchestra.store.sql.table import table
from orchestra.store.transitions import StatusTransitions

POISON_LAPSES = 2


@dataclass(frozen=True)
class Lease:
    """A worker's hold on one job. `fence` tells it from earlier and later leases on the token."""

    token_id: UUID
    fence: int
    deadline: datetime | None  # The step's timeout, past which the lease is not extended.
    counted: bool  # Whether taking the lease used up an attempt.
    attempts: int  # The attempts so far, including this one.
    is_an_overrun: bool = False

    def __hash__(self) -> int:
        return hash(self.token_id.int)  # A job's lease is looked up often.

    @property
    def overrun(self) -> "Lease":
        """The lease that takes over if the step's thread runs on past the deadline."""
        return Lease(overruns.id_of(self.token_id, self.fence), self.fence, None, False, 0, True)

    def expiry(self, now: datetime, length: timedelta | None = None) -> datetime:
        """Return when the lease ends if it is taken or renewed now. The deadline caps it."""
        return min(filter(None, [now + (length or conf.duration("LEASE")), self.deadline]))


def due(using: str) -> QuerySet[Token]:
    """List the due jobs that no pause holds. Some may be external, or held back by a limit."""
    ready = Token.objects.using(using)._unpaused(TokenStatus.READY)
    return pauses.without_held(ready.filter(due_at__lte=timezone.now()))


def due_here(using: str) -> QuerySet[Token]:
    """List the due jobs that the site's own workers run, and so no external ones."""
    return due(using).filter(Q(line=None) | Q(line__lt=partitions.EXTERNAL))


def grant(
    token: rows.Columns, now: datetime, length: timedelta | None = None
) -> tuple[Lease, rows.Columns]:
    """Return a ready token's next lease, and the column changes for the caller to write."""
    # Any other job is a turn to continue, whose lease uses up no attempt.
    attempts = token["attempts"] + (token["waits_for"] == Wait.WORKER)
    changes = {
        "status": TokenStatus.RUNNING,
        "fence": token["fence"] + 1,
        "attempts": attempts,
        "claimed_at": now,
    }
    lease = held_on(token | changes)
    return lease, changes | {"due_at": lease.expiry(now, length)}


def held_on(token: rows.Columns) -> Lease:
    """Return the lease that a running token's row describes."""
    timeout = TokenNotes(token["memo"]).timeout
    # In a connection's own zone, the sum would be an hour wrong when the clocks change.
    deadline = token["claimed_at"].astimezone(UTC) + timeout if timeout else None
    counted = token["waits_for"] == Wait.WORKER
    return Lease(token["id"], token["fence"], deadline, counted, token["attempts"])


def is_poison(memo: Memo) -> bool:
    """Say whether a job's lease has lapsed twice. Such a job may kill workers, so it runs alone."""
    return TokenNotes(memo).lapses >= POISON_LAPSES


def is_live(token: rows.Columns) -> bool:
    """Say whether a token's row has a lease.

    A job that was withdrawn while it ran keeps its lease until it reports or the lease lapses.
    """
    return token["status"] in (TokenStatus.RUNNING, TokenStatus.CANCELLED) and bool(token["due_at"])


def extend(using: str, leases: Collection[Lease]) -> list[Lease]:
    """Renew leases, and return those whose jobs have been withdrawn or lost.

    A row that is locked just now is skipped: its lease is neither renewed nor returned.
    """

    def attempt() -> list[Lease]:
        locks.begin(using)
        names = ["id", "status", "fence", "due_at"]
        lock = vendors.for_update(using, skip=True)
        stored = {
            row["id"]: row
            for chunk in chunks(lease.token_id for lease in leases)
            for row in table(Token, using).select(names, {"pk__in": chunk}, lock=lock)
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
            if is_live(row) and row["fence"] == lease.fence:
                changes = {"due_at": _next_expiry(using, lease, now)}
                guard = {"fence": lease.fence}
                updates.append(Update(Token, [lease.token_id], [row["status"]], changes, guard))
        StatusTransitions(using).move_each(updates)
        return over

    return transact(using, attempt)


def _next_expiry(using: str, lease: Lease, now: datetime) -> datetime:
    """Return when a lease ends if it is renewed now."""
    # An overrun stops counting at the time noted in its row, even if its thread runs on.
    if lease.is_an_overrun:
        [row] = table(Token, using).select(["memo"], {"pk": lease.token_id})
        lease = replace(lease, deadline=TokenNotes(row["memo"]).counts_until)
    return lease.expiry(now)


def extend_by(using: str, lease: Lease, length: timedelta) -> bool:
    """Renew an external worker's lease for `length`. Return False if the lease is over."""
    now = timezone.now()
    changes = {"due_at": lease.expiry(now, length)}
    move = StatusTransitions(using).move
    guard = {"fence": lease.fence, "due_at__gt": now}
    return bool(move(Token, [lease.token_id], [TokenStatus.RUNNING], changes, **guard))


def note_progress(using: str, lease: Lease, progress: Progress) -> bool:
    """Store a step's progress. If the row is locked, return False rather than wait."""

    def attempt() -> bool:
        locks.begin(using)
        lock = vendors.for_update(using, skip=True)
        if not table(Token, using).select(["id"], {"pk": lease.token_id}, lock=lock):
            return False
        _update_held(using, lease, lease_notes={"fence": lease.fence, "progress": progress})
        return True

    return transact(using, attempt)


def give_back(using: str, lease: Lease) -> None:
    """Leave a job for another worker, at the cost of no attempt."""
    # An abandoned step's instance has been stopped, so no other worker may begin that step.
    if Token.objects.using(using).filter(pk=lease.token_id, role=Role.ABANDONED).exists():
        return
    attempts = lease.attempts - lease.counted
    _update_held(using, lease, status=TokenStatus.READY, due_at=timezone.now(), attempts=attempts)


def _update_held(using: str, lease: Lease, **changes: Any) -> None:
    """Change a job's row, provided that the job is still running under this lease."""
    move = StatusTransitions(using).move
    move(Token, [lease.token_id], [TokenStatus.RUNNING], changes, fence=lease.fence)
