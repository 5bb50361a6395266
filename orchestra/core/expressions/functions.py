"""The only functions that an expression can call."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import reduce
from typing import Any

from orchestra.core.expressions.budget import spend
from orchestra.core.expressions.errors import EvaluationError
from orchestra.core.expressions.operators import (
    calculate,
    compare,
    contains,
    describe,
    quoted,
)
from orchestra.core.values.durations import parse_duration
from orchestra.core.values.mistakes import Mistake, show
from orchestra.core.values.sizes import ITEM


def _length(value: Any) -> int:
    if not isinstance(value, str | list | dict):
        raise EvaluationError(f"{describe(value)} has no length")
    return len(value)


def _lower(value: Any) -> str:
    if not isinstance(value, str):
        raise EvaluationError(f"expected text, but got {describe(value)}")
    spend(len(value))
    return value.lower()


def _items(arguments: tuple[Any, ...]) -> list[Any]:
    """Return the values to aggregate: several arguments, or else the items of a single list."""
    if len(arguments) > 1:
        return list(arguments)
    if not isinstance(arguments[0], list):
        raise EvaluationError(f"expected a list, but got {describe(arguments[0])}")
    spend(ITEM * len(arguments[0]))
    return arguments[0]


def _sum(*arguments: Any) -> Any:
    items = _items(arguments)
    zero = timedelta(0) if items and isinstance(items[0], timedelta) else 0
    return reduce(lambda total, item: calculate("+", total, item), items, zero)


def _extreme(sign: str) -> Callable[..., Any]:
    """Return the function `max` for the sign ">", or `min` for "<"."""

    def pick(*arguments: Any) -> Any:
        if not (items := _items(arguments)):
            raise EvaluationError("an empty list has no least or greatest item")
        return reduce(lambda best, item: item if compare(sign, item, best) else best, items)

    return pick


def to_date(value: Any, zone: tzinfo = UTC) -> date:
    """Read ISO 8601 text as a date, or as a datetime if the text has a time.

    For a datetime object, return its day in `zone`.
    """
    if isinstance(value, datetime):
        try:
            return (value.astimezone(zone) if value.tzinfo else value).date()
        except OverflowError:
            raise EvaluationError(f"{describe(value)} is out of range") from None
    if isinstance(value, date):
        return value
    try:
        return datetime.fromisoformat(value) if len(value) > 10 else date.fromisoformat(value)
    except (TypeError, ValueError):
        raise EvaluationError(f"{describe(value)} is not an ISO 8601 date") from None


def to_duration(value: Any) -> timedelta:
    spend(len(value) if isinstance(value, str) else 0)
    try:
        return parse_duration(value)
    except Mistake as mistake:
        raise EvaluationError(str(mistake).replace(show(value), quoted(value))) from None


# Each function, with the number of arguments that it takes. None means one or more.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int | None]] = {
    "contains": (contains, 2),
    "count": (_length, 1),
    "date": (to_date, 1),
    "duration": (to_duration, 1),
    "len": (_length, 1),
    "lower": (_lower, 1),
    "max": (_extreme(">"), None),
    "min": (_extreme("<"), None),
    "sum": (_sum, None),
}
