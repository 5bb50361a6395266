"""Reading dates, times and durations from text, in the forms of XML Schema that FEEL uses."""

import re
from contextlib import suppress
from datetime import UTC, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from orchestra.core.expressions.feel.evaluation import Invalid, as_in_camunda
from orchestra.core.expressions.feel.temporal import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    Date,
    DateTime,
    Duration,
    Months,
    Temporal,
    Time,
)

MAX_OFFSET = 18 * HOUR

_COUNT = r"(-?\d{1,20})"  # Java, and so Camunda, writes a sign on each part: PT-1H-30M.
_DATE = re.compile(r"(-?(?:\d{4}|[1-9]\d{4,8}))-(\d\d)-(\d\d)", re.ASCII)
_TIME = re.compile(r"T?(\d\d):(\d\d)(?::(\d\d)(?:\.(\d+))?)?([Zz]|[-+@].+)?", re.ASCII)
_OFFSET = re.compile(r"([-+])(\d\d):([0-5]\d)(?::([0-5]\d))?", re.ASCII)
_MONTHS = re.compile(rf"(-?)P(?=.)(?:{_COUNT}Y)?(?:{_COUNT}M)?", re.ASCII)
_DURATION = re.compile(
    rf"(-?)P(?=.)(?:{_COUNT}D)?(?:T(?=.)(?:{_COUNT}H)?(?:{_COUNT}M)?(?:{_COUNT}(?:\.(\d*))?S)?)?",
    re.ASCII,
)


def read_date(text: str) -> Date:
    if match := _DATE.fullmatch(text):
        return Date.of(*map(int, match.groups()))
    raise Invalid("a text is not a date in the form YYYY-MM-DD")


def read_time(text: str) -> Time:
    if not (match := _TIME.fullmatch(text)):
        raise Invalid("a text is not a time in the form hh:mm:ss")
    hour, minute, nanoseconds = int(match[1]), int(match[2]), _nanoseconds(match[3], match[4])
    if (hour, minute, nanoseconds) == (24, 0, 0):
        # 24:00:00 is midnight. `read_date_time` moves the date on by a day.
        hour = 0
    return Time.of(hour, minute, nanoseconds, _read_suffix(match[5]))


def read_date_time(text: str) -> DateTime:
    if text.endswith("]") and text.count("[") == 1:  # Java's form, which Camunda 8 reads too.
        moment, _, zone = text[:-1].partition("[")
        return in_zone(read_date_time(moment), read_zone(zone))
    if text.count("@") == 1 and as_in_camunda():  # There, an offset may come before the zone.
        moment, _, zone = text.partition("@")
        return in_zone(read_date_time(moment), read_zone(zone))
    day, separator, clock = text.partition("T")
    date = read_date(day)
    # 24:00:00 is the start of the next day. `read_time` gives it as 00:00:00.
    if clock.startswith("24"):
        date = Date(date.ordinal + 1)
    return DateTime(date, read_time(f"T{clock}") if separator else Time(0))


def read_duration(text: str) -> Duration | Months:
    sign = -1 if text.startswith("-") else 1
    if match := _MONTHS.fullmatch(text):
        return Months(sign * (int(match[2] or 0) * 12 + int(match[3] or 0)))
    if match := _DURATION.fullmatch(text):
        days, hours, minutes = (int(count or 0) for count in match.group(2, 3, 4))
        seconds = _nanoseconds(match[5], match[6])
        return Duration(sign * (days * DAY + hours * HOUR + minutes * MINUTE + seconds))
    raise Invalid("a text is not a duration in days and time, nor one in years and months")


def read_any(text: str) -> Temporal:
    """Read text as a date, a time, a date and time, or a duration, whichever fits first."""
    for read in (read_date, read_time, read_date_time, read_duration):
        with suppress(Invalid):
            return read(text)
    raise Invalid("the text after an @ is not a date, a time or a duration")


def read_zone(text: str) -> tzinfo:
    """Read an offset such as +02:00, or the name of a zone."""
    if text in ("Z", "z"):
        return UTC
    if match := _OFFSET.fullmatch(text):
        offset = int(match[2]) * HOUR + int(match[3]) * MINUTE + int(match[4] or 0) * SECOND
        return fixed_zone(Duration(-offset if match[1] == "-" else offset))
    # `ZoneInfo` takes its argument for a file's path, so it is given only known names.
    if text in _zone_names():
        return ZoneInfo(text)
    raise Invalid("a time zone is unknown")


def fixed_zone(offset: Duration) -> tzinfo:
    if abs(offset.nanoseconds) > MAX_OFFSET or offset.nanoseconds % SECOND:
        raise Invalid("an offset from UTC is whole seconds, and 18 hours at most")
    return timezone(offset.to_timedelta())


def in_zone(moment: DateTime, zone: tzinfo) -> DateTime:
    """Return the same instant in another zone. A value with no zone keeps its clock time."""
    if moment.zone:
        return DateTime.at(moment.instant, zone)
    return DateTime(moment.date, Time(moment.time.nanoseconds, zone))


def _read_suffix(text: str | None) -> tzinfo | None:
    """Read the zone that follows a time, such as "Z", "+02:00" or "@Europe/Paris"."""
    return read_zone(text.removeprefix("@")) if text else None


def _nanoseconds(seconds: str | None, fraction: str | None) -> int:
    """Convert the digits before and after the point in a count of seconds."""
    size = abs(int(seconds or 0)) * SECOND + int((fraction or "")[:9].ljust(9, "0"))
    return -size if seconds and seconds.startswith("-") else size


_zone_names = cache(available_timezones)
