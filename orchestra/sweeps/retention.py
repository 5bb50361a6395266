"""Deletes finished families that are older than the `RETENTION` setting allows."""

from datetime import datetime

from django.db.models import QuerySet

from orchestra import conf
from orchestra.models import Instance
from orchestra.store import retention
from orchestra.store.locks import Patience
from orchestra.sweeps.base import Item, Sweeper


class Retention(Sweeper):
    name = "retention"
    order = ("ended_at", "id")

    def candidates(self, using: str, now: datetime) -> QuerySet[Instance]:
        return retention.expired(using, retention.read_policy(conf.get("RETENTION")), now)

    def act(self, using: str, item: Item, patience: Patience) -> bool:
        retention.purge(using, [item["id"]])
        return True
