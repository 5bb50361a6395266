"""The delegations that concern one user."""

from typing import Any

from django.db.models import Q

from orchestra.models.delegation import Delegation, DelegationQuerySet
from orchestra.store.database import alias

MOST_SHOWN = 20


def delegations_about(user: Any) -> DelegationQuerySet:
    """List those that are from the user, to them, or were made by them, newest first."""
    about = Q(user=user.pk) | Q(to=user.pk) | Q(created_by=user.pk)
    found = Delegation.objects.using(alias()).filter(about)
    return found.select_related("user", "to", "created_by").order_by("-pk")
