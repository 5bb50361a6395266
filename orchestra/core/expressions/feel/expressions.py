"""Parsed expressions and unary tests, ready to be evaluated any number of times."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import Any

from orchestra.core.expressions.feel import nodes
from orchestra.core.expressions.feel.calls import wrong_calls
from orchestra.core.expressions.feel.evaluation import check_result, evaluating
from orchestra.core.expressions.feel.nodes import INPUT, Node
from orchestra.core.expressions.feel.parser import parse_tree
from orchestra.core.expressions.feel.scopes import Scope, Variables
from orchestra.core.expressions.feel.values import Value, any_true
from orchestra.core.values.mistakes import Mistake


@dataclass(frozen=True, eq=False)
class Expression:
    tree: Node

    def wrong_call(self, *, camunda: bool = False) -> Mistake | None:
        """Return the mistake in the first call that has a wrong name or wrong arguments, if any."""
        return next(wrong_calls(self.tree, {}, camunda=camunda), None)

    def evaluate(
        self,
        variables: Mapping[str, Any],
        *,
        now: datetime | None = None,
        zone: tzinfo = UTC,
        remarks: list[str] | None = None,
        camunda: bool = False,
    ) -> Value:
        """Give a FEEL value. FEEL's own errors give null, and add their reasons to `remarks`."""
        with evaluating(now, zone, remarks, camunda=camunda):
            value = self.tree.evaluate(Scope(Variables(variables), {}))
            check_result(value)
            return value


@dataclass(frozen=True, eq=False)
class UnaryTests:
    """What an input cell of a decision table holds, such as `< 10, [20..30]`."""

    tests: tuple[Node, ...]  # Empty for a blank cell or "-", which every value passes.
    negated: bool = False

    def passes(self, subject: Value, scope: Scope, alias: str = INPUT) -> bool:
        """Whether `subject` passes any of the tests, or fails them all if they are negated.

        The tests may call the subject `alias`. An evaluation must be under way.
        """
        if not self.tests:
            return True
        result = any_true(nodes.passes(subject, test, scope, alias) for test in self.tests)
        # A result of null passes neither a test nor its negation.
        return result is (not self.negated)


@lru_cache(maxsize=4096)
def parse(text: str, names: frozenset[str] = frozenset()) -> Expression:
    """Parse an expression.

    `names` lists the names that the lexer must read whole. A name needs listing only if it contains
    a keyword or a symbol, as `terms and conditions` does.
    """
    return Expression(parse_tree(text, names, "expression"))


@lru_cache(maxsize=4096)
def parse_tests(text: str, names: frozenset[str] = frozenset()) -> UnaryTests:
    """Parse a decision table's input cell. `names` is as for `parse`."""
    if text.strip() in ("", "-"):
        return UnaryTests(())
    tests = parse_tree(text, names, "tests")
    match tests:
        # The grammar reads `not(a, b)` as a call. As a whole cell, it negates the list of tests.
        case [nodes.Call(nodes.Name("not"), negated)] if negated:
            return UnaryTests(negated, negated=True)
    return UnaryTests(tests)
