"""Admission: a short transaction of its own under the lane's lock, with no user code."""

from contextlib import suppress
from functools import partial
from uuid import UUID

from orchestra.engine import aftermath
from orchestra.engine.host import DatabaseHost
from orchestra.engine.targets import locate
from orchestra.engine.turn import act_unattended, play
from orchestra.exceptions import Conflict
from orchestra.graph.workflow import registry
from orchestra.kernel.delta import Delta
from orchestra.kernel.triggers.base import Overdue
from orchestra.kernel.triggers.handover import FirstTurn
from orchestra.kernel.triggers.instances import Admit, Enforce
from orchestra.kernel.vocabulary import EventKind, RunStatus
from orchestra.models import Instance
from orchestra.store import lanes, locks
from orchestra.store.database import transact
from orchestra.store.locks import Patience


@aftermath.follower
def admit_after(using: str, delta: Delta) -> None:
    started = (e.run for e in delta.events if e.kind is EventKind.STARTED)
    moved = [run.lane for run in started if run.status is RunStatus.QUEUED]
    moved += [run.stored.lane for run in delta.ended if run.stored]
    for lane in dict.fromkeys(filter(None, moved)):
        admit_and_run(using, lane)


def admit_and_run(using: str, lane: str) -> None:
    with suppress(locks.Busy):  # Whoever holds it admits next, or else the sweep does.
        for id in admit(using, lane):
            aftermath.after_commit(using, partial(_first_turn, using, id))


def admit(using: str, lane: str) -> list[UUID]:
    admitted: list[UUID] = []
    while True:
        head: list[UUID] = []
        try:
            if not transact(using, partial(_admit_one, using, lane, head)):
                return admitted
            admitted.append(head[-1])
        except Overdue:
            with suppress(Conflict):
                act_unattended(locate(Instance, head[-1]), Enforce(instance_id=head[-1]))
        except Conflict:
            continue  # It was cancelled just now.


def _admit_one(using: str, id: str, head: list[UUID]) -> bool:
    locks.begin(using)
    members = Instance.objects.using(using).filter(lane=id)
    if not (member := members.values("workflow", "memo").first()):
        return False
    about = member["memo"]["lane"]
    # Today's limit counts. A workflow that has been removed keeps the one that it last had.
    today = registry[member["workflow"]].lane if member["workflow"] in registry else None
    with locks.waiting(using, Patience.BOUNDED):
        lane = lanes.lock(using, id, about)
        if not (next_id := lanes.next_in_line(using, lane, today.limit if today else lane.limit)):
            return False
        head.append(next_id)
        root, _ = locks.lock_family(using, locks.Family(next_id), Patience.FULL)
    play(DatabaseHost(using, root, None, owned=True), Admit(instance_id=next_id))
    return True


def _first_turn(using: str, id: UUID) -> None:
    if not Instance.objects.using(using).values_list("memo", flat=True).get(pk=id).get("defer"):
        with suppress(Conflict):
            act_unattended(locate(Instance, id), FirstTurn(instance_id=id))
