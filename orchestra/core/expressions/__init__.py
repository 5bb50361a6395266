"""Expressions over workflow variables: in orchestra's own small language, FEEL or JUEL."""

from orchestra.core.expressions.errors import EvaluationError, OverBudget
from orchestra.core.expressions.languages import (
    FEEL,
    JUEL,
    PLACEHOLDER,
    checked,
    parse,
    untagged,
    wrong_calls_in,
)
from orchestra.core.expressions.terms import Reading

__all__ = [
    "FEEL",
    "JUEL",
    "PLACEHOLDER",
    "EvaluationError",
    "OverBudget",
    "Reading",
    "checked",
    "parse",
    "untagged",
    "wrong_calls_in",
]
