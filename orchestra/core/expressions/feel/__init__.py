"""FEEL, the expression language of DMN, with the functions that Camunda 8 adds to it."""

from orchestra.core.expressions.feel.conversion import to_python, to_text, to_variable
from orchestra.core.expressions.feel.evaluation import AssertionFailed, LimitExceeded, Stopped
from orchestra.core.expressions.feel.expressions import Expression, UnaryTests, parse, parse_tests

__all__ = [
    "AssertionFailed",
    "Expression",
    "LimitExceeded",
    "Stopped",
    "UnaryTests",
    "parse",
    "parse_tests",
    "to_python",
    "to_text",
    "to_variable",
]
