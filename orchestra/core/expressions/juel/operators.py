"""JUEL's operators, which convert their operands to fit each other."""

import re
from datetime import date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any

from orchestra.core.expressions import operators
from orchestra.core.expressions.errors import EvaluationError
from orchestra.core.expressions.functions import to_date
from orchestra.core.expressions.operators import describe, kind

_EXACT_NUMBERS = (int, Decimal)
_NUMBER = re.compile(r" ?[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([eE][-+]?\d{1,2})? ?", re.ASCII)


def as_boolean(value: Any) -> bool:
    """Convert as Java does: null is false, and so is every text but "true" in any case."""
    if value is None or isinstance(value, str):
        # Five characters are enough to tell, and a long text is not copied.
        return value is not None and value[:5].lower() == "true"
    return operators.truth(value)


def as_number(value: Any) -> Any:
    """Convert null or numeric text to a number. Return any other value unchanged."""
    if value is None or value == "":
        return 0
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return int(value) if value.strip(" +-").isdigit() else float(value)
    return value


def as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        raise EvaluationError(f"{describe(value)} cannot be a part of a text")
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).lower()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def as_instant(value: Any, zone: tzinfo) -> datetime:
    """Convert a date, a datetime or ISO 8601 text to an aware datetime, by default in `zone`."""
    moment = value if isinstance(value, date) else to_date(value)
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=zone)


def compare(sign: str, left: Any, right: Any, zone: tzinfo) -> bool:
    """Apply a comparison, after converting operands of unlike types. Null has no order."""
    # A test of membership ("in" or "not in") converts nothing, nor does one of two texts.
    if "in" in sign or (type(left) is str and type(right) is str):
        return operators.compare(sign, left, right)
    if type(left) in _EXACT_NUMBERS and type(right) in _EXACT_NUMBERS:  # A shortcut, for speed.
        return operators.COMPARISONS[sign](left, right)
    kinds = {kind(left), kind(right)}
    is_equality = sign in ("==", "!=")
    if "null" in kinds and not is_equality:
        # Only `null <= null` and `null >= null` hold.
        return left is right and "=" in sign
    if kinds == {"text", "number"}:
        left, right = as_number(left), as_number(right)
    elif kinds == {"text", "boolean"}:
        left, right = as_boolean(left), as_boolean(right)
    elif kinds == {"text", "UUID"}:
        left, right = str(left), str(right)
    elif kinds != {"text"} and kinds <= {"text", "date", "datetime"}:
        left, right = as_instant(left, zone), as_instant(right, zone)
    elif is_equality and len(kinds) == 2 and not kinds & {"number", "boolean"}:
        return sign == "!="  # Java falls back on `equals()`, which is false for unlike types.
    try:
        return operators.compare(sign, left, right)
    except TypeError:  # A decision may pass values that have no order, such as FEEL's ranges.
        raise EvaluationError(f"cannot compare {describe(left)} with {describe(right)}") from None


def calculate(sign: str, left: Any, right: Any) -> Any:
    """Apply an arithmetic operator, taking null and numeric text for numbers as Java does.

    Other operands, such as texts to join or dates, follow the rules of orchestra's own language.
    """
    if left is None and right is None:
        return 0  # Even for a division.
    numbers = as_number(left), as_number(right)
    if {*map(kind, numbers)} != {"number"} or (sign == "+" and _are_to_be_joined(left, right)):
        return operators.calculate(sign, left, right)
    left, right = numbers
    if sign == "%":  # Java's remainder has the sign of the dividend.
        remainder = operators.calculate(sign, _absolute(left), _absolute(right))
        return -remainder if left < 0 else remainder
    return operators.calculate(sign, left, right)


def _are_to_be_joined(*sides: Any) -> bool:
    """Say whether `+` should join two texts that look like numbers, and not add them.

    It should if either has a space or ends with a dot, as "5 " does midway through `a + ' ' + b`.
    """
    are_texts = all(isinstance(side, str) for side in sides)
    return are_texts and any(" " in side or side.endswith(".") for side in sides)


def _absolute(number: Any) -> Any:
    """Return the absolute value. Unlike `abs()`, raise `EvaluationError` on an overflow."""
    return operators.calculate("*", -1, number) if number < 0 else number
