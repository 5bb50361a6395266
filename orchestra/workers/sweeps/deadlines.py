"""Enforces instances' deadlines.

An instance that is past the deadline for its work begins its cleanup. One that is past the deadline
for its cleanup too is ended. The column `check_at` says when to look at an instance next.
"""

from datetime import datetime

from django.db.models import QuerySet

from orchestra.core.kernel.triggers.instances import EnforceDeadlines
from orchestra.engine.acting import act_unattended
from orchestra.engine.turn.targets import locate
from orchestra.models import Instance
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps.base import Item, Sweeper


class Deadlines(Sweeper):
    name = "deadlines"
    order = ("check_at", "id")

    def candidates(self, using: str, now: datetime) -> QuerySet[Instance]:
        return Instance.objects.using(using).filter(check_at__lte=now)

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        target = locate(Instance, item["id"])
        act_unattended(target, EnforceDeadlines(instance_id=target.id), lock_wait)
        return True
