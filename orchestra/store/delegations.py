"""Writing delegations. The unique column `live_claim` allows each user one stand-in at most."""

from datetime import datetime
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from orchestra.core.kernel.delta import Author
from orchestra.exceptions import Conflict
from orchestra.models.delegation import Delegation
from orchestra.models.fields import new_id
from orchestra.store import locks
from orchestra.store.database import MAX_TRIES
from orchestra.store.transitions import StatusTransitions


def replace(
    using: str, user_id: Any, to_id: Any, start: datetime, end: datetime | None, by: Author
) -> None:
    """Name a user's stand-in, in place of any other. Naming the same again changes nothing."""
    now = timezone.now()
    row = {"user_id": user_id, "user_key": str(user_id), "live_claim": str(user_id)}
    row |= {"to_id": to_id, "start": start, "end": end}
    row |= {"created_at": now, "created_by_id": by.key, "reason": by.reason}
    locks.begin(using)
    current = Delegation.objects.using(using).filter(live_claim=str(user_id))
    # Any two start times in the past are equivalent.
    same_start = {"start__lte": now} if start <= now else {"start": start}
    for _ in range(MAX_TRIES):
        if current.filter(to=to_id, end=end, **same_start).exists():
            return
        revoke(using, user_id, by)
        try:
            with transaction.atomic(using=using):
                StatusTransitions(using).insert(Delegation, [{"id": new_id(), **row}])
        except IntegrityError:
            continue  # Another transaction has just named a stand-in.
        return
    raise Conflict("Someone else keeps naming a stand-in for this user.")


def revoke(using: str, user_id: Any, by: Author) -> bool:
    """End a user's delegation, and say whether there was one."""
    changes = {"revoked_at": timezone.now(), "revoked_by_id": by.key, "revoke_reason": by.reason}
    locks.begin(using)
    user_key = str(user_id)
    ids = Delegation.objects.using(using).filter(live_claim=user_key).values_list("pk", flat=True)
    move = StatusTransitions(using).move
    changes["live_claim"] = None
    return bool(move(Delegation, list(ids), (), changes, live_claim=user_key))
