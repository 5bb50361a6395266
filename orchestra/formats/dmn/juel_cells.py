"""Lets a cell that is written in JUEL run among the FEEL nodes that make up a decision.

`core.expressions.juel` parses and evaluates the cell. This module converts the values that go in
and out, and charges the work to the decision's limits.
"""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from orchestra.core.expressions import EvaluationError, Reading, budget
from orchestra.core.expressions.feel import nodes
from orchestra.core.expressions.feel.conversion import from_python, to_python
from orchestra.core.expressions.feel.evaluation import check_result, current, spend
from orchestra.core.expressions.feel.nodes import INPUT, Node
from orchestra.core.expressions.feel.scopes import MISSING, Scope
from orchestra.core.expressions.feel.values import ORDERINGS, Value
from orchestra.core.expressions.juel import parser
from orchestra.core.expressions.juel.operators import as_boolean
from orchestra.core.expressions.operators import kind, secret_was_read
from orchestra.core.expressions.parser import BadSyntax
from orchestra.core.expressions.terms import Constant, Term
from orchestra.core.values.mistakes import Mistake, show
from orchestra.formats.dmn.errors import Failure


def is_wrapped(text: str) -> bool:
    return text.startswith(("${", "#{")) and text.endswith("}")


def parse(text: str) -> Node:
    """Read a cell that gives a value."""
    term = _parse(text, text)
    outline = _outline(term)
    return outline if isinstance(outline, nodes.Literal) else Expression(term, (outline,))


def parse_test(text: str, *, omits_input: bool) -> Node:
    """Read an input cell, such as `${amount > 5}`.

    With `omits_input`, as in Flowable, a cell with no `${…}` around it leaves out the input: `> 5`,
    `"x"` or `.size() > 1`.
    """
    source = text
    if omits_input and not is_wrapped(text):
        operator = "" if text.startswith(("==", "!=", "<", ">", ".")) else "=="
        source = f"{parser.CELL_INPUT} {operator} {text}"
    term = _parse(source, text)
    return Condition(term, (_outline(term),))


def _parse(source: str, as_written: str) -> Term:
    """Parse `source` as JUEL. A syntax error quotes `as_written`, the cell's own text."""
    try:
        term = parser.parse(source)
    except BadSyntax:
        hint = "Write the cell in FEEL, or compute the value in an earlier step."
        raise Mistake(f"{show(as_written)} is not JUEL of a kind that can run here", hint) from None
    if term.wrong_call:
        raise term.wrong_call
    return term


@dataclass
class Expression(Node):
    term: Term
    outline: tuple[Node, ...]  # Never evaluated. See `_outline`.

    def compute(self, scope: Scope) -> Value:
        """Evaluate the JUEL term, and return a FEEL value. An error fails the whole decision."""
        now = current().now
        assert now.tzinfo is not None
        reading = Reading(self._variables(scope), now, now.tzinfo)
        # A cell cannot tell whether its input is a secret, so its errors quote no value.
        reset = secret_was_read.set(lambda: True)
        try:
            with budget.Budget():
                value = self.term.value(reading)
                # JUEL counts characters, and FEEL counts a step for each hundred of them.
                spend(self.term.size + budget.spent() / 100)
            return self.result(value)
        except EvaluationError as error:
            raise Failure(f"a cell in JUEL fails, as {error}") from None
        finally:
            secret_was_read.reset(reset)

    def result(self, value: Any) -> Value:
        """Convert the term's Python value to the cell's FEEL value. `Condition` overrides this."""
        return from_python(value, "a cell in JUEL")

    def _variables(self, scope: Scope) -> dict[str, Any]:
        """Return the Python value of each variable that the cell mentions and that is set."""
        return {
            parser.CELL_INPUT if name == INPUT else name: _to_python(value)
            for name in self.mentions
            if (value := scope.find(name)) is not MISSING
        }


class Condition(Expression, nodes.Predicate):
    def result(self, value: Any) -> Value:
        return as_boolean(value)


def _to_python(value: Value) -> Any:
    """Convert a FEEL value to Python's. A list or a context is converted once per evaluation."""
    if value is None or isinstance(value, (str, Decimal, bool)):
        return value
    if not isinstance(value, list | dict):
        return to_python(value)
    converted = current().python_values
    if id(value) not in converted:
        # Charges for the value's full size before it is copied.
        check_result(value)
        # The value is kept beside its conversion, so that its id cannot be reused.
        converted[id(value)] = value, to_python(value)
    return converted[id(value)][1]


def _outline(term: Term) -> Node:
    """Return FEEL nodes that mirror a JUEL term's names, literals and comparisons.

    A table inspects this outline to bind its input, and to look for overlaps and gaps.
    """
    if isinstance(term, Constant):
        value = term.constant
        return nodes.Literal(Decimal(str(value)) if kind(value) == "number" else value)
    if term.path and not term.parts:
        return nodes.Name(INPUT if term.path == parser.CELL_INPUT else term.path)
    parts = tuple(map(_outline, term.parts))
    if term.operator in ("and", "or"):
        return nodes.And(parts) if term.operator == "and" else nodes.Or(parts)
    if term.operator in ("==", "!=", *ORDERINGS):
        return nodes.Comparison(parts[0], term.operator.replace("==", "="), parts[1])
    return Expression(term, parts)
