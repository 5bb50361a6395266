"""Resource rows. A row exists before its resource is acquired, and until it has been released.

A resource passes to the successor of an instance that continues as new. Its `lineage` is the id of
the first instance that held resources in that chain.
"""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from orchestra import conf
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.vocabulary import Role
from orchestra.models import Instance, Resource, Token
from orchestra.models.fields import new_id
from orchestra.store.database import transact
from orchestra.store.transitions import StatusTransitions

Status = Resource.Status
FIRST_PAUSE = timedelta(seconds=10)
LONGEST_PAUSE = timedelta(hours=1)


def record(using: str, instance: InstanceState, kind: str, key: str) -> Resource:
    """Find or insert the row of an instance's resource. The caller holds the family's lock."""
    rows = Resource.objects.using(using).filter(instance=instance.id, key=key)
    if not rows.exists():
        lineage = instance.resource_lineage or instance.id
        _insert(using, instance.id, lineage, kind, key, {"status": Status.ACQUIRING})
    return rows.earliest("id")


def report(using: str, row: Resource, handle: Any, secrets: list[str]) -> None:
    """Store the handle that a resource's `acquire` returned. The caller holds the family's lock.

    If the row's release has been requested or done meanwhile, the handle is due for release.
    """
    move = StatusTransitions(using).move
    rows = Resource.objects.using(using)
    # `released` is guarded on the generation, so a release of an older handle cannot close the row.
    generation = rows.get(pk=row.pk).generation + 1
    changes = {"handle": handle, "secrets": secrets, "generation": generation}
    if move(Resource, [row.pk], [Status.ACQUIRING], {**changes, "status": Status.HELD}):
        return
    if move(Resource, [row.pk], [Status.RELEASING], {**changes, "due_at": timezone.now()}):
        return
    stored = rows.get(pk=row.pk)
    # Another attempt of the step has stored this very handle.
    if stored.status == Status.HELD and stored.handle == handle:
        return
    # The row has been released already, or a second attempt got a different handle. Either way this
    # handle needs a row of its own, so that it is released too.
    state = {"handle": handle, "secrets": secrets, "status": Status.HELD}
    if stored.status != Status.HELD:
        state |= {"status": Status.RELEASING, "due_at": timezone.now()}
    _insert(using, stored.instance_id, row.lineage, row.kind, row.key, state)


def releasable(using: str) -> QuerySet[Resource]:
    """List the resources to release, except any that a still running step may be using."""
    family = Q(instance__root=OuterRef("instance__root"))
    # Ids rise with time, so the range from `lineage` on covers every earlier holder.
    predecessors = Q(
        instance__root__status=Instance.Status.CONTINUED,
        instance__root__workflow=OuterRef("instance__workflow"),
        instance__root__gte=OuterRef("lineage"),
        instance__root__lt=OuterRef("instance"),
    )
    abandoned = Token.objects.filter(status=Token.Status.RUNNING, role=Role.ABANDONED)
    in_use = (Token.objects.all()._withdrawn_but_running() | abandoned).filter(
        family | predecessors
    )
    return Resource.objects.using(using).filter(~Exists(in_use), status=Status.RELEASING)


def lease(using: str, row: Resource) -> bool:
    """Push a row's due time back by one lease, to keep other sweeps away while it is released.

    Return False if another sweep did so first. If this process dies, the row comes due again.
    """
    return _update_releasing(
        using, row, {"due_at": timezone.now() + conf.duration("LEASE")}, due_at=row.due_at
    )


def released(using: str, row: Resource) -> bool:
    """Mark a row as released. Return False if a newer handle has arrived in the meantime."""
    changes = {"status": Status.RELEASED, "due_at": None, "attempts": row.attempts + 1, "error": ""}
    return _update_releasing(using, row, changes, generation=row.generation)


def postpone(using: str, row: Resource, error: str) -> None:
    """Record a failed release, and set the time of the next attempt, which backs off."""
    due_at = timezone.now() + min(FIRST_PAUSE * 2 ** min(row.attempts, 20), LONGEST_PAUSE)
    changes = {"due_at": due_at, "attempts": row.attempts + 1, "error": error}
    _update_releasing(using, row, changes)


def newest_handle(using: str, instance: InstanceState, kind: str) -> Any:
    """Return the newest handle of this kind that the instance holds or inherited, or None."""
    lineage = instance.resource_lineage or instance.id
    rows = Resource.objects.using(using).filter(lineage=lineage, kind=kind, status=Status.HELD)
    return rows.order_by("id").values_list("handle", flat=True).last()


def _update_releasing(using: str, row: Resource, changes: dict[str, Any], **guard: Any) -> bool:
    """Change a row if it is still `RELEASING` and meets `guard`, and say whether it changed."""
    move = StatusTransitions(using).move
    return bool(
        transact(using, lambda: move(Resource, [row.pk], [Status.RELEASING], changes, **guard))
    )


def _insert(
    using: str, instance_id: UUID, lineage: UUID, kind: str, key: str, state: dict[str, Any]
) -> None:
    row = {"id": new_id(), "created_at": timezone.now(), "instance_id": instance_id}
    row |= {"lineage": lineage, "kind": kind, "key": key}
    StatusTransitions(using).insert(Resource, [row | state])
