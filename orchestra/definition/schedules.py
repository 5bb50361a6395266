"""The times that a `Schedule` names."""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from itertools import takewhile
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from orchestra.core.graph.problems import Problem
from orchestra.core.values.mistakes import show
from orchestra.definition.options import Schedule


def slots(schedule: Schedule, after: datetime) -> Iterator[datetime]:
    """Yield, in UTC, the times after `after` at which a schedule starts an instance."""
    zone = schedule.zone if isinstance(schedule.zone, tzinfo) else ZoneInfo(schedule.zone)
    times = (slot.astimezone(UTC) for slot in CronSim(schedule.cron, after.astimezone(zone)))
    # In the hour that a clock change repeats, a wall-clock time that is ahead can be in the past.
    return (slot for slot in times if slot > after)


def latest(schedule: Schedule, after: datetime, now: datetime) -> datetime | None:
    """Return the schedule's last time that is later than `after` and not later than `now`."""
    passed = deque(takewhile(lambda slot: slot <= now, slots(schedule, after)), maxlen=1)
    return passed[0] if passed else None


def check(schedule: object) -> Iterator[Problem]:
    """Yield a problem if a workflow's `schedule=` is no `Schedule`, or has a bad line or zone."""
    if not isinstance(schedule, Schedule) or not isinstance(schedule.cron, str):
        yield Problem("", f"{show(schedule)} is no schedule.", "Give Schedule(cron, zone=…).")
        return
    try:
        # The call parses the cron line and the zone at once, though no time is read from it.
        slots(schedule, datetime.now(UTC))
    except CronSimError as error:
        message = f"The schedule {show(schedule.cron)} is not a cron line: {error}."
        yield Problem("", message, "Write minute, hour, day, month and weekday: '30 2 * * *'.")
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        message = f"The schedule's zone {show(schedule.zone)} is unknown."
        yield Problem("", message, "Give a name such as 'Europe/Berlin'.")
