"""A lane's queue and places. `next_to_admit` needs the lane's lock.

A lane admits a limited number of instances at once. A ticket is an instance's number in the queue.
"""

from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import Exists, OuterRef, Q

from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.kernel.state import InstanceState, LanePlace
from orchestra.core.kernel.vocabulary import InstanceStatus
from orchestra.models import Instance, Resource, Token
from orchestra.models.fields import digest
from orchestra.models.lane import Lane
from orchestra.store import locks
from orchestra.store.legal_moves import FINAL_INSTANCE
from orchestra.store.transitions import StatusTransitions

HAS_CHILDREN = Q(memo__has_key="children")


class Holder(NamedTuple):
    id: UUID
    root_id: UUID
    notes: InstanceNotes


class Admission(NamedTuple):
    instance_id: UUID
    root_id: UUID
    borrows_a_seat: bool = False


class Occupancy:
    """Who holds a lane's places. A child that borrows an ancestor's seat takes no other place."""

    def __init__(self, using: str, lane_id: str) -> None:
        past_the_queue = [s for s in InstanceStatus if s is not InstanceStatus.QUEUED]
        holders = Instance.objects.using(using).filter(lane=lane_id, status__in=past_the_queue)
        related = holders.filter(HAS_CHILDREN | Q(parent__isnull=False)).order_by("id")
        self.lane_id = lane_id
        self.holder_count = holders.count()
        # The holders that have a parent or a child, and so may borrow or lend.
        self.relatives = [
            Holder(id, root_id, InstanceNotes(memo))
            for id, root_id, memo in related.values_list("id", "root", "memo")
        ]
        seats = {holder.notes.seat_in_lane(holder.id): holder for holder in self.relatives}
        lent = {
            holder.notes.lane_lender for holder in self.relatives if holder.notes.borrows_a_seat
        }
        self.places_taken = self.holder_count - len(lent & seats.keys())
        self.seats_to_lend = {
            seat: holder
            for seat, holder in seats.items()
            if holder.notes.has_children and seat not in lent
        }


def place(name: str, key: str, limit: int) -> LanePlace:
    """Identify the lane with this name and key. Nothing is read or stored."""
    return LanePlace(digest(name, key), name, key, limit)


def lock(using: str, lane_place: LanePlace) -> Lane:
    """Lock a lane's row and return it, inserting the row if this is the lane's first use."""
    rows = locks.locking(Lane.objects.using(using).filter(pk=lane_place.id))
    if not rows.exists():
        # An error means that another admission has inserted the row, and committed.
        with suppress(IntegrityError), transaction.atomic(using=using):
            StatusTransitions(using).insert(Lane, [lane_place._asdict()])
    lane: Lane = rows.get()
    return lane


def next_to_admit(using: str, lane: Lane, limit: int) -> Admission | None:
    """Return the queued instance to admit next, or None if none can be admitted.

    First give tickets to new arrivals, and free the places of finished instances. A child that can
    borrow an ancestor's place goes first, and then the lowest ticket. The caller holds the lane's
    lock.
    """
    transitions = StatusTransitions(using)
    members = Instance.objects.using(using).filter(lane=lane.pk)
    queue = members.filter(status=InstanceStatus.QUEUED)
    tickets = lane.tickets
    for id in list(queue.filter(ticket=None).order_by("id").values_list("id", flat=True)):
        tickets += 1
        transitions.move(Instance, [id], [InstanceStatus.QUEUED], {"ticket": tickets})
    if (tickets, limit) != (lane.tickets, lane.limit):
        transitions.note(Lane, lane.pk, {"tickets": tickets, "limit": limit})

    # A finished instance keeps its place until the release of each resource has been tried once,
    # and its withdrawn jobs have stopped. Clearing `lane` frees the place.
    untried = Resource.objects.unreleased().filter(instance=OuterRef("pk"), attempts=0)
    running = Token.objects.all()._withdrawn_but_running().filter(instance=OuterRef("pk"))
    ended = members.filter(~Exists(untried), ~Exists(running), status__in=FINAL_INSTANCE)
    done = ended.values_list("id", flat=True)
    transitions.move(Instance, list(done), FINAL_INSTANCE, {"lane": None})
    occupancy = Occupancy(using, lane.pk)
    ticketed = queue.filter(ticket__isnull=False).order_by("ticket")
    if seats := occupancy.seats_to_lend:
        families = {holder.root_id for holder in seats.values()}
        borrowers = ticketed.filter(root__in=families, memo__lane__lender__in=list(seats))
        if borrower := borrowers.values_list("id", "root").first():
            return Admission(*borrower, borrows_a_seat=True)
    if occupancy.places_taken >= limit:
        return None
    heads = ticketed.values_list("id", "root", "ticket")
    if (head := heads.first()) and head[2] == 0:  # `put_first` gives each instance ticket 0.
        head = heads.filter(ticket=0).order_by("id").first()
    return Admission(head[0], head[1]) if head else None


def put_first(using: str, id: UUID) -> None:
    """Put a queued instance that has come from another lane at the front of its new queue."""
    StatusTransitions(using).move(Instance, [id], [InstanceStatus.QUEUED], {"ticket": 0})


def superseded_by(using: str, instance: InstanceState) -> list[str]:
    """If an instance's lane has no row yet, list the older lanes that its workflow still uses."""
    rows = Lane.objects.using(using)
    if rows.filter(pk=instance.lane).exists():
        return []
    if instance.lane_key:  # Other keys of the same name are lanes of their own.
        rows = rows.filter(~Q(name=instance.lane_name) | Q(key=""))
    members = Instance.objects.live().filter(lane=OuterRef("pk"), workflow=instance.workflow)
    return list(rows.filter(Exists(members)).values_list("pk", flat=True))
