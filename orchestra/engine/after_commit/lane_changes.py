"""Instances that wait in a lane which their workflow has since left or renamed."""

from contextlib import suppress
from functools import partial
from uuid import UUID

from django.utils import timezone

from orchestra.definition.options import Lane
from orchestra.definition.registry import registry
from orchestra.engine.turn.host import DatabaseHost
from orchestra.engine.turn.locked import play
from orchestra.exceptions import Conflict
from orchestra.kernel.incidents import ROLLOUT
from orchestra.kernel.notes import InstanceNotes
from orchestra.kernel.state import LanePlace
from orchestra.kernel.triggers.instances import ChangeLane
from orchestra.models import Instance
from orchestra.store import lanes, locks
from orchestra.store.database import CHUNK, transact

FRONT = 20  # How much of a queue is looked at. The rest comes to the front in time.


def follow(using: str, id: str) -> bool:
    """Move a lane's members to where today's code would put them. Says whether any was moved."""
    members = Instance.objects.using(using).live().filter(lane=id)
    front = members.filter(status=Instance.Status.QUEUED).order_by("ticket")[:FRONT]
    moved = False
    for workflow, memo in dict(front.values_list("workflow", "memo")).items():
        if (definition := registry.get(workflow)) is None:
            continue
        place = _place_today(workflow, definition.lane, InstanceNotes(memo).lane_key)
        if place and place.id == id:
            continue
        # Newer code may have queued one that started after this process did.
        known_until = max(definition.defined_at, timezone.now() - ROLLOUT)
        rows = members.filter(workflow=workflow, created_at__lte=known_until).order_by("id")
        for member in list(rows.values_list("id", flat=True)[:CHUNK]):
            with suppress(Conflict, locks.Busy):
                transact(using, partial(_move, using, member, place))
                moved = True
    return moved


def _place_today(workflow: str, lane: Lane | None, key: str) -> LanePlace | None:
    """An instance keeps the key that it was given, since its variables may have changed."""
    if lane is None:
        return None
    return lanes.place(lane.name or workflow, key if lane.key else "", lane.limit)


def _move(using: str, id: UUID, place: LanePlace | None) -> None:
    root, _ = locks.lock_family(using, locks.Family(id), locks.Patience.NONE)
    trigger = ChangeLane(instance_id=id, lane=place)
    play(DatabaseHost(using, root, None, owned=True), trigger)
    lanes.put_first(using, id)
