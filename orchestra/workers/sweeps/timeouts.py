"""Fires timers that are due."""

from datetime import datetime

from django.db import DatabaseError
from django.db.models import QuerySet

from orchestra.core.kernel.triggers.waits import FireTimers
from orchestra.engine.acting import act_unattended
from orchestra.engine.after_commit import queue
from orchestra.engine.turn import offloading, together
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import Conflict
from orchestra.models import Instance, Token
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps.base import Item, Sweeper


class Timeouts(Sweeper):
    name = "timeouts"
    order = ("due_at", "id")
    columns = ("instance_id", "instance__root")

    def candidates(self, using: str, now: datetime) -> QuerySet[Token]:
        return Token.objects.using(using)._unpaused(Token.Status.PARKED).filter(due_at__lte=now)

    def act_together(self, using: str, items: list[Item]) -> list[Item]:
        """Fire the timers of one instance per family in one transaction. Return the items left."""
        # Reversed, so that each family ends up with the instance whose timer is due first.
        instances = {item["instance__root"]: item["instance_id"] for item in reversed(items)}
        families = {
            root: together.PendingTurn(FireTimers(instance_id=id)) for root, id in instances.items()
        }
        # One family gains nothing from a batch, unless this thread offloads. An ordinary turn
        # would then leave all that follows the timer to a slot, and a batch does so only for user
        # code.
        if len(families) < 2 and not offloading.is_on():
            return items
        try:
            results = together.commit_batch(using, families, may_offload=offloading.is_on())
        except (Conflict, DatabaseError):
            # Each takes a turn of its own, so that the one to blame holds up no other.
            return items
        queue.follow_each(queue.joined(list(results.values())))
        fired = {instances[root] for root in results}
        return [item for item in items if item["instance_id"] not in fired]

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Fire the due timers of the item's instance, in a turn of its own."""
        target = locate(Instance, item["instance_id"])
        act_unattended(target, FireTimers(instance_id=target.id), lock_wait)
        return True
