"""Admission: a short transaction of its own under the lane's lock, with no user code."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from uuid import UUID

from orchestra.definition.registry import registry
from orchestra.engine.after_commit import queue
from orchestra.engine.turn.host import DatabaseHost
from orchestra.engine.turn.locked import act_unattended, play
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Conflict
from orchestra.kernel.delta import Delta
from orchestra.kernel.notes import InstanceNotes
from orchestra.kernel.state import LanePlace
from orchestra.kernel.triggers.base import Overdue
from orchestra.kernel.triggers.handover import FirstTurn
from orchestra.kernel.triggers.instances import Admit, Enforce
from orchestra.kernel.vocabulary import EventKind, RunStatus
from orchestra.models import Instance
from orchestra.store import lanes, locks
from orchestra.store.database import transact
from orchestra.store.locks import Patience


@queue.follower
def admit_after(using: str, delta: Delta) -> None:
    started = (event.run for event in delta.events if event.kind is EventKind.STARTED)
    queued = [run for run in started if run.status is RunStatus.QUEUED]
    moved = [run.lane for run in queued] + [run.stored.lane for run in delta.ended if run.stored]
    for lane in dict.fromkeys(filter(None, moved)):
        admit_and_run(using, lane, [run.id for run in queued if run.lane == lane])


def admit_and_run(using: str, lane: str, started: Collection[UUID] = ()) -> None:
    """Admit one instance and those that the caller has `started`, and more within its budget."""
    own = set(started) if queue.is_callers_own() else set()
    with suppress(locks.Busy):  # Whoever holds it admits next, or else the sweep does.
        for id, admitted in _serve_queue(using, lane):
            paid_for = id in own or queue.pay_for_a_turn()
            own.discard(id)
            if paid_for and admitted:  # Otherwise a worker takes its first turn.
                queue.after_commit(using, partial(_first_turn, using, id))
            elif not admitted and (paid_for or own):
                _end_if_overdue(id)
            if not (paid_for or own):
                return
    for id in own:  # An earlier start in the same transaction may have admitted it.
        queue.after_commit(using, partial(_first_turn, using, id))


def admit(using: str, lane: str) -> list[UUID]:
    """Fill all the free slots, and leave the first turns to workers."""
    filled = []
    for id, admitted in _serve_queue(using, lane):
        if admitted:
            filled.append(id)
        else:
            _end_if_overdue(id)
    return filled


def _serve_queue(using: str, lane: str) -> Iterator[tuple[UUID, bool]]:
    """While there is a slot, yield the head of the queue: admitted, or else past its deadline."""
    while True:
        head: list[UUID] = []
        try:
            if not transact(using, partial(_admit_one, using, lane, head)):
                return
        except Overdue:
            yield head[-1], False
        except Conflict:
            continue  # It was cancelled just now.
        else:
            yield head[-1], True


def _end_if_overdue(id: UUID) -> None:
    with suppress(Conflict):
        act_unattended(locate(Instance, id), Enforce(instance_id=id))


def _admit_one(using: str, id: str, head: list[UUID]) -> bool:
    locks.begin(using)
    members = Instance.objects.using(using).filter(lane=id)
    if not (member := members.values("workflow", "memo").first()):
        return False
    notes = InstanceNotes(member["memo"])
    place = LanePlace(id, notes.lane_name, notes.lane_key, notes.lane_limit)
    # Today's limit counts. A workflow that has been removed keeps the one that it last had.
    today = registry[member["workflow"]].lane if member["workflow"] in registry else None
    with locks.waiting(using, Patience.BOUNDED):
        lane = lanes.lock(using, place)
        if not (next_id := lanes.next_in_line(using, lane, today.limit if today else lane.limit)):
            return False
        head.append(next_id)
        root, _ = locks.lock_family(using, locks.Family(next_id), Patience.FULL)
    play(DatabaseHost(using, root, None, owned=True), Admit(instance_id=next_id))
    return True


def _first_turn(using: str, id: UUID) -> None:
    status, memo = Instance.objects.using(using).values_list("status", "memo").get(pk=id)
    if status == RunStatus.RUNNING and not InstanceNotes(memo).deferred:
        with suppress(Conflict):
            act_unattended(locate(Instance, id), FirstTurn(instance_id=id))
