"""Finding the instances whose `on_change` watchers a turn, or a saved object, may concern."""

from uuid import UUID

from django.db.models import Q, QuerySet

from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.vocabulary import TokenStatus, Wait
from orchestra.models import Token


def watchers(using: str) -> QuerySet[Token]:
    """List the watchers of facts, but not those of a suspended instance."""
    parked = Token.objects.using(using).filter(status=TokenStatus.PARKED, paused=False)
    return parked.filter(waits_for=Wait.CHANGE)


def around(using: str, ancestry: list[InstanceState]) -> list[UUID]:
    """Return the ids of a family's instances that watch the subject of any of these, oldest first.

    Only those subjects are looked at, so that a turn of one child among thousands reads few.
    """
    subjects = Q(pk__in=[])
    for one in ancestry:
        subjects |= Q(
            instance__subject_type=one.subject_type_id, instance__subject_id=one.subject_id
        )
    found = watchers(using).filter(subjects, instance__root=ancestry[0].root_id)
    return sorted(set(found.values_list("instance_id", flat=True)))
