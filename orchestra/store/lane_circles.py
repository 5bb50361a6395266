"""Finding lanes that wait for each other.

A holder is an instance that has been admitted to a lane, and so takes one of its places. A holder
cannot end while one of its descendants is queued. If every holder of the descendant's lane waits in
that way too, and so on in a circle, no place ever comes free.
"""

from collections import defaultdict
from typing import NamedTuple
from uuid import UUID

from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.kernel.vocabulary import InstanceStatus
from orchestra.models import Instance
from orchestra.models.lane import Lane
from orchestra.store.lanes import HAS_CHILDREN, Occupancy


class QueuedChild(NamedTuple):
    id: UUID
    lane_id: str
    notes: InstanceNotes


def find(using: str, lane_id: str) -> list[QueuedChild]:
    """Return the queued children that form a deadlock on which this lane waits, or `[]`.

    A lane is stuck if each of its holders waits for a child that is queued in a stuck lane.
    """
    waits = _waits_from(using, lane_id)
    stuck = set(waits)
    while moving := {id for id in stuck if not all(_any_in(group, stuck) for group in waits[id])}:
        stuck -= moving
    path: dict[str, QueuedChild] = {}
    while lane_id in stuck and lane_id not in path:
        path[lane_id] = next(child for child in waits[lane_id][0] if child.lane_id in stuck)
        lane_id = path[lane_id].lane_id
    return list(path.values())[list(path).index(lane_id) :] if path else []


def _any_in(children: list[QueuedChild], lane_ids: set[str]) -> bool:
    return any(child.lane_id in lane_ids for child in children)


def _waits_from(using: str, lane_id: str) -> dict[str, list[list[QueuedChild]]]:
    """Map this lane, and those it depends on, to the queued children that each holder awaits.

    A lane is left out if it has a free place, or a holder with no children, since it can move.
    """
    occupancies = {lane_id: Occupancy(using, lane_id)}
    waits = {}
    to_visit = [lane_id]
    for id in to_visit:
        occupancy = occupancies[id]
        callers = [holder for holder in occupancy.relatives if holder.notes.has_children]
        if not callers or len(callers) < occupancy.holder_count or not _is_full(using, occupancy):
            continue
        descendants = _queued_descendants(using, {caller.root_id for caller in callers})
        for child in (child for caller in callers for child in descendants[caller.id]):
            if child.lane_id not in occupancies:
                occupancies[child.lane_id] = Occupancy(using, child.lane_id)
                to_visit.append(child.lane_id)
        waits[id] = [
            [
                child
                for child in descendants[caller.id]
                # A child that can borrow its ancestor's place will be admitted, and so is no cause
                # of a deadlock.
                if child.notes.lane_lender not in occupancies[child.lane_id].seats_to_lend
            ]
            for caller in callers
        ]
    return waits


def _is_full(using: str, occupancy: Occupancy) -> bool:
    lane = Lane.objects.using(using).filter(pk=occupancy.lane_id)
    return lane.filter(limit__lte=occupancy.places_taken).exists()


def _queued_descendants(using: str, roots: set[UUID]) -> dict[UUID, list[QueuedChild]]:
    """Map the instances of these families to their queued descendants.

    Of the children that share a parent and a lane, only the newest is listed.
    """
    family = Instance.objects.using(using).live().filter(root__in=roots)
    parents = dict(family.filter(HAS_CHILDREN).values_list("id", "parent"))
    queued = family.filter(status=InstanceStatus.QUEUED, parent__isnull=False)
    descendants = defaultdict(list)
    for parent, lane_id in queued.order_by().values_list("parent", "lane").distinct():
        alike = queued.filter(parent=parent, lane=lane_id)
        for id, memo in alike.order_by("-id").values_list("id", "memo")[:1]:
            ancestor = parent
            while ancestor:
                descendants[ancestor].append(QueuedChild(id, str(lane_id), InstanceNotes(memo)))
                ancestor = parents.get(ancestor)
    return descendants
