"""Python's values to FEEL's and back, and FEEL's to text."""

import json
from datetime import MAXYEAR, MINYEAR, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from orchestra.core.expressions.feel.evaluation import (
    NUMBER_TOO_LARGE,
    NUMBERS,
    LimitExceeded,
    check_nesting,
    remark,
    spend,
)
from orchestra.core.expressions.feel.temporal import (
    MICROSECOND,
    SECOND,
    Date,
    DateTime,
    Duration,
    Months,
    Temporal,
    Time,
)
from orchestra.core.expressions.feel.values import Function, Range, Value, describe
from orchestra.core.values import MAX_INTEGER
from orchestra.core.values.mistakes import Mistake

_TOO_LARGE = 10 ** (NUMBERS.Emax + 1)
_TOO_LARGE_TO_KEEP = Decimal(MAX_INTEGER)


def from_python(value: object, name: str, depth: int = 0) -> Value:
    """Convert a Python value to FEEL's. `name` is the variable to blame if that fails.

    An object of an unknown type becomes null, and none of its attributes is read.
    """
    check_nesting(depth)
    spend(0.5)
    match value:
        case None | bool():
            return value
        case str():
            return str.__str__(value)  # The text itself, also of an enumeration's member.
        case int() | float() | Decimal():
            return _from_number(value, name)
        case list() | tuple():
            return [from_python(item, name, depth + 1) for item in value]
        case dict():
            return {
                str(key): from_python(item, name, depth + 1)
                for key, item in value.items()
                if isinstance(key, str | int | UUID)
            }
        case datetime():
            return DateTime(Date(value.toordinal()), _from_clock(value), value.fold)
        case date():
            return Date(value.toordinal())
        case time():
            return _from_clock(value)
        case timedelta():
            return Duration.of(value)
        case UUID():
            return str(value)
    if isinstance(value, Temporal | Range | Function):
        return value
    remark(f"{name!r} holds a Python {type(value).__name__}, which FEEL cannot read")
    return None


def _from_number(value: int | float | Decimal, name: str) -> Decimal | None:
    """Return a number as a `Decimal`, or null if it is not finite. Raise if it is too large."""
    # Checked before the conversion as well as after, since converting a huge integer is slow.
    if isinstance(value, int) and abs(value) >= _TOO_LARGE:
        raise LimitExceeded(NUMBER_TOO_LARGE)
    # Going by its text makes 0.1 exactly 0.1. A subclass of float may have another `repr`.
    number = Decimal(float.__repr__(value) if isinstance(value, float) else value)
    if not number.is_finite():
        remark(f"{name!r} holds a number that is not finite")
        return None
    if abs(number.adjusted()) > NUMBERS.Emax or len(number.as_tuple().digits) > NUMBERS.Emax + 1:
        raise LimitExceeded(NUMBER_TOO_LARGE)
    return number


def _from_clock(value: datetime | time) -> Time:
    """Convert a time of day. A zone with no IANA name becomes a fixed offset."""
    zone: tzinfo | None = value.tzinfo
    if not (isinstance(zone, ZoneInfo) and zone.key):
        offset = value.utcoffset()
        zone = None if offset is None else timezone(offset)
    nanoseconds = value.second * SECOND + value.microsecond * MICROSECOND
    return Time.of(value.hour, value.minute, nanoseconds, zone)


def to_python(value: Value) -> Any:
    """Return the nearest Python value.

    A value that Python has no type for, such as a duration in months, is returned unchanged. Its
    `str` is its text in FEEL.
    """
    match value:
        case list():
            return [to_python(item) for item in value]
        case dict():
            return {key: to_python(item) for key, item in value.items()}
        case Decimal():
            return _plain(value)
        case Date() if MINYEAR <= value.year <= MAXYEAR:
            return date.fromordinal(value.ordinal)
        case DateTime() if MINYEAR <= value.date.year <= MAXYEAR:
            # At the very ends of Python's calendar, `stand_in` is in another year.
            return value.stand_in.replace(year=value.date.year)
        case Time():
            # Any date will do, since only the time of day is kept.
            return DateTime(Date(1), value).stand_in.timetz()
        case Duration() if abs(value.nanoseconds) < Duration.of(-timedelta.min).nanoseconds:
            return value.to_timedelta()
    return value


def to_variable(value: Value) -> Any:
    """Convert a FEEL value to one that a workflow can store as a variable."""
    match value:
        case list():
            return [to_variable(item) for item in value]
        case dict():
            return {key: to_variable(item) for key, item in value.items()}
        case Decimal() if value.copy_abs() >= _TOO_LARGE_TO_KEEP:
            raise Mistake("a number has more than the limit of 1,000 digits", "Give a smaller one.")
        case Decimal() if value == value.to_integral_value():
            return int(value)
        case Time() | Months():
            return str(value)
        case Range() | Function():
            hint = "Give a number, a text, a date, a duration, a list or a context."
            raise Mistake(f"{describe(value)} cannot be kept in a variable", hint)
    converted = to_python(value)
    return str(converted) if isinstance(converted, Temporal) else converted


def to_json_data(value: Value) -> Any:
    """Give data for `json.dumps`, with text for whatever JSON cannot hold exactly."""
    match value:
        case None | bool() | str():
            return value
        case list():
            return [to_json_data(item) for item in value]
        case dict():
            return {key: to_json_data(item) for key, item in value.items()}
        case Decimal() if Decimal(repr(float(value))) == value:
            return int(value) if value == value.to_integral_value() else float(value)
    return to_literal(value)


def to_text(value: Value) -> str | None:
    """Return a value as text, as FEEL's `string()` does. Null stays null."""
    return value if value is None or isinstance(value, str) else to_literal(value)


def to_literal(value: Value) -> str:
    """Write a value as it appears inside a list or a context, with quotes around a text."""
    match value:
        case None | bool() | str():
            return json.dumps(value, ensure_ascii=False)
        case Decimal():
            return f"{_plain(value):f}"
        case list():
            return "[" + ", ".join(map(to_literal, value)) + "]"
        case dict():
            entries = (f"{_key(key)}: {to_literal(item)}" for key, item in value.items())
            return "{" + ", ".join(entries) + "}"
        case Range() if value.sign:
            return f"{value.sign} {to_literal(value.endpoint)}"
        case Range():
            opening = "[" if value.start_included else "("
            closing = "]" if value.end_included else ")"
            return f"{opening}{to_literal(value.start)}..{to_literal(value.end)}{closing}"
    return str(value)


def _key(key: str) -> str:
    """Write a context's key, with quotes unless it is a plain name."""
    return key if key.replace(" ", "_").isidentifier() else to_literal(key)


def _plain(number: Decimal) -> Decimal:
    """Return the same number without the forms 1E+2 and -0, which arithmetic leaves behind."""
    if not number:
        number = number.copy_abs()
    return Decimal(f"{number:f}") if "E+" in str(number) else number
