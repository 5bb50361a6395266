"""Counting what a limit has let through. A claim does that only while it holds the limit's row."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from uuid import UUID

from django.db import IntegrityError, transaction
from django.utils import timezone

from orchestra.kernel.notes import JobLimit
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
KEPT_FOR = timedelta(hours=1)  # After its claims have ceased to count.


@dataclass
class Use:
    id: str
    leases: list[tuple[UUID, int]]  # Those that are live.
    claims: list[int]
    expires_at: datetime

    def has_a_place(self, limit: JobLimit) -> bool:
        return limit["concurrency"] is None or len(self.leases) < limit["concurrency"]

    def rate_allows_at(self, limit: JobLimit) -> datetime:
        if limit["rate"] is None or len(self.claims) < limit["rate"]:
            return _EPOCH
        return _EPOCH + self.claims[-limit["rate"]] * _TICK + limit["per"]

    def add(self, limit: JobLimit, token_id: UUID, fence: int, now: datetime) -> None:
        if limit["concurrency"]:
            self.leases.append((token_id, fence))
        if limit["rate"]:
            # All in the window are kept, since jobs of another version may allow more of them.
            since = (now - limit["per"] - _EPOCH) // _TICK
            recent = [claim for claim in self.claims if claim > since]
            self.claims = sorted([*recent, (now - _EPOCH) // _TICK])
        self.expires_at = max(self.expires_at, now + limit["per"])


def id_of(limit: JobLimit) -> str:
    return digest(limit["name"], limit["key_digest"])


def read(using: str, limit: JobLimit) -> Use:
    """Look with no lock, which is good enough to tell people and to choose when to claim."""
    return _load(using, id_of(limit)) or Use(id_of(limit), [], [], _EPOCH)


def lock(using: str, limit: JobLimit) -> Use | None:
    """Give None if another claim is counting just now."""
    id = id_of(limit)
    if use := _load(using, id, vendors.for_update(using, skip=True)):
        return use
    if table(LimitUse, using).select(["id"], {"pk": id}):
        return None
    try:
        with transaction.atomic(using=using):
            StatusTransitions(using).insert(LimitUse, [{"id": id, "expires_at": _EPOCH}])
    except IntegrityError:
        return None
    return Use(id, [], [], _EPOCH)


def save(using: str, use: Use) -> None:
    leases = [[str(id), fence] for id, fence in use.leases]
    changes = {"leases": leases, "claims": use.claims, "expires_at": use.expires_at}
    StatusTransitions(using).note(LimitUse, use.id, changes)


def forget_unused(using: str) -> None:
    """Delete the rows that count nothing any more, of which keys would leave ever more."""
    long_ago = timezone.now() - KEPT_FOR
    uses = LimitUse.objects.using(using)

    def forget(ids: list[str]) -> None:
        locks.begin(using)
        loaded = [_load(using, id, vendors.for_update(using, skip=True)) for id in ids]
        unused = [use.id for use in loaded if use and not use.leases and use.expires_at < long_ago]
        StatusTransitions(using).erase(uses.filter(pk__in=unused))

    old = uses.filter(expires_at__lt=long_ago).values_list("pk", flat=True)[: 10 * CHUNK]
    for ids in chunks(old):
        transact(using, partial(forget, ids))


def _load(using: str, id: str, lock: str = "") -> Use | None:
    names = ["leases", "claims", "expires_at"]
    for row in table(LimitUse, using).select(names, {"pk": id}, lock=lock):
        leases = {(UUID(token_id), fence) for token_id, fence in row["leases"]}
        return Use(id, _still_live(using, leases), row["claims"], row["expires_at"])
    return None


def _still_live(using: str, leases: set[tuple[UUID, int]]) -> list[tuple[UUID, int]]:
    tokens = table(Token, using)
    return [
        (row["id"], row["fence"])
        for ids in chunks(id for id, _ in leases)
        for row in tokens.select(["id", "fence", "status", "due_at"], {"pk__in": ids})
        if (row["id"], row["fence"]) in leases
        if is_live(row)
    ]
