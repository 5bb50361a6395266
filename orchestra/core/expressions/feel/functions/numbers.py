"""Functions on numbers.

`built_in` makes each a FEEL function, with the signature's names and types. Functions that are
registered under one name are overloads. `Invalid` makes the call null. A unary plus rounds a
`Decimal` to FEEL's 34 digits.
"""

import decimal
import random
import re
from decimal import Decimal
from functools import partial

from orchestra.core.expressions.feel.arithmetic import POWER_STEPS, approximate
from orchestra.core.expressions.feel.conversion import from_python
from orchestra.core.expressions.feel.evaluation import NUMBERS, Invalid, spend
from orchestra.core.expressions.feel.functions.registry import built_in
from orchestra.core.expressions.feel.temporal import Duration, Months
from orchestra.core.expressions.feel.values import Value

MIN_SCALE, MAX_SCALE = -6111, 6176
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,6})?")
_ROUNDINGS = {
    "floor": decimal.ROUND_FLOOR,
    "ceiling": decimal.ROUND_CEILING,
    "round up": decimal.ROUND_UP,
    "round down": decimal.ROUND_DOWN,
    "round half up": decimal.ROUND_HALF_UP,
    "round half down": decimal.ROUND_HALF_DOWN,
}


_JAVAS_ROUNDINGS = ("UP", "DOWN", "CEILING", "FLOOR", "HALF_UP", "HALF_DOWN", "HALF_EVEN")


def _round(rounding: str, n: Decimal, scale: Decimal = Decimal(0)) -> Decimal:
    """Round to `scale` digits after the point, in one of the `decimal` module's modes."""
    if not MIN_SCALE <= scale <= MAX_SCALE:
        raise Invalid(f"a scale is from {MIN_SCALE} to {MAX_SCALE}")
    if n.adjusted() + int(scale) >= NUMBERS.prec:
        return +n  # A number of FEEL's precision has no digits that far to the right.
    unit = Decimal((0, (1,), -int(scale)))
    return +n.quantize(unit, rounding, decimal.Context(prec=NUMBERS.prec + 1))


for _name, _rounding in _ROUNDINGS.items():
    built_in(_name)(partial(_round, _rounding))


@built_in()
def decimal_(n: Decimal, scale: Decimal) -> Decimal:
    return _round(decimal.ROUND_HALF_EVEN, n, scale)


@built_in()
def abs_(n: Decimal | Duration | Months) -> Value:
    if isinstance(n, Duration):
        return Duration(abs(n.nanoseconds))
    return Months(abs(n.count)) if isinstance(n, Months) else abs(n)


@built_in()
def modulo(dividend: Decimal, divisor: Decimal) -> Decimal:
    """Return the remainder with the sign of the divisor. `Decimal` gives it the dividend's."""
    remainder = dividend % divisor
    return remainder + divisor if remainder and (remainder < 0) != (divisor < 0) else remainder


@built_in()
def sqrt(number: Decimal) -> Decimal:
    spend(5)
    return approximate((+number).sqrt())


@built_in()
def log(number: Decimal) -> Decimal:
    if number <= 0:
        raise Invalid("only a number above zero has a logarithm")
    spend(POWER_STEPS)
    return approximate((+number).ln())


@built_in()
def exp(number: Decimal) -> Decimal:
    spend(POWER_STEPS)
    return approximate((+number).exp())


@built_in()
def odd(number: Decimal) -> bool:
    return abs(number % 2) == 1


@built_in()
def even(number: Decimal) -> bool:
    return number % 2 == 0


@built_in("number")
def number_from_plain_text(from_: str) -> Value:
    if not _NUMBER.fullmatch(from_):
        raise Invalid("the text is not a number")
    return from_python(Decimal(from_), "number()")


@built_in("number")
def number_from_text(
    from_: str, grouping_separator: str | None, decimal_separator: str | None
) -> Value:
    if grouping_separator not in (" ", ",", ".", None) or decimal_separator not in (",", ".", None):
        raise Invalid("a separator is a comma or a full stop, or a space between groups")
    if grouping_separator and grouping_separator == decimal_separator:
        raise Invalid("the two separators are the same")
    text = from_.replace(grouping_separator or "", "")
    return number_from_plain_text(text.replace(decimal_separator or ".", "."))


# Camunda 8 adds the rest.


@built_in("number")
def number_from_grouped_text(from_: str, grouping_separator: str) -> Value:
    return number_from_text(from_, grouping_separator, None)


@built_in("decimal")
def decimal_by_mode(n: Decimal, scale: Decimal, mode: str) -> Decimal:
    """Round in the mode that has this name in Java. UNNECESSARY demands that no digit is lost."""
    if mode.upper() in _JAVAS_ROUNDINGS:
        return _round(f"ROUND_{mode.upper()}", n, scale)
    if mode.upper() != "UNNECESSARY":
        raise Invalid(f"the modes are {', '.join(_JAVAS_ROUNDINGS)} and UNNECESSARY")
    if (rounded := decimal_(n, scale)) != n:
        raise Invalid("the number has more digits than the scale allows")
    return rounded


@built_in("abs", only_in_camunda=True)
def abs_of_number(number: Decimal) -> Decimal:
    return abs(number)


@built_in()
def random_number() -> Decimal:
    return Decimal(repr(random.random()))
