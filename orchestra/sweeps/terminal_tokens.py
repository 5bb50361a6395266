"""Finds what is still live on a finished instance, and finishes its closing."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from orchestra.engine.targets import locate
from orchestra.engine.turn import act_unattended
from orchestra.kernel.triggers.recovery import Reconcile
from orchestra.models import Instance
from orchestra.store import invariants, strays
from orchestra.store.lanes import FINAL
from orchestra.store.locks import Patience
from orchestra.store.transitions import StatusTransitions
from orchestra.sweeps.base import Item, Sweeper, merged_page


class TerminalTokens(Sweeper):
    name = "terminal_tokens"

    def candidates(self, using: str, now: datetime) -> QuerySet[Instance]:
        return invariants.key_holders(using)

    def page(self, using: str, now: datetime, cursor: list[Any] | None, size: int) -> list[Item]:
        walks = [(rows, "instance_id") for rows in invariants.leftovers(using).values()]
        walks.append((self.candidates(using, now), "id"))
        return [{"id": id} for id in merged_page(walks, cursor, size)]

    def act(self, using: str, item: Item, patience: Patience) -> bool:
        target = locate(Instance, item["id"])

        def tidy() -> Reconcile:
            strays.close(using, target.id)
            StatusTransitions(using).move(Instance, [target.id], FINAL, {"live_claim": None})
            return Reconcile(instance_id=target.id)

        act_unattended(target, tidy, patience)
        return True
