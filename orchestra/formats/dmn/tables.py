"""Decision tables: which rules match, and what the hit policy makes of their outputs.

`rule` and `index` are the positions, from 0, of a row and of an input column. A remark is a
sentence that records why a value is null or a cell could not be tested, as with `< 5` on text.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache

from orchestra.core.expressions.feel import UnaryTests
from orchestra.core.expressions.feel.evaluation import Invalid, current, remark, spend
from orchestra.core.expressions.feel.functions import BUILT_IN
from orchestra.core.expressions.feel.nodes import INPUT, Node, passes
from orchestra.core.expressions.feel.scopes import MISSING, Scope
from orchestra.core.expressions.feel.types import Type
from orchestra.core.expressions.feel.values import Value, describe, same
from orchestra.formats.dmn.errors import Failure
from orchestra.formats.dmn.xml import Dialect

SINGLE_HIT = ("UNIQUE", "FIRST", "PRIORITY", "ANY")
HIT_POLICIES = (*SINGLE_HIT, "COLLECT", "RULE ORDER", "OUTPUT ORDER")
AGGREGATIONS = ("SUM", "MIN", "MAX", "COUNT")


# A table as its author wrote it, for drawing.


@dataclass(frozen=True)
class Input:
    label: str
    expression: str


@dataclass(frozen=True)
class Output:
    name: str
    label: str


@dataclass(frozen=True)
class Rule:
    id: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    annotation: str


@dataclass(frozen=True)
class Table:
    hit_policy: str
    aggregation: str | None
    inputs: tuple[Input, ...]
    outputs: tuple[Output, ...]
    rules: tuple[Rule, ...]

    @property
    def gives_a_list(self) -> bool:
        return self.hit_policy not in SINGLE_HIT and not self.aggregation


# The same table, parsed. Each column holds its cell of every rule.


@dataclass(frozen=True)
class InputColumn:
    label: str
    expression: Node
    type: Type
    type_name: str
    alias: str  # The name by which cells may refer to the input, besides `?`.
    allowed: UnaryTests | None
    cells: tuple[UnaryTests, ...]


@dataclass(frozen=True)
class OutputColumn:
    name: str
    type_name: str
    allowed: UnaryTests | None  # The allowed values, in order of priority.
    default: Node | None
    cells: tuple[Node, ...]


Row = list[Value]  # A value for each output.
Untested = dict[tuple[int, int], str]  # Why a cell could not be tested, by its rule and column.


@dataclass
class Record:
    """What happened in each table of one evaluation, by the table's key."""

    matches: dict[str, list[int]] = field(default_factory=dict)  # Rules, counted from 1.
    # The inputs that some cell could not test: the type of the value, by the column's index.
    untested: dict[str, dict[int, str]] = field(default_factory=dict)


_record: ContextVar[Record] = ContextVar("dmn_record")


@contextmanager
def recording() -> Iterator[Record]:
    """Collect what happens in every table that is evaluated within the block."""
    token = _record.set(Record())
    try:
        yield _record.get()
    finally:
        _record.reset(token)


def _try_cell(cell: UnaryTests, value: Value, scope: Scope, alias: str) -> tuple[bool, list[str]]:
    """Return whether a value passes a cell, and the errors that testing it gave.

    The cell's remarks are kept out of the evaluation's, since they say only what went wrong. The
    table rewords them to say where.
    """
    evaluation = current()
    earlier = evaluation.remarks, evaluation.errors
    evaluation.remarks, evaluation.errors = [], []
    try:
        return cell.passes(value, scope, alias), evaluation.errors
    finally:
        evaluation.remarks, evaluation.errors = earlier


@dataclass
class DecisionTable(Node):
    key: str  # The table's key in the `Record`.
    decision_name: str
    table: Table
    dialect: Dialect
    inputs: list[InputColumn]
    outputs: list[OutputColumn]

    def compute(self, scope: Scope) -> Value:
        """Return the table's value, and record which rules matched. With none, use any defaults."""
        if self.dialect is Dialect.FLOWABLE:
            scope = scope.inner(self._flowable_defaults(scope))
        rules = self._matching_rules(scope)
        matches = _record.get().matches
        # A table in a loop or a function runs several times, so its matches add up.
        matches[self.key] = sorted({*matches.get(self.key, ()), *(rule + 1 for rule in rules)})
        if not rules and any(column.default for column in self.outputs):
            row = [c.default.evaluate(scope) if c.default else None for c in self.outputs]
            return self._row_value(row)
        return self._apply_hit_policy(self._rows(rules, scope), rules, scope)

    def _matching_rules(self, scope: Scope) -> list[int]:
        """Return the indexes of the rules that match.

        A cell that cannot be tested leaves a remark. The remark counts as an error unless the table
        provides for the input's value.
        """
        input_value = cache(lambda index: self._input_value(self.inputs[index], scope))
        if self.dialect is not Dialect.FLOWABLE:  # Flowable reads an input only if needed.
            for index in range(len(self.inputs)):
                input_value(index)
        matching = []
        untested: Untested = {}
        for rule in range(len(self.table.rules)):
            spend(1 + len(self.inputs) / 10)
            if all(
                self._passes(rule, index, input_value(index), scope, untested)
                for index, column in enumerate(self.inputs)
                if column.cells[rule].tests
            ):
                matching.append(rule)
                if self.table.hit_policy == "FIRST":
                    break
        is_expected = cache(lambda index: self._has_a_cell_for(input_value(index), index, scope))
        for (rule, index), reason in untested.items():
            # A null input is no error if a rule matched all the same. Any other input is an error
            # if the cell reads a variable, since the variable may be what is wrong.
            if input_value(index) is None:
                is_allowed = bool(matching) or is_expected(index)
            else:
                is_allowed = not self._reads_a_variable(rule, index) and is_expected(index)
            remark(reason, is_an_error=not is_allowed)
        return matching

    def _has_a_cell_for(self, value: Value, index: int, scope: Scope) -> bool:
        """Say whether any cell of a column, other than a blank or "-", accepts the value.

        If so, the author expected the value, as with `null` or `"n/a"` in a column that has `< 5`.
        """
        column = self.inputs[index]
        tries = (_try_cell(cell, value, scope, column.alias) for cell in column.cells if cell.tests)
        return any(passed for passed, _ in tries)

    def _reads_a_variable(self, rule: int, index: int) -> bool:
        """Whether a cell mentions a variable other than its column's input."""
        column = self.inputs[index]
        names = {name for test in column.cells[rule].tests for name in test.mentions}
        return any(name not in (INPUT, column.alias) and name not in BUILT_IN for name in names)

    def _passes(
        self, rule: int, index: int, value: Value, scope: Scope, untested: Untested
    ) -> bool:
        """Whether `value` passes one cell. If it cannot be tested, note why in `untested`."""
        column = self.inputs[index]
        passed, reasons = _try_cell(column.cells[rule], value, scope, column.alias)
        # `null, < 5` passes null, though its second test cannot be made. A variable that cannot be
        # read is another matter: `not(limit)` would pass anything.
        if passed and not (reasons and value is not None and self._reads_a_variable(rule, index)):
            return True
        if reasons:
            _record.get().untested.setdefault(self.key, {})[index] = describe(value)
            untested[rule, index] = (
                f"the decision {self.decision_name!r} could not test its input {column.label!r},"
                f" which is {describe(value)}: {reasons[0]}"
            )
        return passed

    def _input_value(self, column: InputColumn, scope: Scope) -> Value:
        value = column.expression.evaluate(scope)
        self._check_allowed(value, column.allowed, f"the input {column.label!r}", scope)
        return value

    def _check_allowed(
        self, value: Value, allowed: UnaryTests | None, what: str, scope: Scope
    ) -> None:
        """Raise `Invalid` if a value is not among those that its column lists.

        Only standard DMN enforces the list. In other dialects it is a suggestion for the author.
        """
        enforced = self.dialect is Dialect.STANDARD and value is not None
        if enforced and allowed and not allowed.passes(value, scope):
            raise Invalid(f"{what} is not one of its allowed values")

    def _rows(self, rules: list[int], scope: Scope) -> list[Row]:
        """Evaluate the output cells of each of the rules."""
        earlier: dict[str, Value] = {}
        if self.dialect is Dialect.FLOWABLE:  # There, a cell sees the outputs set before it.
            scope = scope.inner(earlier)
        rows = []
        for rule in rules:
            row = []
            for column, text in zip(self.outputs, self.table.rules[rule].outputs, strict=True):
                row.append(value := column.cells[rule].evaluate(scope))
                self._check_allowed(value, column.allowed, f"an output of rule {rule + 1}", scope)
                # An empty cell sets no output.
                if text:
                    earlier[column.name] = value
            rows.append(row)
        return rows

    def _apply_hit_policy(self, rows: list[Row], rules: list[int], scope: Scope) -> Value:
        """Return the table's value, given the output rows of the rules that matched."""
        policy = self.table.hit_policy
        if policy == "UNIQUE" and len(rows) > 1:
            raise Failure(
                f"{_rules_in_words(rules)} match, but the hit policy UNIQUE allows only one"
            )
        if policy == "ANY" and not all(same(rows[0], row) for row in rows):
            raise Failure(
                f"{_rules_in_words(rules)} match with unlike outputs, against the hit policy ANY"
            )
        if policy in ("PRIORITY", "OUTPUT ORDER"):
            rows = sorted(rows, key=lambda row: self._ranks(row, scope))
        if policy in SINGLE_HIT:
            return self._row_value(rows[0]) if rows else None
        if self.dialect.is_java:  # There, a rule whose outputs are left empty adds nothing.
            rows = [row for row in rows if any(value is not None for value in row)]
        if not self.table.aggregation:
            return [self._row_value(row) for row in rows]
        if len(self.outputs) == 1:
            return self._aggregated([row[0] for row in rows])
        columns = [self._aggregated([row[i] for row in rows]) for i in range(len(self.outputs))]
        return self._row_value(columns)

    def _aggregated(self, values: list[Value]) -> Value:
        """Apply the table's SUM, MIN, MAX or COUNT. With no values, all but COUNT give null."""
        assert self.table.aggregation
        if not values and self.table.aggregation != "COUNT":
            return None
        return BUILT_IN[self.table.aggregation.lower()].call([values], {})

    def _ranks(self, row: Row, scope: Scope) -> list[int]:
        """Return a row's sort key: each output's position among its column's allowed values."""
        ranks = []
        for column, value in zip(self.outputs, row, strict=True):
            tests = column.allowed.tests if column.allowed else ()
            indexes = (index for index, test in enumerate(tests) if passes(value, test, scope))
            ranks.append(next(indexes, len(tests)))
        return ranks

    def _row_value(self, row: Row) -> Value:
        """Return a row's only output, or else a context of its outputs by name."""
        if len(row) == 1:
            return row[0]
        return {column.name: value for column, value in zip(self.outputs, row, strict=True)}

    def _flowable_defaults(self, scope: Scope) -> dict[str, Value]:
        """Return the values that Flowable gives to unset variables.

        A boolean input is false. An output is 0 if it is a number, and otherwise empty text.
        """
        defaults: dict[str, Value] = {
            column.name: Decimal(0) if column.type_name == "number" else ""
            for column in self.outputs
        }
        for column, written in zip(self.inputs, self.table.inputs, strict=True):
            defaults.pop(written.expression, None)
            if column.type_name == "boolean":
                defaults[written.expression] = False
        return {name: value for name, value in defaults.items() if scope.find(name) is MISSING}


def _rules_in_words(rules: list[int]) -> str:
    numbers = [str(rule + 1) for rule in rules[:20]]
    last = f"{len(rules) - 20} more" if len(rules) > 20 else numbers.pop()
    return f"rules {', '.join(numbers)} and {last}"
