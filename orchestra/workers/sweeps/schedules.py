"""Starts scheduled workflows.

Here a slot is a time at which a schedule is to start an instance. Of the slots that an outage
missed, only the latest is started. A workflow's mark is the row that records the time up to which
its slots have been served.
"""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from orchestra import engine, log
from orchestra.definition import schedules
from orchestra.definition.catalogue import catalogue
from orchestra.definition.options import Schedule
from orchestra.models import Instance
from orchestra.models.fields import digest
from orchestra.models.sweep import ScheduleMark
from orchestra.store import designs, pauses
from orchestra.store import sweeps as records
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps.base import Item, Sweeper

# A schedule is served from when a sweep first sees it, and cron may run that a little late.
FIRST_SIGHT = timedelta(minutes=1)


class Schedules(Sweeper):
    name = "schedules"

    def candidates(self, using: str, now: datetime) -> QuerySet[ScheduleMark]:
        return ScheduleMark.objects.using(using)

    def page(self, using: str, now: datetime, cursor: list[Any] | None, size: int) -> list[Item]:
        """Return an item for each workflow that has a schedule or a mark, in order of their keys.

        A mark's key is the name of a workflow in code, or else what `designs.mark_key` gives.
        """
        marks = self.candidates(using, now).in_bulk()
        # Code that has taken a design's name has its own schedule, or none.
        scheduled = designs.scheduled(using).exclude(name__in=catalogue.names_in_code())
        designed = {designs.mark_key(one.pk): one for one in scheduled}
        in_code = {one.name for one in catalogue.all_in_code() if one.schedule}
        keys = in_code | designed.keys() | marks.keys()
        rest = sorted(key for key in keys if not cursor or key > cursor[0])
        return [
            {"id": key, "design": designed.get(key), "mark": marks.get(key), "now": now}
            for key in rest[:size]
        ]

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Start a workflow for its latest due slot, if any, and log the slots that were missed."""
        key = item["id"]
        now = item["now"]
        if design := item["design"]:
            name, tenant = design.name, design.tenant
            schedule: Schedule | None = Schedule(design.cron, zone=design.zone)
        elif definition := catalogue.in_code(key):
            name, tenant, schedule = key, "", definition.schedule
        else:
            return False  # Another process may have the workflow, and needs the mark.
        if schedule is None:  # A schedule that comes back is a new one.
            records.forget_schedule(using, key)
            return False
        # A design's row says since when it has had this schedule.
        began = design.scheduled_since if design else now - FIRST_SIGHT
        since = _served_until(using, key, schedule, item["mark"], began)
        if design:
            since = max(since, began)
        if not (slot := schedules.latest(schedule, since, now)):
            return False
        # The mark stays, so the end of a pause is treated as the end of an outage is.
        if pauses.refuses_starts(using, name):
            return False
        # The key makes it once for each slot, however many sweeps get here.
        engine.start(name, tenant=tenant, idempotency_key=_key(slot))
        records.mark_served(using, key, _as_text(schedule), slot)
        if (first := next(schedules.slots(schedule, since))) < slot:
            log.logger.warning(
                "schedule_missed: %s got no instance for its times from %s until before %s",
                name,
                first.isoformat(),
                slot.isoformat(),
                extra=log.extra("schedule_missed", workflow=name),
            )
        return True


def _served_until(
    using: str, key: str, schedule: Schedule, mark: ScheduleMark | None, since: datetime
) -> datetime:
    """Return the time after which a workflow's slots are due, creating or updating its mark.

    A new or changed schedule gets no instance for a slot before `since`.
    """
    if mark is None:
        records.add_schedule(using, key, _as_text(schedule), since)
        return since
    if mark.schedule == _as_text(schedule):
        return mark.served_until
    # A mark with no schedule is from the first release, and may be for this very schedule.
    changed = mark.schedule is not None or _served_another(using, schedule, mark)
    since = max(since, mark.served_until) if changed else mark.served_until
    records.mark_served(using, key, _as_text(schedule), since)
    return since


def _as_text(schedule: Schedule) -> str:
    return f"{schedule.cron} {schedule.zone}"


def _served_another(using: str, schedule: Schedule, mark: ScheduleMark) -> bool:
    """Say whether a mark from the first release was made under a different schedule.

    That release did not store the schedule. It differed if an instance was started at the marked
    time, and this schedule has no slot then.
    """
    last = mark.served_until
    if schedules.latest(schedule, last - timedelta(seconds=1), last):
        return False
    key_digest = digest(mark.workflow, "", _key(last))
    return Instance.objects.using(using).filter(start_claim=key_digest).exists()


def _key(slot: datetime) -> str:
    """Return the idempotency key of the instance that is started for a slot."""
    return f"schedule:{slot.isoformat()}"
