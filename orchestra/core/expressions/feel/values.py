"""FEEL's values, and how they compare.

A value is `None`, a `bool`, a `Decimal`, a `str`, a list, a dict, one of the temporal types, a
`Range` or a `Function`. No value is changed after it is made.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeAlias

from orchestra.core.expressions.feel.evaluation import (
    Invalid,
    as_in_camunda,
    remark,
    spend,
    spend_on,
)
from orchestra.core.expressions.feel.temporal import (
    MILLISECOND,
    Date,
    DateTime,
    Duration,
    Months,
    Time,
)

Value: TypeAlias = Any

ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Function(ABC):
    @abstractmethod
    def call(self, positional: Sequence[Value], named: Mapping[str, Value]) -> Value:
        """Give the result, or raise `Invalid` if the arguments do not fit."""

    @abstractmethod
    def takes(self, count: int) -> bool:
        """Whether the function can be called with `count` arguments."""

    def __str__(self) -> str:
        return "function"


@dataclass(frozen=True)
class Range:
    start: Value
    end: Value
    start_included: bool
    end_included: bool
    sign: str = ""  # Set if it was written as a comparison, such as `< 10`.

    @classmethod
    def compared(cls, sign: str, endpoint: Value) -> "Range":
        """Return the range that a comparison such as `< 10` stands for."""
        start = None if sign in ("<", "<=") else endpoint
        end = None if sign in (">", ">=") else endpoint
        return cls(start, end, sign in (">=", "="), sign in ("<=", "="), sign)

    @property
    def endpoint(self) -> Value:
        """The value in a range that was written as a comparison. Otherwise the start."""
        return self.end if self.start is None else self.start

    def includes(self, value: Value) -> bool | None:
        """Whether the value is in the range, or None if it cannot be compared with the ends."""
        if self.sign:
            return compare(self.sign, value, self.endpoint)
        above = compare(">=" if self.start_included else ">", value, self.start)
        below = compare("<=" if self.end_included else "<", value, self.end)
        return None if above is None or below is None else above and below


KINDS: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    Decimal: "number",
    str: "string",
    list: "list",
    dict: "context",
    Date: "date",
    Time: "time",
    DateTime: "date and time",
    Duration: "days and time duration",
    Months: "years and months duration",
    Range: "range",
}


def kind_of(value: Value) -> str:
    return KINDS.get(type(value), "function")


def describe(value: Value) -> str:
    """Name a value's type for an error, as in "a number", but never the value: it may be secret."""
    return "null" if value is None else f"a {kind_of(value)}"


def compare(sign: str, left: Value, right: Value) -> bool | None:
    """Apply one of FEEL's comparisons. For values that cannot be compared, return None."""
    try:
        if sign in ORDERINGS:
            return ORDERINGS[sign](*positions([left, right]))
        if left is not None and right is not None and kind_of(left) != kind_of(right):
            raise Invalid(f"{describe(left)} cannot be compared with {describe(right)}")
        if isinstance(left, Time | DateTime) and right is not None:
            _check_zones([left, right])
    except Invalid as error:
        remark(str(error))
        return None
    return same(left, right) == (sign == "=")


def same(left: Value, right: Value) -> bool:
    """Whether two values are equal. Values of different types give false, where `=` gives null."""
    return type(left) is type(right) and identity(left) == identity(right)


def identity(value: Value) -> Hashable:
    """Return a hashable key that two values share only if they are equal."""
    spend(4 if isinstance(value, list | dict) else 0.5)
    spend_on(value)
    key: Hashable = value
    if isinstance(value, list):
        key = tuple(map(identity, value))
    elif isinstance(value, dict):
        key = frozenset((name, identity(item)) for name, item in value.items())
    elif isinstance(value, Time) and as_in_camunda():
        key = (value.zone, value.nanoseconds)  # There, 10:00+01:00 is not 11:00+02:00.
    elif isinstance(value, Time | DateTime):
        key = (value.zone is None, _position(value))
    elif isinstance(value, Range):
        ends = identity([value.start, value.end])
        key = (ends, value.start_included, value.end_included, value.sign)
    # The kind keeps apart what Python takes for equal, such as true and 1.
    return kind_of(value), key


def positions(values: Sequence[Value]) -> list[Any]:
    """Return a sort key for each value. Raise `Invalid` unless all have one ordered type."""
    for value in values:
        if type(value) is not type(values[0]):
            raise Invalid(f"{describe(values[0])} cannot be compared with {describe(value)}")
    if values and isinstance(values[0], Time | DateTime):
        _check_zones(values)
    return [_position(value) for value in values]


def _position(value: Value) -> Decimal | str | int:
    """Return a value's sort key. Times are compared to the millisecond."""
    match value:
        case Decimal():
            return value
        case str():
            spend_on(value)
            return value
        case Date():
            return value.ordinal
        case Time() | DateTime():
            spend(2)
            return value.instant // MILLISECOND
        case Duration():
            return value.nanoseconds
        case Months():
            return value.count
    raise Invalid(f"{describe(value)} is neither less nor greater than another")


def _check_zones(values: Sequence[Time | DateTime]) -> None:
    if len({value.zone is None for value in values}) > 1:
        raise Invalid("a time with a zone cannot be compared with one that has none")


def all_true(values: Iterable[Value]) -> bool | None:
    return _combine(values, decisive=False)


def any_true(values: Iterable[Value]) -> bool | None:
    return _combine(values, decisive=True)


def _combine(values: Iterable[Value], *, decisive: bool) -> bool | None:
    """Combine booleans in FEEL's three-valued logic, for `and` or for `or`.

    One value that equals `decisive` decides the result. Otherwise, any value that is not a boolean
    makes the result null.
    """
    result: bool | None = not decisive
    for value in values:
        if isinstance(value, bool):
            if value == decisive:
                return decisive
        else:
            result = None
            if value is not None:
                remark(f"{describe(value)} is neither true nor false")
    return result
