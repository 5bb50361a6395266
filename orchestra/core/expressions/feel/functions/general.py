"""Functions on values of any type.

`built_in` makes each a FEEL function, with the signature's names and types. Functions that are
registered under one name are overloads. `Invalid` makes the call null.
"""

import json
from decimal import Decimal

from orchestra.core.expressions.feel import camunda_text
from orchestra.core.expressions.feel.conversion import from_python, to_text
from orchestra.core.expressions.feel.evaluation import (
    AssertionFailed,
    Invalid,
    as_in_camunda,
    check_result,
    spend,
)
from orchestra.core.expressions.feel.functions.registry import built_in
from orchestra.core.expressions.feel.temporal import DateTime, Time
from orchestra.core.expressions.feel.values import Value, same


@built_in()
def not_(negand: bool) -> bool:
    return not negand


@built_in()
def is_(value1: Value, value2: Value) -> bool:
    """Whether two values are identical. Unlike `=`, this tells apart one instant in two zones."""
    if isinstance(value1, Time | DateTime):
        return bool(value1 == value2)
    return same(value1, value2)


@built_in()
def string(from_: Value) -> str | None:
    check_result(from_)
    # `check_result` has charged for the value's full size, which bounds the text.
    if as_in_camunda() and not isinstance(from_, str | None):
        return camunda_text.to_literal(from_)
    return to_text(from_)


# Camunda 8 adds the rest.


@built_in()
def is_defined(value: Value) -> bool:
    # A variable that is not set evaluates to null, so unset and null are alike here.
    return value is not None


@built_in()
def get_or_else(value: Value, default: Value) -> Value:
    return default if value is None else value


@built_in()
def assert_(value: Value, condition: Value, cause: str | None = None) -> Value:
    if condition is not True:
        raise AssertionFailed(f"An assertion failed: {(cause or 'it is not true')[:200]}")
    return value


@built_in("fromAi")
def from_ai(
    value: Value,
    description: Value = None,
    type_: Value = None,
    schema: Value = None,
    options: Value = None,
) -> Value:
    """Return `value`. The other arguments only describe it to Camunda's AI connector."""
    return value


@built_in()
def to_json(value: Value) -> str:
    check_result(value)
    return camunda_text.to_json(value)


@built_in()
def from_json(value: str) -> Value:
    spend(len(value) / 20)
    try:
        parsed = json.loads(value, parse_float=Decimal, parse_int=Decimal)
    except ValueError:
        raise Invalid("the text is not JSON") from None
    return from_python(parsed, "from json()")
