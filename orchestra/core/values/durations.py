"""Durations, given as a `timedelta` or as ISO 8601 text."""

import re
from datetime import timedelta
from typing import TypeGuard

import isodate

from orchestra.core.values.mistakes import Mistake, show

LONGEST = timedelta(days=36_500)
_MONTHS = re.compile(
    r"P(?=(0+Y)?0*[1-9]\d*[YM])(\d{1,2}Y)?(\d{1,3}M)?(\d{1,3}W)?(\d{1,3}D)?(T(\d{1,3}[HMS])+)?"
)
HINT = "Give a timedelta, or ISO 8601 text such as 'PT15M' or 'P3D'."


def parse_duration(value: object) -> timedelta:
    """Return a duration from a `timedelta` or ISO 8601 text, or raise `Mistake`."""
    duration = _read(value) if isinstance(value, str) else value
    if not isinstance(duration, timedelta):
        raise Mistake(f"{show(value)} is not a duration", HINT)
    if duration < timedelta(0):
        raise Mistake(f"{show(value)} is negative", "A duration is zero or more.")
    if duration > LONGEST:
        raise Mistake(f"{show(value)} is too long", "The limit is 36,500 days.")
    return duration


def parse_period(value: object) -> timedelta:
    """Read a duration that must not be zero."""
    if not (duration := parse_duration(value)):
        raise Mistake(f"{show(value)} is no time at all", "Give a duration above zero.")
    return duration


def counts_months(value: object) -> TypeGuard[str]:
    """Say whether a value is an ISO 8601 duration that has months or years, such as "P1M"."""
    return isinstance(value, str) and bool(_MONTHS.fullmatch(value.strip()))


def _read(text: str) -> object:
    """Return ISO 8601 text as a `timedelta`, or None if it is no duration. Months are refused."""
    text = text.strip()
    # `isodate` would read text with no number, such as "PT", as zero.
    if not any(map(str.isdigit, text)):
        return None
    try:
        duration = isodate.parse_duration(text)
    except (OverflowError, ValueError):
        return None
    if isinstance(duration, isodate.Duration):
        if duration.years or duration.months:
            raise Mistake(
                f"{show(text)} counts months or years, which have no fixed length",
                "Count days, as in 'P30D'. Minutes come after a T, as in 'PT5M'.",
            )
        return duration.tdelta
    return duration
