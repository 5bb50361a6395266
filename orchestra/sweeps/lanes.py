"""Admits queued instances that a crash, or a change to their lane, left a slot for."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from orchestra.engine.after_commit import admission, lane_changes, queue
from orchestra.models import Instance
from orchestra.store.locks import LockWait
from orchestra.sweeps.base import Item, Sweeper, merged_page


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
        # The first turns are left to workers, so that a slow one holds up no other lane.
        moved = queue.follow_each(lane_changes.move_members(using, item["id"]))
        admitted = queue.follow_each(result for _, result in admission.admit(using, item["id"]))
        return bool(moved or admitted)
