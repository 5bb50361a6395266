"""The methods of Java's strings and collections, and Flowable's functions, that JUEL may call."""

from calendar import monthrange
from collections.abc import Callable, Hashable
from datetime import date, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from orchestra.core.expressions.budget import spend, spend_on
from orchestra.core.expressions.errors import EvaluationError
from orchestra.core.expressions.functions import to_date
from orchestra.core.expressions.juel.operators import as_boolean, as_instant, as_number
from orchestra.core.expressions.operators import describe, kind
from orchestra.core.expressions.terms import Reading

_COST_OF_A_PIECE = 100  # What the budget is charged for each piece that a text is split into.
_CONTROL_CHARACTERS_AND_SPACE = "".join(map(chr, range(33)))  # All that Java's `trim()` removes.


def _text(value: Any) -> str:
    """Return a string unchanged, charging its length to the budget. Refuse any other value."""
    if not isinstance(value, str):
        raise EvaluationError(f"{describe(value)} is not a string")
    spend(len(value))
    return value


def _number(value: Any) -> Any:
    if value in (None, "") or kind(number := as_number(value)) != "number":
        raise EvaluationError(f"{describe(value)} is not a number")
    return number


def _size(value: Any) -> int:
    """Return the length of a string, a list or a dict. `_text` raises for any other value."""
    if isinstance(value, list | dict) or (isinstance(value, str) and value.isascii()):
        return len(value)
    # Java counts in UTF-16, in which an emoji is two characters.
    return len(_text(value).encode("utf-16-le", "surrogatepass")) // 2


def _equals(left: Any, right: Any) -> bool:
    if left is None:
        raise EvaluationError("null has no method equals()")
    return _contains([left], right)


def _keys(items: list[Any]) -> list[Hashable]:
    """Return a hashable key for each item. Two items have the same key if they are equal."""

    def key(value: Any) -> Hashable:
        if isinstance(value, list):
            return tuple(map(key, value))
        if isinstance(value, dict):
            return frozenset((name, key(item)) for name, item in value.items())
        # The kind keeps true apart from 1, and a float's text makes 0.1 equal Decimal("0.1").
        return kind(value), Decimal(repr(value)) if isinstance(value, float) else value

    spend_on(items)
    return list(map(key, items))


def _contains(container: Any, part: Any) -> bool:
    if isinstance(container, list):
        return _keys([part])[0] in _keys(container)
    return _text(part) in _text(container)


def _day(reading: Reading, value: Any) -> date:
    """Return the day on which a date, a datetime or ISO 8601 text falls in the site's zone."""
    return to_date(as_instant(value, reading.zone), reading.zone)


def _shift(direction: int, reading: Reading, start: Any, *counts: Any) -> date:
    """Move the date `start` by `counts`, which are years, months and days.

    `direction` is 1 or -1. The 31st becomes the last day of a shorter month.
    """
    numbers = list(map(_number, counts))
    if any(not -(10**7) < number < 10**7 or number % 1 for number in numbers):
        raise EvaluationError("a date can only be moved by whole numbers, within the calendar")
    years, months, days = (direction * int(number) for number in numbers)
    day = _day(reading, start)
    year, month = divmod(12 * (day.year + years) + day.month - 1 + months, 12)
    try:
        return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1])) + timedelta(days)
    except (ValueError, OverflowError):
        raise EvaluationError("a date is out of range") from None


def _memberships(collection: Any, wanted: Any) -> list[bool]:
    """Return, for each wanted item, whether the collection holds it."""
    held = set(_keys(_items(collection, other_side=wanted)))
    return [key in held for key in _keys(_items(wanted, other_side=collection))]


def _items(value: Any, *, other_side: Any) -> list[Any]:
    """Read an argument of a `collection:` function as a list.

    The argument may be a list, a single value, or a text such as '"a", "b"'. The pieces of a text
    become numbers or booleans if the function's other argument holds that type.
    """
    if value is None:
        raise EvaluationError("a collection is null")
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    spend(len(value) + _COST_OF_A_PIECE * (value.count(",") + value.count('"')))
    texts = [piece.strip() for piece in _split(value)]
    sample = other_side[0] if isinstance(other_side, list) and other_side else other_side
    if isinstance(sample, bool):
        return list(map(as_boolean, texts))
    return list(map(_number, texts)) if kind(sample) == "number" else texts


def _split(text: str) -> list[str]:
    """Split at each comma that is outside double quotes."""
    items: list[list[str]] = [[]]
    for position, part in enumerate(text.split('"')):
        first, *rest = [part] if position % 2 else part.split(",")
        items[-1].append(first)
        items += [[piece] for piece in rest]
    return ["".join(pieces) for pieces in items]


# By name and number of arguments. A method's name starts with a dot, and its object counts as its
# first argument. A `date:` function is also passed the `Reading`, for the clock and the time zone.
FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    (".contains", 2): _contains,
    (".endsWith", 2): lambda text, end: _text(text).endswith(_text(end)),
    (".equals", 2): _equals,
    (".equalsIgnoreCase", 2): lambda left, right: _text(left).lower() == _text(right).lower(),
    (".isEmpty", 1): lambda value: not _size(value),
    (".length", 1): _size,
    (".size", 1): _size,
    (".startsWith", 2): lambda text, start: _text(text).startswith(_text(start)),
    (".toLowerCase", 1): lambda text: _text(text).lower(),
    (".toUpperCase", 1): lambda text: _text(text).upper(),
    (".trim", 1): lambda text: _text(text).strip(_CONTROL_CHARACTERS_AND_SPACE),
    ("collection:allOf", 2): lambda *sides: all(_memberships(*sides)),
    ("collection:anyOf", 2): lambda *sides: any(_memberships(*sides)),
    ("collection:noneOf", 2): lambda *sides: not any(_memberships(*sides)),
    ("collection:notAllOf", 2): lambda *sides: not all(_memberships(*sides)),
    ("date:addDate", 4): partial(_shift, 1),
    ("date:now", 0): lambda reading: _day(reading, reading.now),
    ("date:subtractDate", 4): partial(_shift, -1),
    ("date:toDate", 1): _day,
}
OLDER_NAMES = {
    "collection:contains": "collection:allOf",
    "collection:containsAny": "collection:anyOf",
    "fn_addDate": "date:addDate",
    "fn_date": "date:toDate",
    "fn_now": "date:now",
    "fn_subtractDate": "date:subtractDate",
}
