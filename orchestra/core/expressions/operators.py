"""Comparison and arithmetic. Unlike types are an error, never a quiet `false`."""

import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from functools import lru_cache
from typing import Any
from uuid import UUID

from orchestra.core.expressions.budget import spend, spend_on
from orchestra.core.expressions.errors import EvaluationError
from orchestra.core.values import MAX_INTEGER
from orchestra.core.values.masking import MASK, masked
from orchestra.core.values.mistakes import show
from orchestra.core.values.sizes import ITEM

_KINDS: list[tuple[Any, str]] = [
    (type(None), "null"),
    (bool, "boolean"),
    (int | float | Decimal, "number"),
    (str, "text"),
    (list, "list"),
    (dict, "dict"),
    (datetime, "datetime"),
    (date, "date"),
    (timedelta, "duration"),
    (UUID, "UUID"),
]
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {"==": operator.eq, "!=": operator.ne}
COMPARISONS |= {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
}
_TOO_LARGE = MAX_INTEGER**2  # The product of any two integers that can be stored is less.


def kind(value: object) -> str:
    """Return the name of a value's type, as error messages use it."""
    type_: type = type(value)
    return _kind_of_type(type_)


@lru_cache(maxsize=256)
def _kind_of_type(type_: type) -> str:
    return next((name for types, name in _KINDS if issubclass(type_, types)), "object")


# Holds a function that says whether the current expression has read a secret. If it has, any value
# may be derived from that secret, so error messages quote none.
secret_was_read: ContextVar[Callable[[], bool]] = ContextVar("secret", default=lambda: False)


def quoted(value: object) -> str:
    """Return a value as an error message shows it, masked if it may be a secret."""
    return show(MASK if secret_was_read.get()() else masked(value))


def describe(value: object) -> str:
    """Return a value's type and the value for an error message, as in "the number 5"."""
    return "null" if value is None else f"the {kind(value)} {quoted(value)}"


def truth(value: object) -> bool:
    """Return a boolean unchanged, and refuse any other value."""
    if not isinstance(value, bool):
        raise EvaluationError(f"expected true or false, but got {describe(value)}")
    return value


def compare(sign: str, left: Any, right: Any) -> bool:
    if sign in ("in", "not in"):
        return contains(right, left) == (sign == "in")
    if isinstance(left, str) and isinstance(right, str):
        # Texts of different lengths are unequal at once, so only equal lengths are charged.
        spend(len(left) if len(left) == len(right) else 0)
        return COMPARISONS[sign](left, right)
    equality = sign in ("==", "!=")
    if equality and (left is None or right is None):
        return (left is right) == (sign == "==")
    if not _comparable(left, right) or (not equality and kind(left) in ("null", "dict", "list")):
        raise EvaluationError(f"cannot compare {describe(left)} with {describe(right)}")
    if isinstance(left, list | dict) and len(left) == len(right):
        spend_on(left)
    return COMPARISONS[sign](*_aligned(left, right))


def contains(container: Any, part: Any) -> bool:
    """Whether a text holds a substring, a dict holds a key, or a list holds an item.

    Searching a list in which no item has the type of `part` is an error, and not just false.
    """
    if isinstance(container, str | dict) and isinstance(part, str):
        spend(len(container) if isinstance(container, str) else 0)
        return part in container
    if isinstance(container, list):
        spend(ITEM * len(container))
        comparable = [item for item in container if _comparable(item, part)]
        # A null, or a list that is empty or all null, shows no clash of types.
        if comparable or part is None or all(item is None for item in container):
            return any(compare("==", item, part) for item in comparable)
    raise EvaluationError(f"cannot look for {describe(part)} in {describe(container)}")


def calculate(sign: str, left: Any, right: Any) -> Any:
    """Apply an arithmetic operator to numbers, dates or durations. `+` joins texts or lists."""
    kinds = {kind(left), kind(right)}
    joins = sign == "+" and kinds in ({"text"}, {"list"})
    if joins:
        spend_on(left, right)
        return left + right
    try:
        if kinds <= {"number", "date", "datetime", "duration"}:
            result = _ARITHMETIC[sign](*_aligned(left, right))
            return _in_range(_in_the_zone_of((left, right), result))
    except (TypeError, ValueError, ArithmeticError):
        pass
    raise EvaluationError(f"cannot work out {describe(left)} {sign} {describe(right)}")


def _in_range(result: Any) -> Any:
    """Return a result unchanged, unless it is a huge integer or a float that is not finite."""
    if isinstance(result, int) and abs(result) >= _TOO_LARGE:
        raise EvaluationError("a number has more than the limit of 2,000 digits")
    if isinstance(result, float) and not math.isfinite(result):
        # `calculate` catches this, and reports it with the operands.
        raise OverflowError
    return result


def _in_the_zone_of(operands: tuple[Any, Any], result: Any) -> Any:
    """Move a datetime result from its fixed offset back into the zone of its operand."""
    if not isinstance(result, datetime) or result.tzinfo is None:
        return result
    zone = next(each.tzinfo for each in operands if isinstance(each, datetime))
    return result.astimezone(zone)


def _at_its_offset(value: Any) -> Any:
    """Replace a datetime's named zone by its fixed offset. Return other values unchanged.

    Within one zone Python calculates by the wall clock, on which a day may have 23 or 25 hours.
    """
    if not isinstance(value, datetime) or isinstance(value.tzinfo, timezone | None):
        return value
    return value.replace(tzinfo=timezone(value.utcoffset() or timedelta()))


def _comparable(left: Any, right: Any) -> bool:
    """Whether two values have one type. Datetimes must both be aware, or both naive."""
    if isinstance(left, datetime) and isinstance(right, datetime):
        return (left.tzinfo is None) == (right.tzinfo is None)
    return kind(left) == kind(right)


def _aligned(left: Any, right: Any) -> tuple[Any, Any]:
    """Prepare two operands for Python's operators.

    Beside a `Decimal`, a float becomes the decimal that was written, so that 0.1 equals
    Decimal("0.1"). A datetime gets a fixed offset.
    """
    if isinstance(left, Decimal) and isinstance(right, float):
        return left, Decimal(repr(right))
    if isinstance(left, float) and isinstance(right, Decimal):
        return Decimal(repr(left)), right
    return _at_its_offset(left), _at_its_offset(right)
