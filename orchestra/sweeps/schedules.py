"""Starts scheduled workflows. Of the slots that an outage missed, the latest is started."""

from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.db import IntegrityError
from django.db.models import QuerySet

from orchestra import engine
from orchestra.graph import schedules
from orchestra.graph.workflow import registry
from orchestra.models.sweep import ScheduleMark
from orchestra.store.database import transact, write_alone
from orchestra.store.locks import Patience
from orchestra.store.transitions import StatusTransitions
from orchestra.sweeps.base import Item, Sweeper

# A schedule is served from when a sweep first sees it, and cron may run that a little late.
FIRST_SIGHT = timedelta(minutes=1)


class Schedules(Sweeper):
    name = "schedules"

    def candidates(self, using: str, now: datetime) -> QuerySet[ScheduleMark]:
        return ScheduleMark.objects.using(using)

    def page(self, using: str, now: datetime, cursor: list[Any] | None, size: int) -> list[Item]:
        names = sorted(name for name, found in registry.items() if found.schedule)
        names = [name for name in names if not cursor or name > cursor[0]][:size]
        marks = self.candidates(using, now).filter(pk__in=names)
        served = dict(marks.values_list("workflow", "served_until"))
        return [{"id": name, "served_until": served.get(name), "now": now} for name in names]

    def act(self, using: str, item: Item, patience: Patience) -> bool:
        name, transitions = item["id"], StatusTransitions(using)
        if (since := item["served_until"]) is None:
            since = item["now"] - FIRST_SIGHT
            mark = {"workflow": name, "served_until": since}
            with suppress(IntegrityError):
                transact(using, lambda: transitions.insert(ScheduleMark, [mark]))
        schedule = registry[name].schedule
        if not schedule or not (slot := schedules.latest(schedule, since, item["now"])):
            return False
        # The key makes it once for each slot, however many sweeps get here.
        engine.start(name, idempotency_key=f"schedule:{slot.isoformat()}")
        write_alone(using, lambda: transitions.note(ScheduleMark, name, {"served_until": slot}))
        return True
