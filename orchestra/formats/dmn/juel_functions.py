"""The Java methods and the functions of Flowable's that a cell in JUEL may call."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial

from orchestra.core.expressions.feel.arithmetic import calculate, to_count
from orchestra.core.expressions.feel.evaluation import Invalid, spend, spend_on
from orchestra.core.expressions.feel.functions import dates
from orchestra.core.expressions.feel.temporal import DAY, Duration, Months
from orchestra.core.expressions.feel.values import Value, describe, identity, same
from orchestra.formats.dmn import java


def _text(value: Value) -> str:
    if not isinstance(value, str):
        raise Invalid(f"{describe(value)} is not a string")
    spend_on(value)
    return value


def _size(value: Value) -> Decimal:
    return Decimal(len(value if isinstance(value, list | dict) else _text(value)))


def _contains(whole: Value, part: Value) -> bool:
    if isinstance(whole, list):
        return identity(part) in map(identity, whole)
    return _text(part) in _text(whole)


def _shift(sign: str, date: Value, years: Value, months: Value, days: Value) -> Value:
    years, months, days = (to_count(java.to_whole_number(count)) for count in (years, months, days))
    moved = calculate(sign, java.to_local_day(date), Months(12 * years + months))
    return calculate(sign, moved, Duration(days * DAY))


def _found(collection: Value, wanted: Value) -> list[bool]:
    """Say of each wanted item whether the collection holds it."""
    held = set(map(identity, _items(collection, like=wanted)))
    return [identity(item) in held for item in _items(wanted, like=collection)]


def _items(value: Value, *, like: Value) -> list[Value]:
    """Either side may be a list, one value, or a text that lists values, as in '"a", "b"'."""
    if value is None:
        raise Invalid("a collection is null")
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    spend_on(value)
    spend(value.count(",") + value.count('"'))
    texts = [item.strip() for item in _split(value)]
    sample = like[0] if isinstance(like, list) and like else like
    if isinstance(sample, bool):
        return [java.to_boolean(text) for text in texts]
    return [java.to_number(text) for text in texts] if isinstance(sample, Decimal) else texts


def _split(text: str) -> list[str]:
    """Split at each comma that is outside double quotes."""
    items: list[list[str]] = [[]]
    for place, part in enumerate(text.split('"')):
        first, *rest = [part] if place % 2 else part.split(",")
        items[-1].append(first)
        items += [[piece] for piece in rest]
    return ["".join(pieces) for pieces in items]


_FUNCTIONS: dict[tuple[str, int], Callable[..., Value]] = {
    (".contains", 2): _contains,
    (".endsWith", 2): lambda text, end: _text(text).endswith(_text(end)),
    (".equals", 2): same,
    (".equalsIgnoreCase", 2): lambda left, right: _text(left).lower() == _text(right).lower(),
    (".isEmpty", 1): lambda value: not _size(value),
    (".length", 1): _size,
    (".size", 1): _size,
    (".startsWith", 2): lambda text, start: _text(text).startswith(_text(start)),
    (".toLowerCase", 1): lambda text: _text(text).lower(),
    (".toUpperCase", 1): lambda text: _text(text).upper(),
    (".trim", 1): lambda text: _text(text).strip(),
    ("collection:allOf", 2): lambda *sides: all(_found(*sides)),
    ("collection:anyOf", 2): lambda *sides: any(_found(*sides)),
    ("collection:noneOf", 2): lambda *sides: not any(_found(*sides)),
    ("collection:notAllOf", 2): lambda *sides: not all(_found(*sides)),
    ("date:addDate", 4): partial(_shift, "+"),
    ("date:now", 0): dates.today,
    ("date:subtractDate", 4): partial(_shift, "-"),
    ("date:toDate", 1): java.to_local_day,
}
_OLDER_NAMES = {
    "collection:contains": "collection:allOf",
    "collection:containsAny": "collection:anyOf",
    "fn_addDate": "date:addDate",
    "fn_date": "date:toDate",
    "fn_now": "date:now",
    "fn_subtractDate": "date:subtractDate",
}


def find(name: str, count: int) -> Callable[..., Value] | None:
    """A method's name starts with a dot, and its object counts as its first argument."""
    return _FUNCTIONS.get((_OLDER_NAMES.get(name, name), count))
