"""The operators +, -, *, / and **, on every pair of types that has them.

An operator's function returns None for any other pair, and `calculate` then raises `Invalid`.
"""

import math
from decimal import Decimal, DivisionByZero, InvalidOperation

from orchestra.core.expressions.feel.evaluation import (
    NUMBERS,
    Invalid,
    as_in_camunda,
    check_characters,
    spend,
    spend_on,
)
from orchestra.core.expressions.feel.temporal import DAY, Date, DateTime, Duration, Months, Time
from orchestra.core.expressions.feel.values import Value, describe

POWER_STEPS = 50  # A power or a logarithm takes about as long as this many other steps.


def calculate(sign: str, left: Value, right: Value) -> Value:
    try:
        result = _OPERATORS[sign](left, right)
    except (DivisionByZero, InvalidOperation):
        raise Invalid("a division by zero" if sign == "/" else "a power has no value") from None
    if result is None:
        raise Invalid(f"{sign} does not apply to {describe(left)} and {describe(right)}")
    return result


def negate(value: Value) -> Value:
    match value:
        case Decimal():
            return -value
        case Duration():
            return Duration(-value.nanoseconds)
        case Months():
            return Months(-value.count)
    raise Invalid(f"{describe(value)} cannot be negative")


def to_count(number: Decimal) -> int:
    """Truncate a number of months or nanoseconds to an `int`.

    A huge number is refused, because converting thousands of digits is slow.
    """
    if number and number.adjusted() >= NUMBERS.prec:
        raise Invalid("a duration is longer than the calendar")
    return int(number)


def approximate(number: Decimal) -> Decimal:
    """Cut a root, a logarithm or the like to the digits of a double, if Camunda is followed."""
    if as_in_camunda() and math.isfinite(double := float(number)):
        return Decimal(repr(double).removesuffix(".0"))
    return number


def _add(left: Value, right: Value) -> Value:
    """Return the sum, or None if the types cannot be added."""
    match left, right:
        case Decimal(), Decimal():
            return left + right
        case str(), str():
            check_characters(len(left) + len(right))
            spend_on(text := left + right)
            return text
        case Duration(), Duration():
            return Duration(left.nanoseconds + right.nanoseconds)
        case Months(), Months():
            return Months(left.count + right.count)
        case Duration() | Months(), Date() | Time() | DateTime():
            return _add(right, left)
        case Date(), Months():
            return left.plus_months(right.count)
        case Date(), Duration():
            return Date(left.ordinal + right.nanoseconds // DAY)
        case DateTime(), Months():
            return DateTime(left.date.plus_months(right.count), left.time)
        case DateTime(), Duration():
            return DateTime.at(left.instant + right.nanoseconds, left.zone)
        case Time(), Duration():
            return Time((left.nanoseconds + right.nanoseconds) % DAY, left.zone)
    return None


def _subtract(left: Value, right: Value) -> Value:
    match left, right:
        case Decimal(), Decimal():
            return left - right
        case _, Duration() | Months():
            return _add(left, negate(right))
        case Date(), Date() | DateTime():
            return _subtract(left.at_midnight(), right)
        case DateTime(), Date():
            return _subtract(left, right.at_midnight())
        case (DateTime(), DateTime()) | (Time(), Time()):
            if (left.zone is None) != (right.zone is None):
                raise Invalid("a time with a zone and one with none cannot be subtracted")
            return Duration(left.instant - right.instant)
    return None


def _multiply(left: Value, right: Value) -> Value:
    match left, right:
        case Decimal(), Decimal():
            return left * right
        case Duration(), Decimal():
            return Duration(to_count(left.nanoseconds * right))
        case Months(), Decimal():
            return Months(to_count(left.count * right))
        case Decimal(), Duration() | Months():
            return _multiply(right, left)
    return None


def _divide(left: Value, right: Value) -> Value:
    match left, right:
        case Decimal(), Decimal():
            return left / right
        case Duration(), Decimal():
            return Duration(to_count(left.nanoseconds / right))
        case Months(), Decimal():
            return Months(to_count(left.count / right))
        case Duration(), Duration():
            return Decimal(left.nanoseconds) / right.nanoseconds
        case Months(), Months():
            return Decimal(left.count) / right.count
    return None


def _power(left: Value, right: Value) -> Value:
    if not (isinstance(left, Decimal) and isinstance(right, Decimal)):
        return None
    # `Decimal` refuses 0 ** 0, which is 1 here.
    if not right:
        return Decimal(1)
    is_whole = right == right.to_integral_value()
    spend(1 if is_whole else POWER_STEPS)
    result = (+left) ** (+right)  # The plus rounds to 34 digits, which bounds the work.
    # `Decimal` gives infinity for zero to a negative power, and does not raise.
    if not result.is_finite():
        raise Invalid("a division by zero")
    return result if is_whole else approximate(result)


_OPERATORS = {"+": _add, "-": _subtract, "*": _multiply, "/": _divide, "**": _power}
