"""Releases the resources of instances that have ended, each on its own, for as long as it takes."""

from datetime import datetime

from django.db.models import QuerySet

from orchestra.engine.resources import release
from orchestra.models import Resource
from orchestra.store import resources
from orchestra.store.locks import Patience
from orchestra.sweeps.base import Item, Sweeper


class Resources(Sweeper):
    name = "resources"
    order = ("due_at", "id")
    columns = ("instance_id",)

    def candidates(self, using: str, now: datetime) -> QuerySet[Resource]:
        return resources.releasable(using).filter(due_at__lte=now)

    def act(self, using: str, item: Item, patience: Patience) -> bool:
        row = resources.releasable(using).filter(pk=item["id"], due_at=item["due_at"]).first()
        if row:
            release(using, row)
        return row is not None
