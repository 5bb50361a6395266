"""Comparison and arithmetic. Unlike types are an error, never a quiet `false`."""

import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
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
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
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
    return next((name for types, name in _KINDS if isinstance(value, types)), "object")


# Says whether the expression that is being worked out has read a secret, of which any value that
# an error quotes may be made.
secret_was_read: ContextVar[Callable[[], bool]] = ContextVar("secret", default=lambda: False)


def quoted(value: object) -> str:
    return show(MASK if secret_was_read.get()() else masked(value))


def describe(value: object) -> str:
    return "null" if value is None else f"the {kind(value)} {quoted(value)}"


def truth(value: object) -> bool:
    if not isinstance(value, bool):
        raise EvaluationError(f"expected true or false, but got {describe(value)}")
    return value


def compare(sign: str, left: Any, right: Any) -> bool:
    if sign in ("in", "not in"):
        return contains(right, left) == (sign == "in")
    equality = sign in ("==", "!=")
    if equality and (left is None or right is None):
        return (left is right) == (sign == "==")
    if not _comparable(left, right) or (not equality and kind(left) in ("null", "dict", "list")):
        raise EvaluationError(f"cannot compare {describe(left)} with {describe(right)}")
    if isinstance(left, str | list | dict) and len(left) == len(right):
        spend_on(left)
    left, right = _aligned(left, right)
    return bool((left == right) == (sign == "==") if equality else _ORDERINGS[sign](left, right))


def contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, str | dict) and isinstance(part, str):
        spend(len(whole) if isinstance(whole, str) else 0)
        return part in whole
    if isinstance(whole, list):
        spend(ITEM * len(whole))
        alike = [item for item in whole if _comparable(item, part)]
        if alike or part is None or all(item is None for item in whole):
            return any(compare("==", item, part) for item in alike)
    raise EvaluationError(f"cannot look for {describe(part)} in {describe(whole)}")


def calculate(sign: str, left: Any, right: Any) -> Any:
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
    if isinstance(result, int) and abs(result) >= _TOO_LARGE:
        raise EvaluationError("a number has more than the limit of 2,000 digits")
    if isinstance(result, float) and not math.isfinite(result):
        raise OverflowError
    return result


def _in_the_zone_of(operands: tuple[Any, Any], result: Any) -> Any:
    """Give a time that was worked out at a fixed offset the zone that it started with."""
    if not isinstance(result, datetime) or result.tzinfo is None:
        return result
    zone = next(each.tzinfo for each in operands if isinstance(each, datetime))
    return result.astimezone(zone)


def _at_its_offset(value: Any) -> Any:
    """Within one zone Python goes by the wall clock, on which a day may have 23 or 25 hours."""
    if not isinstance(value, datetime) or isinstance(value.tzinfo, timezone | None):
        return value
    return value.replace(tzinfo=timezone(value.utcoffset() or timedelta()))


def _comparable(left: Any, right: Any) -> bool:
    if isinstance(left, datetime) and isinstance(right, datetime):
        return (left.tzinfo is None) == (right.tzinfo is None)
    return kind(left) == kind(right)


def _aligned(left: Any, right: Any) -> tuple[Any, Any]:
    """Read a float as the decimal that was written, so that 0.1 equals Decimal("0.1")."""
    if isinstance(left, Decimal) and isinstance(right, float):
        return left, Decimal(repr(right))
    if isinstance(left, float) and isinstance(right, Decimal):
        return Decimal(repr(left)), right
    return _at_its_offset(left), _at_its_offset(right)
