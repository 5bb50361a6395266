"""Letting instances out of a lane's queue, each in a short transaction with no user code."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from uuid import UUID

from orchestra import log
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.kernel.state import LanePlace
from orchestra.core.kernel.triggers.base import Overdue
from orchestra.core.kernel.triggers.instances import Admit, EnforceDeadlines
from orchestra.core.kernel.triggers.leftovers import FirstTurn
from orchestra.core.kernel.vocabulary import EventKind, InstanceStatus
from orchestra.definition.catalogue import catalogue
from orchestra.engine.after_commit import budget, lane_changes
from orchestra.engine.turn import locked
from orchestra.engine.turn.host import LockedHost
from orchestra.engine.turn.result import TurnResult
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Conflict
from orchestra.models import Instance
from orchestra.store import lanes, locks
from orchestra.store.database import chunks, owns_transaction, transact
from orchestra.store.locks import LockWait


class PastDeadline(Exception):
    """The instance at the head of a queue must time out, and that takes a turn of its own."""

    def __init__(self, instance_id: UUID) -> None:
        self.instance_id = instance_id


def admit_after(using: str, delta: Delta) -> Iterator[TurnResult]:
    """Admit instances to each lane in which a turn has queued an instance or ended one."""
    started = (event.instance for event in delta.events if event.kind is EventKind.STARTED)
    queued = [instance for instance in started if instance.status is InstanceStatus.QUEUED]
    for instance in {(instance.lane, instance.workflow): instance for instance in queued}.values():
        yield from lane_changes.bring_from_old_lanes(using, instance)
    newcomers: dict[str | None, list[UUID]] = {}
    for instance in queued:
        newcomers.setdefault(instance.lane, []).append(instance.id)
    # `stored` is the instance as it was loaded, before this turn ended it.
    vacated = [instance.stored.lane for instance in delta.ended if instance.stored]
    for lane in dict.fromkeys(filter(None, [*newcomers, *vacated])):
        yield from admit_and_run(using, lane, newcomers.get(lane, ()))


def admit_and_run(using: str, lane: str, started: Collection[UUID] = ()) -> Iterator[TurnResult]:
    """Admit instances while the lane has room, and take their first turns.

    The instances that the caller has just `started` always get their first turn here. Any other
    instance uses up the caller's budget, or is left for a worker.
    """
    own = set(started) if budget.is_callers_own() else set()
    to_run = []
    with suppress(locks.Busy):  # Whoever holds the lock admits next, or else the sweep does.
        for id, result in admit(using, lane):
            yield result
            if id in own or budget.use_a_turn():
                to_run.append(id)
                own.discard(id)
            elif not own:
                break  # A worker takes its first turn.
    # The caller's remaining instances may have been admitted by an earlier start in the same
    # transaction.
    admitted = Instance.objects.using(using).filter(status=InstanceStatus.RUNNING).order_by("id")
    for chunk in chunks(own):
        to_run += admitted.filter(pk__in=chunk).values_list("id", flat=True)
    for id in to_run:
        yield from _first_turn(using, id)


def admit(using: str, lane: str) -> Iterator[tuple[UUID, TurnResult]]:
    """While the lane has room, admit or time out the head of its queue. Yield its id and turn."""
    owned = owns_transaction(using)
    while True:
        try:
            admitted = transact(using, partial(_admit_next, using, lane, owned=owned))
        except PastDeadline as late:
            id = late.instance_id
            with suppress(Conflict):
                for result in locked.take_unattended(
                    locate(Instance, id), EnforceDeadlines(instance_id=id)
                ):
                    yield id, result
        except Conflict:
            continue  # The instance at the head was cancelled just now.
        else:
            if admitted is None:
                return
            yield admitted


def _admit_next(using: str, lane_id: str, *, owned: bool) -> tuple[UUID, TurnResult] | None:
    """Lock the lane and admit one instance. Return its id and turn, or None if none can enter."""
    locks.begin(using)
    # The lane's row may not exist yet, so the name, key and limit come from a member's notes.
    member = Instance.objects.using(using).filter(lane=lane_id).values("workflow", "memo").first()
    if member is None:
        return None
    notes = InstanceNotes(member["memo"])
    # The current code's limit applies. A removed workflow keeps the lane's stored limit.
    definition = catalogue.in_code(member["workflow"])
    today = definition.lane if definition else None
    with locks.waiting(using, LockWait.BOUNDED):
        lane = lanes.lock(
            using, LanePlace(lane_id, notes.lane_name, notes.lane_key, notes.lane_limit)
        )
        admission = lanes.next_to_admit(using, lane, today.limit if today else lane.limit)
        if admission is None:
            return None
        id, root_id, borrows_a_seat = admission
        root = locks.lock_family(using, locks.Family(root_id), LockWait.FULL).root
    try:
        trigger = Admit(instance_id=id, borrows_a_seat=borrows_a_seat)
        return id, locked.decide_and_write(LockedHost(using, root, None, owned=owned), trigger)
    except Overdue:
        # `admit` catches this once the transaction has rolled back, and times the instance out.
        raise PastDeadline(id) from None


def _first_turn(using: str, id: UUID) -> Iterator[TurnResult]:
    """Run an admitted instance until it waits, unless it was started with `defer`."""
    status, memo = Instance.objects.using(using).values_list("status", "memo").get(pk=id)
    if status != InstanceStatus.RUNNING or InstanceNotes(memo).deferred:
        return
    try:
        yield from locked.take_unattended(locate(Instance, id), FirstTurn(instance_id=id))
    except Exception as error:  # Go on to the other instances. A worker will take this turn.
        if not locked.lost_a_race(error):
            log.failure("aftermath_failed", "a first turn", id)
