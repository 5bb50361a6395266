"""Admits queued instances to lanes that have room, as after a crash or a change to a lane.

It also opens an incident where lanes wait for each other. Each item's `id` is that of a lane.
"""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from orchestra.core.kernel.triggers.instances import BreakLaneCircle
from orchestra.engine.acting import act_unattended
from orchestra.engine.after_commit import admission, lane_changes, queue
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Conflict
from orchestra.models import Instance
from orchestra.store import lane_circles
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps.base import Item, Sweeper, merged_page


class Lanes(Sweeper):
    name = "lanes"

    def candidates(self, using: str, now: datetime) -> QuerySet[Instance]:
        return Instance.objects.using(using).filter(
            lane__isnull=False, status=Instance.Status.QUEUED
        )

    def page(self, using: str, now: datetime, cursor: list[Any] | None, size: int) -> list[Item]:
        return [
            {"id": id} for id in merged_page([(self.candidates(using, now), "lane")], cursor, size)
        ]

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Move instances out of an outdated lane and admit queued ones, or else end a deadlock."""
        # The first turns are left to workers, so that a slow one holds up no other lane.
        moved = queue.follow_each(lane_changes.move_members(using, item["id"]))
        admitted = queue.follow_each(result for _, result in admission.admit(using, item["id"]))
        return bool(moved or admitted) or _break_a_circle(using, item["id"], lock_wait)


def _break_a_circle(using: str, lane_id: str, lock_wait: LockWait) -> bool:
    """If this lane waits on a deadlock of lanes, open an incident for the newest child in it."""
    if not (circle := lane_circles.find(using, lane_id)):
        return False
    newest = max(child.id for child in circle)

    def look_again() -> BreakLaneCircle:
        if newest not in [child.id for child in lane_circles.find(using, lane_id)]:
            # The sweep's runner takes a `Conflict` for a lost race, and logs nothing.
            raise Conflict("The lanes no longer wait for each other.")
        names = sorted({child.notes.lane_name for child in circle})
        return BreakLaneCircle(instance_id=newest, lane_names=names)

    act_unattended(locate(Instance, newest), look_again, lock_wait)
    return True
