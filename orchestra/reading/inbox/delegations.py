"""The delegations that concern one user."""

from typing import Any

from django.db.models import Q
from django.utils import timezone

from orchestra.models.delegation import Delegation, DelegationQuerySet
from orchestra.store.database import alias

MAX_CURRENT = 200
MAX_PAST = 20


def delegations_about(user: Any) -> DelegationQuerySet:
    """Return the delegations from, to or created by the user, newest first."""
    involves_user = Q(user=user.pk) | Q(to=user.pk) | Q(created_by=user.pk)
    delegations = Delegation.objects.using(alias()).filter(involves_user)
    return delegations.select_related("user", "to", "created_by").order_by("-pk")


def current_delegations(user: Any) -> list[Delegation]:
    """List the user's present and future delegations, in the order in which they begin."""
    return list(delegations_about(user).not_over().order_by("start", "pk")[:MAX_CURRENT])


def past_delegations(user: Any) -> list[Delegation]:
    """List the latest of the user's delegations that have ended or been revoked."""
    is_over = Q(revoked_at__isnull=False) | Q(end__lte=timezone.now())
    return list(delegations_about(user).filter(is_over)[:MAX_PAST])
