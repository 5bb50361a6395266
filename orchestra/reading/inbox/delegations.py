"""The delegations that concern one user."""

from typing import Any

from django.db.models import Q

from orchestra.models.delegation import Delegation, DelegationQuerySet
from orchestra.store.database import alias

MAX_SHOWN = 20


def delegations_about(user: Any) -> DelegationQuerySet:
    """Return the delegations from, to or created by the user, newest first."""
    involves_user = Q(user=user.pk) | Q(to=user.pk) | Q(created_by=user.pk)
    delegations = Delegation.objects.using(alias()).filter(involves_user)
    return delegations.select_related("user", "to", "created_by").order_by("-pk")
