"""Fires timers that are due."""

from datetime import datetime

from django.db.models import QuerySet

from orchestra.engine.acting import act_unattended
from orchestra.engine.turn.targets import locate
from orchestra.kernel.triggers.waits import FireTimers
from orchestra.models import Instance, Token
from orchestra.store.locks import LockWait
from orchestra.sweeps.base import Item, Sweeper


class Timeouts(Sweeper):
    name = "timeouts"
    order = ("due_at", "id")
    columns = ("instance_id",)

    def candidates(self, using: str, now: datetime) -> QuerySet[Token]:
        return Token.objects.using(using)._unpaused(Token.Status.PARKED).filter(due_at__lte=now)

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        target = locate(Instance, item["instance_id"])
        act_unattended(target, FireTimers(instance_id=target.id), lock_wait)
        return True
