"""Applies unary tests outside a decision table."""

from orchestra.core.expressions import feel
from orchestra.core.expressions.feel.conversion import from_python
from orchestra.core.expressions.feel.evaluation import evaluating
from orchestra.core.expressions.feel.scopes import Scope, Variables


def passes(subject, text, variables):
    tests = feel.parse_tests(text)
    with evaluating():
        return tests.passes(from_python(subject, "?"), Scope(Variables(variables), {}))
