"""Repeating times: ISO 8601 cycles such as R3/PT1H, and cron lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count, takewhile
from typing import TypedDict

import isodate
from cronsim import CronSim, CronSimError

from orchestra.core.values.durations import counts_months, parse_period
from orchestra.core.values.mistakes import Mistake, show
from orchestra.core.values.moments import LATEST, parse_moment, with_its_zone

_CYCLE = re.compile(r"R(\d{0,6})/(?:(\d.*)/)?(P[^/]+)(?:/(\d.*))?")
_CRON = re.compile(r"[\d*]\S*(\s+\S+){4,5}")
_LAST_YEAR = 9_800  # A step is shorter than the years that are left after it.


class Rhythm(TypedDict):
    """Times that follow the calendar and the wall clock, and so have no fixed distance."""

    step: str  # An ISO 8601 duration, or a cron line.
    start: datetime  # In the zone whose clock counts. Every step is counted from here.
    ends: datetime


def next_in(rhythm: Rhythm, last: datetime, now: datetime) -> tuple[int, datetime | None]:
    """Return how many steps after `last` the first time after `now` is, and that time, if any."""
    if _CRON.fullmatch(rhythm["step"]):  # It has no count to keep, and may have missed very many.
        return 1, next(_times(rhythm | {"start": _in_zone_of(rhythm, max(last, now))}), None)
    later = enumerate((time for time in _times(rhythm) if time > last), 1)
    return next(((steps, time) for steps, time in later if time > now), (1, None))


def _in_zone_of(rhythm: Rhythm, moment: datetime) -> datetime:
    return moment.astimezone(rhythm["start"].tzinfo)


def _times(rhythm: Rhythm) -> Iterator[datetime]:
    """Yield a rhythm's times in UTC. A duration's begin with its start, and a cron line's after."""
    start = rhythm["start"]
    if _CRON.fullmatch(rhythm["step"]):
        slots = (slot.astimezone(UTC) for slot in CronSim(rhythm["step"], start))
        # In the hour that a clock change repeats, a time that is ahead on the clock can be past.
        times = (slot for slot in slots if slot > start)
    else:
        step = isodate.parse_duration(rhythm["step"])
        times = ((start + steps * step).astimezone(UTC) for steps in count())
    return takewhile(lambda time: time <= rhythm["ends"] and time.year < _LAST_YEAR, times)


@dataclass(frozen=True)
class Cycle:
    """The firings that are still to come of a cycle."""

    first: datetime
    period: timedelta | Rhythm
    times: int | None

    def until(self, end: datetime) -> "Cycle":
        """Return this cycle without the firings that would come after `end`."""
        if not isinstance(self.period, timedelta):
            period = self.period | {"ends": min(end, self.period["ends"])}
            return Cycle(self.first, period, self.times if self.first <= end else 0)
        fit = max(0, (end - self.first) // self.period + 1)
        return replace(self, times=fit if self.times is None else min(fit, self.times))


def parse_cycle(text: object, now: datetime, zone: tzinfo) -> Cycle:
    """Read a cron line or an ISO 8601 repeating interval, and skip the firings that are past.

    An interval may have a start before its period, or an end after it.
    """
    if isinstance(text, str) and _CRON.fullmatch(text.strip()):
        return _read_cron(text, now, zone)
    if not (found := _CYCLE.fullmatch(text.strip()) if isinstance(text, str) else None):
        raise Mistake(f"{show(text)} is not a cycle", "Write one such as R3/PT1H.")
    limit, start, step, end = found.groups()
    first = parse_moment(start or step, now, zone)
    if counts_months(step) or (_is_on_a_clock(start, zone) and _counts_days(step)):
        origin = (first if start else now).astimezone(with_its_zone(start or "", zone)[1])
        rhythm = Rhythm(step=step, start=origin, ends=LATEST)
        missed, first = _skip_the_past(rhythm, first, now)
        period: timedelta | Rhythm = rhythm
    else:
        period = parse_period(step)
        # Negating a floor division rounds up, to count the firings before `now`.
        missed = max(0, -((first - now) // period))
        first += missed * period
    cycle = Cycle(first, period, max(0, int(limit) - missed) if limit else None)
    return cycle.until(parse_moment(end, now, zone)) if end else cycle


def _is_on_a_clock(start: str | None, zone: tzinfo) -> bool:
    """Say whether a start is a time in a named zone or the site's, and not at a fixed offset."""
    if start is None:
        return False
    moment = with_its_zone(start.strip(), zone)[0]
    return moment != start.strip() or datetime.fromisoformat(moment).tzinfo is None


def _counts_days(step: str) -> bool:
    """Say whether a period is written in days or weeks, as P1D is and PT24H is not."""
    is_whole = not parse_period(step) % timedelta(days=1)
    return is_whole and not re.search(r"T.*[1-9]", step)


def _skip_the_past(rhythm: Rhythm, first: datetime, now: datetime) -> tuple[int, datetime]:
    """Return how many of the times from `first` on are before `now`, and the next."""
    if first >= now:
        return 0, first
    missed, due = next_in(rhythm, first, now - timedelta.resolution)
    return missed, due or LATEST


def _read_cron(text: str, now: datetime, zone: tzinfo) -> Cycle:
    """Read a line of five fields, or of six if it begins with the seconds."""
    fields = text.replace("?", "*").split()
    day, _, weekday = fields[-3:]
    if len(fields) == 6 and re.search(r"(?<!#)\d", weekday):
        hint = "Tools count them from 0 or from 1, so write names such as MON-FRI."
        raise Mistake(f"{show(text)} numbers its weekdays", hint)
    if len(fields) == 6 and "*" not in (day, weekday):
        hint = "Tools differ on whether both must match, so give one."
        raise Mistake(f"{show(text)} has a day of the month and a weekday", hint)
    rhythm = Rhythm(step=" ".join(fields), start=now.astimezone(zone), ends=LATEST)
    try:
        first = next(_times(rhythm), None)
    except CronSimError as error:
        hint = "Write second, minute, hour, day, month and weekday: '0 30 9 * * MON'."
        raise Mistake(f"{show(text)} is not a cron line: {error}", hint) from None
    return Cycle(first or now, rhythm, None if first else 0)
