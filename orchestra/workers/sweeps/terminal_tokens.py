"""Finds what is still live on a finished instance, and finishes its closing."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from orchestra.core.kernel.triggers.recovery import Reconcile
from orchestra.engine.acting import act_unattended
from orchestra.engine.turn.targets import locate
from orchestra.models import Instance
from orchestra.store import instances, invariants, strays
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps.base import Item, Sweeper, merged_page


class TerminalTokens(Sweeper):
    name = "terminal_tokens"

    def candidates(self, using: str, now: datetime) -> QuerySet[Instance]:
        return invariants.key_holders(using)

    def page(self, using: str, now: datetime, cursor: list[Any] | None, size: int) -> list[Item]:
        """Return a page of damaged finished instances, and running ones to advance the cursor."""
        walks = [(rows, "instance_id") for rows in invariants.leftovers(using).values()]
        walks.append((self.candidates(using, now), "id"))
        # Page by running instance, so that each query reads the live rows of one batch only.
        running = Instance.objects.using(using).filter(status=Instance.Status.RUNNING)
        batch = merged_page([(running, "id")], cursor, size)
        if len(batch) < size:
            return [{"id": id, "damaged": True} for id in merged_page(walks, cursor, size)]
        walks = [(rows.filter(**{f"{column}__lte": batch[-1]}), column) for rows, column in walks]
        damaged = set(merged_page(walks, cursor, size))
        return [{"id": id, "damaged": id in damaged} for id in sorted({*batch, *damaged})[:size]]

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Close what a finished instance has left open, and free its unique key."""
        if not item["damaged"]:
            return False
        target = locate(Instance, item["id"])

        def tidy() -> Reconcile:
            strays.close(using, target.id)
            instances.free_unique_key(using, target.id)
            return Reconcile(instance_id=target.id)

        act_unattended(target, tidy, lock_wait)
        return True
