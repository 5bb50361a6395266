"""Times as BPMN tools write them."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

import isodate

from orchestra.core.values.durations import LONGEST
from orchestra.core.values.mistakes import Mistake, show

_ZONED = re.compile(r"(.+?)(?:\[([\w/+-]{1,60})\]|@([\w/+-]{1,60}))")

# Between these, a time can be given in any zone without leaving the years 1 to 9999.
EARLIEST = datetime(1, 1, 2, tzinfo=UTC)
LATEST = datetime(9999, 12, 31, tzinfo=UTC)


def fits_every_zone(moment: datetime) -> bool:
    """Say whether a time can be converted to any zone without leaving the years 1 to 9999."""
    return moment.tzinfo is None or EARLIEST <= moment <= LATEST


def within_the_calendar(moment: datetime) -> datetime:
    """Return a time in UTC, clamped to the range that every zone can show."""
    return min(max(moment, EARLIEST), LATEST).astimezone(UTC)


def parse_moment(text: str, now: datetime, zone: tzinfo) -> datetime:
    """Read an ISO 8601 time, or a duration that counts from now and may have months."""
    text = text.strip()
    try:
        if text.lstrip("-").startswith("P"):
            return _after(text, now, zone)
        text, zone = with_its_zone(text, zone)
        moment = datetime.fromisoformat(text) if len(text) > 10 else date.fromisoformat(text)
        return in_zone(moment, zone)
    except (ValueError, ArithmeticError, LookupError, OSError):
        hint = "Write a time such as 2030-01-31T09:00:00Z, or a duration such as PT15M."
        raise Mistake(f"{show(text)} is not an ISO 8601 date or duration", hint) from None


def with_its_zone(text: str, otherwise: tzinfo) -> tuple[str, tzinfo]:
    """Split the name of a zone, as in "[Europe/Berlin]", from the end of a time."""
    named = _ZONED.fullmatch(text)
    return (named[1], ZoneInfo(named[2] or named[3])) if named else (text, otherwise)


def in_zone(moment: date, zone: tzinfo) -> datetime:
    """Return a date's midnight, or a time, in UTC. `zone` applies if the value has none."""
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return within_the_calendar(exact.replace(tzinfo=exact.tzinfo or zone))


def _after(text: str, now: datetime, zone: tzinfo) -> datetime:
    """Return `now` plus an ISO 8601 duration, which may count months and years."""
    duration = isodate.parse_duration(text)
    # Months are counted on the calendar of the zone, and all else as time that has elapsed.
    start = now if isinstance(duration, timedelta) else now.astimezone(zone)
    moment: datetime = (start + duration).astimezone(UTC)
    # `isodate` reads text with no number, such as "PT", as zero. `parse_moment` catches the error.
    if abs(moment - now) > LONGEST or not any(map(str.isdigit, text)):
        raise ValueError(text)
    return moment
