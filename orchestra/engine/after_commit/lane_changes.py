"""Instances that are in a lane which their workflow has since left or renamed."""

from collections.abc import Iterator
from contextlib import suppress
from uuid import UUID

from django.utils import timezone

from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.incidents import ROLLOUT
from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.kernel.state import InstanceState, LanePlace
from orchestra.core.kernel.triggers.instances import ChangeLane
from orchestra.definition.catalogue import catalogue
from orchestra.definition.options import Lane
from orchestra.engine.turn import locked, new_instances
from orchestra.engine.turn.host import LockedHost
from orchestra.engine.turn.result import TurnResult
from orchestra.exceptions import Conflict, NotFound
from orchestra.models import Instance
from orchestra.store import lanes, loading, locks
from orchestra.store.database import CHUNK, owns_transaction, transact

SAMPLE_SIZE = 20  # How many instances at the front of a lane are examined to find its workflows.


def bring_from_old_lanes(using: str, instance: InstanceState) -> Iterator[TurnResult]:
    """If the instance is the first in a renamed lane, move its workflow's instances there."""
    for old in lanes.superseded_by(using, instance):
        yield from move_members(using, old)


def move_members(using: str, lane_id: str) -> Iterator[TurnResult]:
    """Move a lane's instances to the lanes in which the current code would put them."""
    members = Instance.objects.using(using).live().filter(lane=lane_id)
    front = members.filter(status=Instance.Status.QUEUED).order_by("ticket")[:SAMPLE_SIZE]
    notes = dict(
        front.values_list("workflow", "memo")
        or members.values_list("workflow", "memo")[:SAMPLE_SIZE]
    )
    for workflow, memo in notes.items():
        if (definition := catalogue.in_code(workflow)) is None:
            continue
        key = InstanceNotes(memo).lane_key
        lane = definition.lane
        place = _place_today(workflow, lane, key)
        # If the lane has been given a key since, each instance's key has yet to be computed.
        has_gained_a_key = bool(lane and lane.key and not key)
        if place and place.id == lane_id and not has_gained_a_key:
            continue
        # An instance created after this process loaded its code may have been queued by newer code.
        known_until = max(definition.defined_at, timezone.now() - ROLLOUT)
        rows = members.filter(workflow=workflow, created_at__lte=known_until).order_by("id")
        for id, root_id in list(rows.values_list("id", "root")[:CHUNK]):
            own = _place_by_its_key(using, id, lane) if lane and has_gained_a_key else None
            if (to := own or place) is None or to.id != lane_id:
                # An instance that has ended needs no move, and a locked one is left for the `lanes`
                # sweep.
                with suppress(Conflict, locks.Busy):
                    yield _move(using, id, root_id, to)


def _place_today(workflow: str, lane: Lane | None, key: str) -> LanePlace | None:
    """Return the lane that the current code gives an instance with this stored key.

    The key is not computed again, since the instance's variables may have changed.
    """
    if lane is None:
        return None
    return lanes.place(lane.name or workflow, key if lane.key else "", lane.limit)


def _place_by_its_key(using: str, id: UUID, lane: Lane) -> LanePlace | None:
    """Compute an instance's lane from its variables, or return None if the key's code fails."""
    with suppress(Fault, NotFound):
        return new_instances.place_or_fault(using, loading.load_instance(using, id), lane)
    return None


def _move(using: str, id: UUID, root_id: UUID, place: LanePlace | None) -> TurnResult:
    """Move one instance to the lane `place`, or with None out of any lane, in a turn of its own.

    If the instance is queued, it goes ahead of those that were started in the new lane.
    """
    owned = owns_transaction(using)

    def turn() -> TurnResult:
        root = locks.lock_family(using, locks.Family(root_id), locks.LockWait.NONE).root
        host = LockedHost(using, root, None, owned=owned)
        result = locked.decide_and_write(host, ChangeLane(instance_id=id, lane=place))
        lanes.put_first(using, id)
        return result

    return transact(using, turn)
