"""Dates, times and durations.

Python's own types would not do: FEEL has years before 1 and after 9999, nanoseconds, and
durations in months. The `str` of each type here is its text in FEEL.
"""

from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Self
from zoneinfo import ZoneInfo

from orchestra.core.expressions.feel.evaluation import Invalid, current

MICROSECOND = 1000
MILLISECOND = 1000 * MICROSECOND
SECOND = 1000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
MAX_YEAR = 999_999_999

# The calendar repeats itself, weekdays included, so Python's dates can stand in for any year.
_CYCLE_YEARS = 400
_CYCLE_DAYS = 146_097


@dataclass(frozen=True)
class Duration:
    """A days and time duration."""

    nanoseconds: int

    def __post_init__(self) -> None:
        if abs(self.nanoseconds) > 2 * MAX_YEAR * 366 * DAY:
            raise Invalid("a duration is longer than the calendar")

    @classmethod
    def of(cls, delta: timedelta) -> Self:
        return cls(delta // timedelta(microseconds=1) * MICROSECOND)

    def to_timedelta(self) -> timedelta:
        return timedelta(microseconds=self.nanoseconds // MICROSECOND)

    def __str__(self) -> str:
        days, rest = divmod(abs(self.nanoseconds), DAY)
        hours, rest = divmod(rest, HOUR)
        minutes, rest = divmod(rest, MINUTE)
        clock = _counted(hours, "H") + _counted(minutes, "M")
        if rest or not self.nanoseconds:
            clock += f"{rest // SECOND}{_fraction(rest)}S"
        sign = "-" if self.nanoseconds < 0 else ""
        return f"{sign}P{_counted(days, 'D')}{'T' if clock else ''}{clock}"


@dataclass(frozen=True)
class Months:
    """A years and months duration."""

    count: int

    def __post_init__(self) -> None:
        if abs(self.count) > 2 * MAX_YEAR * 12:
            raise Invalid("a duration is longer than the calendar")

    def __str__(self) -> str:
        years, months = divmod(abs(self.count), 12)
        sign = "-" if self.count < 0 else ""
        return f"{sign}P{_counted(years, 'Y') + _counted(months, 'M') or '0M'}"


@dataclass(frozen=True)
class Date:
    ordinal: int  # As `date.toordinal()` counts.

    def __post_init__(self) -> None:
        if abs(self.year) > MAX_YEAR:
            raise Invalid("a date is outside the calendar")

    @classmethod
    def of(cls, year: int, month: int, day: int) -> Self:
        cycles, year_in_cycle = divmod(year - 1, _CYCLE_YEARS)
        try:
            return cls(date(year_in_cycle + 1, month, day).toordinal() + cycles * _CYCLE_DAYS)
        except (ValueError, OverflowError):
            raise Invalid("the calendar has no such day") from None

    @property
    def stand_in(self) -> date:
        """This date as a Python `date`.

        If Python cannot hold the year, the result is in another year with the same calendar.
        """
        if date.min.toordinal() < self.ordinal < date.max.toordinal():
            return date.fromordinal(self.ordinal)
        # A cycle well inside Python's years 1 to 9999, on the same side as the date.
        cycle = 1 if self.ordinal <= 1 else 20
        return date.fromordinal(self.ordinal % _CYCLE_DAYS + cycle * _CYCLE_DAYS)

    @property
    def year(self) -> int:
        stand_in = self.stand_in
        return stand_in.year + (self.ordinal - stand_in.toordinal()) // _CYCLE_DAYS * _CYCLE_YEARS

    def plus_months(self, count: int) -> "Date":
        """Add months. The 31st becomes the last day of a shorter month."""
        years, month = divmod(self.stand_in.month - 1 + count, 12)
        first = Date.of(self.year + years, month + 1, 1)
        return Date(first.ordinal + min(self.stand_in.day, first.days_in_month) - 1)

    @property
    def days_in_month(self) -> int:
        return monthrange(self.stand_in.year, self.stand_in.month)[1]

    def at_midnight(self) -> "DateTime":
        """Return the start of this day in UTC, which is how DMN converts a date."""
        return DateTime(self, Time(0, UTC))

    def __str__(self) -> str:
        sign = "-" if self.year < 0 else ""
        return f"{sign}{abs(self.year):04}-{self.stand_in.month:02}-{self.stand_in.day:02}"


@dataclass(frozen=True)
class Time:
    nanoseconds: int  # Since midnight.
    zone: tzinfo | None = None

    @classmethod
    def of(cls, hour: int, minute: int, nanoseconds: int, zone: tzinfo | None) -> Self:
        if not (0 <= hour < 24 and 0 <= minute < 60 and 0 <= nanoseconds < MINUTE):
            raise Invalid("a day has no such time")
        return cls(hour * HOUR + minute * MINUTE + nanoseconds, zone)

    @property
    def offset(self) -> int:
        """The offset from UTC in nanoseconds. For a named zone, today's offset is used."""
        return DateTime(Date(current().now.toordinal()), self).offset

    @property
    def instant(self) -> int:
        """Nanoseconds since midnight in UTC."""
        return self.nanoseconds - self.offset

    def __str__(self) -> str:
        return _clock(self.nanoseconds) + _fraction(self.nanoseconds) + _zone_suffix(self.zone)


@dataclass(frozen=True)
class DateTime:
    date: Date
    time: Time
    fold: int = 0  # 1 in the second of two hours that a clock shows alike, as in `datetime`.

    @classmethod
    def at(cls, instant: int, zone: tzinfo | None) -> Self:
        """Return the date and time that a clock in `zone` shows at an `instant`."""
        offset = fold = 0
        if zone:
            day, clock = divmod(instant, DAY)
            local = _stand_in(Date(day), Time(clock, UTC)).astimezone(zone)
            offset, fold = _offset(local), local.fold
        day, clock = divmod(instant + offset, DAY)
        return cls(Date(day), Time(clock, zone), fold)

    @property
    def zone(self) -> tzinfo | None:
        return self.time.zone

    @property
    def stand_in(self) -> datetime:
        """This value as a Python `datetime`, in the year of `Date.stand_in`."""
        return _stand_in(self.date, self.time).replace(fold=self.fold)

    @property
    def offset(self) -> int:
        """The offset from UTC in nanoseconds, or 0 if there is no zone."""
        return _offset(self.stand_in)

    @property
    def instant(self) -> int:
        """Nanoseconds in UTC since the day whose ordinal is 0."""
        return self.date.ordinal * DAY + self.time.nanoseconds - self.offset

    def __str__(self) -> str:
        return f"{self.date}T{self.time}"


Temporal = Date | Time | DateTime | Duration | Months


def _stand_in(day: Date, time: Time) -> datetime:
    """Return a Python `datetime` for a day and a time, in the year of `Date.stand_in`."""
    midnight = datetime.combine(day.stand_in, datetime.min.time(), time.zone)
    return midnight + Duration(time.nanoseconds).to_timedelta()


def _offset(moment: datetime) -> int:
    return Duration.of(moment.utcoffset() or timedelta()).nanoseconds


def _counted(count: int, unit: str) -> str:
    """Write one part of an ISO 8601 duration, such as "3D", or nothing for zero."""
    return f"{count}{unit}" if count else ""


def _clock(nanoseconds: int) -> str:
    """Write a time of day as hh:mm:ss."""
    hours, minutes = divmod(nanoseconds // MINUTE, 60)
    return f"{hours:02}:{minutes:02}:{nanoseconds % MINUTE // SECOND:02}"


def _fraction(nanoseconds: int) -> str:
    """Write the fraction of a second, such as ".25", or nothing if there is none."""
    return f".{nanoseconds % SECOND:09}".rstrip("0").rstrip(".")


def _zone_suffix(zone: tzinfo | None) -> str:
    if zone is None:
        return ""
    if isinstance(zone, ZoneInfo):
        return f"@{zone.key}"
    offset = Duration.of(zone.utcoffset(None) or timedelta()).nanoseconds
    if not offset:
        return "Z"
    return ("-" if offset < 0 else "+") + _clock(abs(offset)).removesuffix(":00")
