"""Functions that make and read dates, times and durations.

`built_in` makes each a FEEL function, with the signature's names and types. Functions that are
registered under one name are overloads. `Invalid` makes the call null. A `stand_in` is a Python
date with the same calendar as a FEEL date, whose year Python may not hold.
"""

from decimal import Decimal

from orchestra.core.expressions.feel import iso
from orchestra.core.expressions.feel.conversion import from_python
from orchestra.core.expressions.feel.evaluation import Invalid, current
from orchestra.core.expressions.feel.functions.registry import built_in
from orchestra.core.expressions.feel.temporal import (
    MAX_YEAR,
    SECOND,
    Date,
    DateTime,
    Duration,
    Months,
    Time,
)
from orchestra.core.expressions.feel.values import Value

# The standard's names are English, whatever the locale.
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)


@built_in("date")
def date_from(from_: str | Date | DateTime) -> Date:
    return iso.read_date(from_) if isinstance(from_, str) else _day(from_)


@built_in("date")
def date_of(year: Decimal, month: Decimal, day: Decimal) -> Date:
    return Date.of(_whole(year), _whole(month), _whole(day))


@built_in("time")
def time_from(from_: str | Time | Date | DateTime) -> Time:
    if isinstance(from_, str):
        return iso.read_time(from_)
    return from_ if isinstance(from_, Time) else _moment(from_).time


@built_in("time")
def time_of(
    hour: Decimal, minute: Decimal, second: Decimal, offset: Duration | None = None
) -> Time:
    zone = iso.fixed_zone(offset) if offset else None
    if not 0 <= second < 60:
        raise Invalid("a minute has no such second")
    return Time.of(_whole(hour), _whole(minute), int(second * SECOND), zone)


@built_in("date and time")
def date_and_time_from(from_: str | DateTime) -> DateTime:
    return iso.read_date_time(from_) if isinstance(from_, str) else from_


@built_in("date and time")
def date_and_time_of(date: Date | DateTime, time: Time) -> DateTime:
    return DateTime(_day(date), time)


@built_in("date and time")
def date_and_time_of_zone(date: Date | DateTime, time: Time, timezone: str) -> DateTime:
    return DateTime(_day(date), Time(time.nanoseconds, iso.read_zone(timezone)))


@built_in()
def duration(from_: str | Duration | Months) -> Duration | Months:
    return iso.read_duration(from_) if isinstance(from_, str) else from_


@built_in()
def years_and_months_duration(from_: Date | DateTime, to: Date | DateTime) -> Months:
    """Count the whole months between two days."""
    start, end = _day(from_), _day(to)
    months = (end.year - start.year) * 12 + end.stand_in.month - start.stand_in.month
    days = end.stand_in.day - start.stand_in.day
    # The last month is not complete, so it does not count.
    if months > 0 > days:
        months -= 1
    elif months < 0 < days:
        months += 1
    return Months(months)


@built_in()
def now() -> Value:
    return from_python(current().now, "now()")


@built_in()
def today() -> Date:
    return Date(current().now.toordinal())


@built_in()
def day_of_year(date: Date | DateTime) -> Decimal:
    return Decimal(_day(date).stand_in.timetuple().tm_yday)


@built_in()
def day_of_week(date: Date | DateTime) -> str:
    return DAYS[_day(date).stand_in.weekday()]


@built_in()
def month_of_year(date: Date | DateTime) -> str:
    return MONTHS[_day(date).stand_in.month - 1]


@built_in()
def week_of_year(date: Date | DateTime) -> Decimal:
    return Decimal(_day(date).stand_in.isocalendar().week)


# Camunda 8 adds these two.


@built_in("date and time")
def date_and_time_in_zone(date: DateTime, timezone: str) -> DateTime:
    return iso.in_zone(date, iso.read_zone(timezone))


@built_in()
def last_day_of_month(date: Date | DateTime) -> Date:
    day = _day(date)
    return Date.of(day.year, day.stand_in.month, day.days_in_month)


@built_in()
def cycle(interval: Duration | Months) -> str:
    """Return an ISO 8601 repeating interval, with which Camunda 8 writes a repeating timer."""
    return f"R/{interval}"


@built_in("cycle")
def cycle_with_repetitions(repetitions: Decimal, interval: Duration | Months) -> str:
    return f"R{repetitions:f}/{interval}"


def _day(value: Date | DateTime) -> Date:
    return value if isinstance(value, Date) else value.date


def _moment(value: Date | DateTime) -> DateTime:
    return value.at_midnight() if isinstance(value, Date) else value


def _whole(number: Decimal) -> int:
    """Convert a part of a date or a time to an `int`, and refuse a fraction."""
    if abs(number) > MAX_YEAR or number != number.to_integral_value():
        raise Invalid("a part of a date or a time is too large, or is not a whole number")
    return int(number)
