"""What follows a dot: an entry of a context, or a property of a date, a duration or a range."""

from decimal import Decimal
from zoneinfo import ZoneInfo

from orchestra.core.expressions.feel.evaluation import Invalid, as_in_camunda, remark, spend
from orchestra.core.expressions.feel.temporal import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    Date,
    DateTime,
    Duration,
    Months,
    Time,
)
from orchestra.core.expressions.feel.values import Range, Value, describe


def member(value: Value, name: str) -> Value:
    """Return `value.name`. For a list, return that member of each item."""
    if isinstance(value, list):
        spend(len(value))
        return [_member_or_null(item, name) for item in value]
    members = value if isinstance(value, dict) else _properties(value)
    if name not in members:
        raise Invalid(f"{describe(value)} has no {name!r}")
    return members[name]


def _member_or_null(value: Value, name: str) -> Value:
    """Return `value.name`, or null if there is no such member, recording the reason."""
    try:
        return member(value, name)
    except Invalid as error:
        remark(str(error))
        return None


def _properties(value: Value) -> dict[str, Value]:
    """Return the properties, by name, of a date, a time, a duration or a range."""
    spend(5)
    match value:
        case Date():
            day = value.stand_in
            return _numbers(year=value.year, month=day.month, day=day.day, weekday=day.isoweekday())
        case Time():
            return _clock(value, value.offset)
        case DateTime():
            return _properties(value.date) | _clock(value.time, value.offset)
        case Months():
            years, months = divmod(Decimal(value.count), 12)  # Both keep the sign.
            return {"years": years, "months": months}
        case Duration():
            days, rest = divmod(Decimal(value.nanoseconds), DAY)
            hours, rest = divmod(rest, HOUR)
            minutes, rest = divmod(rest, MINUTE)
            return {"days": days, "hours": hours, "minutes": minutes, "seconds": _seconds(rest)}
        case Range():
            return {
                "start": value.start,
                "end": value.end,
                "start included": value.start_included,
                "end included": value.end_included,
            }
    return {}


def _clock(time: Time, offset: int) -> dict[str, Value]:
    """Return the properties of a time of day. `offset` is from UTC, in nanoseconds."""
    hour, minute = divmod(time.nanoseconds // MINUTE, 60)
    return _numbers(hour=hour, minute=minute) | {
        "second": _seconds(Decimal(time.nanoseconds % MINUTE)),
        "time offset": Duration(offset) if time.zone else None,
        "timezone": time.zone.key if isinstance(time.zone, ZoneInfo) else None,
    }


def _seconds(nanoseconds: Decimal) -> Decimal:
    return nanoseconds // SECOND if as_in_camunda() else nanoseconds / SECOND


def _numbers(**counts: int) -> dict[str, Value]:
    return {name: Decimal(count) for name, count in counts.items()}
