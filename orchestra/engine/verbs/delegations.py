"""Naming a stand-in."""

from datetime import date, datetime, time, timedelta
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.utils import timezone

from orchestra import conf
from orchestra.core.kernel.delta import Author
from orchestra.engine.after_commit import notices
from orchestra.engine.arguments import SYSTEM, By, author, moment
from orchestra.exceptions import InvalidInput
from orchestra.models.delegation import Delegation, stand_ins_are_possible
from orchestra.models.task import can_have_tasks
from orchestra.store import delegations
from orchestra.store.database import alias, transact
from orchestra.tracing import traced


@traced
def delegate(
    user: Any,
    to: Any,
    start: datetime | date | None = None,
    end: datetime | date | None = None,
    *,
    by: By,
    reason: str = "",
) -> None:
    """Let `to` act on `user`'s tasks too, in place of any other stand-in during that time.

    A date as `start` or `end` includes the whole of that day.
    """
    who = _authorized(user, by, reason)
    if author(to).key is None or not to.is_active:
        raise InvalidInput("A stand-in is an active user.")
    if to.pk == user.pk:
        raise InvalidInput("Nobody can stand in for themselves.")
    if not stand_ins_are_possible():
        raise InvalidInput("With a TENANT_RESOLVER, stand-ins need ORCHESTRA['TENANT_USERS'].")
    begins = _time("start", start, days_later=0) or timezone.now()
    ends = _time("end", end, days_later=1)
    if ends and ends <= max(begins, timezone.now()):
        raise InvalidInput("The end must be in the future, and after the start.")
    using = alias()
    is_new = transact(using, lambda: delegations.add(using, user.pk, to.pk, begins, ends, who))
    if is_new and conf.notifiers():
        notices.try_after_commit(using, Q(instance=None))


@traced
def undelegate(user: Any, *, by: By, reason: str = "") -> None:
    """End all of a user's delegations. Tasks that a stand-in claimed pass to the user."""
    who = _authorized(user, by, reason)
    using = alias()
    transact(using, lambda: delegations.revoke(using, user.pk, who))


def end_delegation(delegation: Delegation, *, by: By, reason: str = "") -> bool:
    """End one delegation, and leave its user's others. Returns False if it was over already."""
    who = _authorized(delegation.user, by, reason)
    using = alias()
    return transact(
        using, lambda: delegations.revoke(using, delegation.user_id, who, only=delegation.pk)
    )


def _authorized(user: Any, by: By, reason: str) -> Author:
    """Check that `by` may name a stand-in for `user`, and return `by` as an author."""
    who = author(by, reason)
    if author(user).key is None:
        raise InvalidInput("Only a user can have a stand-in.")
    if by is SYSTEM:
        return who
    if can_have_tasks(by) and (by.pk == user.pk or may_delegate_for_others(by)):
        return who
    raise PermissionDenied(f"{by or 'Nobody'} may not name a stand-in for {user}.")


def may_delegate_for_others(user: Any) -> bool:
    return hasattr(user, "has_perm") and bool(user.has_perm("orchestra.delegate_task"))


def _time(name: str, given: datetime | date | None, *, days_later: int) -> datetime | None:
    """Validate a datetime, or turn a date into the local midnight that is `days_later`."""
    if given is None:
        return None
    if isinstance(given, datetime) or not isinstance(given, date):
        return moment(name, given)
    midnight = datetime.combine(given, time(), timezone.get_current_timezone())
    # This only checks the year, before the addition could overflow.
    moment(name, midnight)
    return midnight + timedelta(days=days_later)
