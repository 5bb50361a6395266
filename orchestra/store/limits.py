"""Counting the attempts that a concurrency or rate limit has allowed.

A fetch changes the counts only while it holds the lock on the limit's row.
"""

from bisect import insort
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from uuid import UUID

from django.db import IntegrityError, transaction
from django.utils import timezone

from orchestra.core.kernel import overruns
from orchestra.core.kernel.notes import JobLimit
from orchestra.models import Token
from orchestra.models.fields import digest
from orchestra.models.limit import LimitUse
from orchestra.store import locks
from orchestra.store.database import CHUNK, chunks, transact
from orchestra.store.leases import is_live
from orchestra.store.sql import vendors
from orchestra.store.sql.table import table
from orchestra.store.transitions import StatusTransitions

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)
KEPT_FOR = timedelta(hours=1)  # How long a row is kept after its attempts have ceased to count.

LeaseId = tuple[UUID, int]  # A token, and its fence.

_cached_digest = lru_cache(maxsize=1024)(digest)


@dataclass
class Usage:
    """The attempts that count against one limit and key.

    `leases` count towards concurrency. A rate counts `beginnings`, the times at which attempts
    began in microseconds, and also the `unbegun` leases, which may begin at any moment.
    """

    id: str
    leases: list[LeaseId] = field(default_factory=list)  # Those that are live.
    unbegun: list[LeaseId] = field(default_factory=list)
    beginnings: list[int] = field(default_factory=list)
    expires_at: datetime = _EPOCH
    has_changed: bool = False

    def has_spare_concurrency(self, limit: JobLimit) -> bool:
        return limit["concurrency"] is None or len(self.leases) < limit["concurrency"]

    def rate_allows_at(self, limit: JobLimit) -> datetime:
        """Return when the rate allows another attempt. A time in the past means at once."""
        if limit["rate"] is None or len(self.beginnings) + len(self.unbegun) < limit["rate"]:
            return _EPOCH
        # Attempts that have yet to begin fill the rate. None can leave the window before a whole
        # period has passed.
        if (room := limit["rate"] - len(self.unbegun)) <= 0:
            return timezone.now() + limit["per"]
        return _EPOCH + self.beginnings[-room] * _TICK + limit["per"]

    def add(self, limit: JobLimit, lease: LeaseId, now: datetime) -> None:
        """Count a new lease against the limit."""
        if limit["concurrency"]:
            self.leases.append(lease)
        if limit["rate"]:
            # Every start within the window is kept, since another version of the workflow may have
            # a higher rate.
            since = (now - limit["per"] - _EPOCH) // _TICK
            self.beginnings = [moment for moment in self.beginnings if moment > since]
            self.unbegun.append(lease)
        self.expires_at = max(self.expires_at, now + limit["per"])
        self.has_changed = True

    def note_begun(self, lease: LeaseId, moment: datetime) -> None:
        """Record when a leased attempt began. The rate counts it from then."""
        if lease in self.unbegun:
            self.unbegun.remove(lease)
            insort(self.beginnings, (moment - _EPOCH) // _TICK)


def id_of(limit: JobLimit) -> str:
    """Return the id of the row that counts attempts for a limit's name and key."""
    return _cached_digest(limit["name"], limit["key_digest"])


def read(using: str, limit: JobLimit) -> Usage:
    """Read a limit's usage with no lock, which is enough for display and for timing a fetch."""
    return _load(using, id_of(limit)) or Usage(id_of(limit))


def lock(using: str, limit: JobLimit) -> Usage | None:
    """Lock a limit's row, creating it if need be, and return its usage. None means it is busy."""
    id = id_of(limit)
    if usage := _load(using, id, vendors.for_update(using, skip=True)):
        return usage
    # SKIP LOCKED hides a locked row, so a plain read tells a busy row from a missing one.
    if table(LimitUse, using).select(["id"], {"pk": id}):
        return None
    try:
        with transaction.atomic(using=using):
            StatusTransitions(using).insert(LimitUse, [{"id": id, "expires_at": _EPOCH}])
    except IntegrityError:  # Another fetch has just inserted the row.
        return None
    return Usage(id)


def save(using: str, usage: Usage) -> None:
    changes = {
        "leases": [[str(id), fence] for id, fence in usage.leases],
        "unbegun": [[str(id), fence] for id, fence in usage.unbegun],
        # The column `claims` holds the times at which attempts began.
        "claims": usage.beginnings,
        "expires_at": usage.expires_at,
    }
    StatusTransitions(using).note(LimitUse, usage.id, changes)


def note_begun(using: str, id: str, moments: dict[LeaseId, datetime]) -> bool:
    """Store when attempts under a limit began. Return False if the limit's row is locked."""

    def attempt() -> bool:
        locks.begin(using)
        if usage := _load(using, id, vendors.for_update(using, skip=True), moments):
            save(using, usage)
        # A row that has been deleted counts as written, or the caller would retry for ever.
        return bool(usage) or not table(LimitUse, using).select(["id"], {"pk": id})

    return transact(using, attempt)


def forget_unused(using: str) -> None:
    """Delete the rows that no longer count anything. A limit has a row for each key ever used."""
    long_ago = timezone.now() - KEPT_FOR
    usages = LimitUse.objects.using(using)

    def forget(ids: list[str]) -> None:
        locks.begin(using)
        loaded = [_load(using, id, vendors.for_update(using, skip=True)) for id in ids]
        unused = [usage.id for usage in loaded if usage and _is_unused(usage, long_ago)]
        StatusTransitions(using).erase(usages.filter(pk__in=unused))

    old = usages.filter(expires_at__lt=long_ago).values_list("pk", flat=True)[: 10 * CHUNK]
    for ids in chunks(old):
        transact(using, partial(forget, ids))


def _is_unused(usage: Usage, long_ago: datetime) -> bool:
    return not (usage.leases or usage.unbegun) and usage.expires_at < long_ago


def _load(
    using: str, id: str, lock: str = "", begun: dict[LeaseId, datetime] | None = None
) -> Usage | None:
    """Read a limit's usage, drop the leases that have ended, and add the start times `begun`."""
    names = ["leases", "unbegun", "claims", "expires_at"]
    for row in table(LimitUse, using).select(names, {"pk": id}, lock=lock):
        leases = [(UUID(token_id), fence) for token_id, fence in row["leases"]]
        unbegun = [(UUID(token_id), fence) for token_id, fence in row["unbegun"] or ()]
        live = _still_live(using, {*leases, *unbegun})
        leases = [lease for lease in leases if lease in live]
        usage = Usage(id, leases, list(unbegun), row["claims"], row["expires_at"])
        # If a lease has ended and its worker never reported a start time, assume that it began just
        # now.
        unreported = {lease: timezone.now() for lease in unbegun if lease not in live}
        for lease, moment in (unreported | (begun or {})).items():
            usage.note_begun(lease, moment)
        usage.has_changed = usage.unbegun != unbegun
        return usage
    return None


def _still_live(using: str, leases: set[LeaseId]) -> set[LeaseId]:
    """Return those of the leases that are still held, by their job or by its overrun's row."""
    live = set()
    names = ["id", "fence", "status", "due_at"]
    for chunk in chunks(leases):
        tokens = {id: id for id, _ in chunk} | {overruns.id_of(*lease): lease[0] for lease in chunk}
        rows = table(Token, using).select(names, {"pk__in": list(tokens)})
        live |= {(tokens[row["id"]], row["fence"]) for row in rows if is_live(row)}
    return live
