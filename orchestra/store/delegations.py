"""Writing delegations. A user may have several, and those that are not revoked never overlap."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.utils import timezone

from orchestra import conf
from orchestra.core.kernel.delta import Author
from orchestra.models.delegation import Delegation, DelegationQuerySet
from orchestra.models.fields import new_id
from orchestra.models.notice import NoticeKind
from orchestra.store import locks, news, notices
from orchestra.store.transitions import StatusTransitions

_KEPT_IN_A_SPLIT = ("user_id", "user_key", "to_id", "end", "created_at", "created_by_id", "reason")


def add(
    using: str, user_id: Any, to_id: Any, start: datetime, end: datetime | None, by: Author
) -> UUID | None:
    """Name a user's stand-in from `start` to `end`, in place of any other during that time.

    Returns the new delegation's id, or None if the same one exists already.
    """
    current = _lock(using, user_id)
    now = timezone.now()
    # The past is history, which a new delegation does not rewrite.
    start = max(start, now)
    overlapping = [
        old
        for old in current
        if (old.end is None or old.end > start) and (end is None or old.start < end)
    ]
    if any((old.to_id, max(old.start, now), old.end) == (to_id, start, end) for old in overlapping):
        return None
    for old in overlapping:
        _make_room(using, old, start, end, now, by)
    transitions = StatusTransitions(using)
    user_key = str(user_id)
    latest = Delegation.objects.using(using).filter(live_claim=user_key)
    transitions.move(Delegation, [row.pk for row in latest], (), {"live_claim": None})
    id = new_id()
    row = {"id": id, "user_id": user_id, "user_key": user_key, "live_claim": user_key}
    row |= {"to_id": to_id, "start": start, "end": end}
    row |= {"created_at": now, "created_by_id": by.key, "reason": by.reason}
    transitions.insert(Delegation, [row])
    if conf.notifiers():
        notices.add(using, news.row(NoticeKind.STAND_IN_NAMED, now, data={"delegation": id}))
    return id


def revoke(using: str, user_id: Any, by: Author, *, only: UUID | None = None) -> bool:
    """End all of a user's delegations, or `only` that one, and say whether there was any."""
    ids = [row.pk for row in _lock(using, user_id) if only in (None, row.pk)]
    _revoke(using, ids, timezone.now(), by)
    return bool(ids)


def _lock(using: str, user_id: Any) -> DelegationQuerySet:
    """Lock the user's row, which orders all changes to their delegations. Return those not over."""
    locks.begin(using)
    user = get_user_model()._base_manager.using(using).filter(pk=user_id).order_by()
    list(locks.locking(user.values_list("pk")))
    return Delegation.objects.using(using).not_over().filter(user=user_id)


def _make_room(
    using: str, old: Delegation, start: datetime, end: datetime | None, now: datetime, by: Author
) -> None:
    """Take the time from `start` to `end` out of a delegation. What lies before or after stays."""
    transitions = StatusTransitions(using)
    goes_on_after = end is not None and (old.end is None or old.end > end)
    if goes_on_after and old.start >= start:
        transitions.move(Delegation, [old.pk], (), {"start": end})
        return
    if goes_on_after:
        rest = {name: getattr(old, name) for name in _KEPT_IN_A_SPLIT}
        transitions.insert(Delegation, [{**rest, "id": new_id(), "start": end}])
    if start > max(old.start, now):
        transitions.move(Delegation, [old.pk], (), {"end": start})
    else:
        _revoke(using, [old.pk], now, by)


def _revoke(using: str, ids: list[UUID], now: datetime, by: Author) -> None:
    changes = {"revoked_at": now, "revoked_by_id": by.key, "revoke_reason": by.reason}
    StatusTransitions(using).move(Delegation, ids, (), changes | {"live_claim": None})
