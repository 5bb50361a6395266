"""Chooses sample values for each input of a table, and finds the samples that each cell passes.

A set of samples is an integer with a bit for each sample.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from typing import Any

from orchestra.core.expressions.feel import UnaryTests, nodes
from orchestra.core.expressions.feel.arithmetic import calculate
from orchestra.core.expressions.feel.evaluation import Invalid, evaluating
from orchestra.core.expressions.feel.nodes import INPUT, Node
from orchestra.core.expressions.feel.scopes import Scope
from orchestra.core.expressions.feel.temporal import (
    DAY,
    MILLISECOND,
    SECOND,
    Date,
    Duration,
    Months,
)
from orchestra.core.expressions.feel.types import BUILT_IN
from orchestra.core.expressions.feel.values import (
    ORDERINGS,
    Value,
    compare,
    identity,
    kind_of,
    positions,
)
from orchestra.formats.dmn import java, juel_cells
from orchestra.formats.dmn.declared import Typed
from orchestra.formats.dmn.itemtypes import unwrap
from orchestra.formats.dmn.tables import DecisionTable, InputColumn
from orchestra.formats.dmn.xml import Dialect

_CONSTRUCTORS = ("date", "time", "date and time", "duration")
_NOTHING = Scope({}, {})


class NotLiteral(Exception):
    """A column holds something that cannot be judged without the variables."""


@dataclass(frozen=True)
class Axis:
    """One input of a table, with its samples."""

    expression: str
    samples: list[Value]
    allowed: int  # The samples that the input may be.
    cells: list[int]  # For each rule, the allowed samples that pass its cells.


def axes(logic: DecisionTable) -> list[Axis]:
    """Return an axis for each distinct input expression of a table.

    Columns with the same expression, such as a lower and an upper bound, share an axis.
    """
    columns: dict[str, list[InputColumn]] = {}
    for column, written in zip(logic.inputs, logic.table.inputs, strict=True):
        columns.setdefault(written.expression, []).append(column)
    table_axes = []
    for expression, shared_columns in columns.items():
        with evaluating():
            try:
                table_axes.append(_axis(expression, shared_columns, logic.dialect))
            except (NotLiteral, Invalid):
                label = shared_columns[0].label
                problem = (
                    f"a cell of the input {label!r} reads a variable, computes its"
                    " value, or has another type than the other cells"
                )
                raise NotLiteral(problem) from None
    return table_axes


def is_constant(node: Node) -> bool:
    """Whether a node is a literal, or a call such as `date("2030-01-31")`."""
    match node:
        case nodes.Literal() | nodes.TemporalLiteral():
            return True
        case nodes.Call(nodes.Name(name), [nodes.Literal()]):
            return name in _CONSTRUCTORS
        case Typed(source) | java.Converted(source):
            return is_constant(source)
    return False


def _literals(test: Node, alias: str) -> Iterator[Value]:
    """Yield the values at which a test's result may change. `alias` is a name for its input.

    Raise `NotLiteral` if the test does more than compare its input with constants.
    """
    match test:
        case _ if is_constant(test):
            yield test.evaluate(_NOTHING)
        case nodes.Interval() | nodes.OpenComparison() if all(map(is_constant, test.children)):
            yield from (end.evaluate(_NOTHING) for end in test.children)
        case nodes.Comparison(nodes.Name(name), _, right) if name in (INPUT, alias):
            if not is_constant(right):
                raise NotLiteral
            yield right.evaluate(_NOTHING)
        case nodes.List() | nodes.And() | nodes.Or() | juel_cells.Condition():
            for child in test.children:
                yield from _literals(child, alias)
        case _:
            raise NotLiteral


def _axis(expression: str, columns: list[InputColumn], dialect: Dialect) -> Axis:
    """Choose samples for the columns that share one expression, and test each cell on them."""
    first = columns[0]
    # `narrowing` has the tests that limit which values the input can have at all.
    plain, narrowing = unwrap(first.type)
    if dialect is Dialect.STANDARD:  # Elsewhere, nothing holds an input to its listed values.
        narrowing += [column.allowed for column in columns if column.allowed]
    cells = [(cell, column.alias) for column in columns for cell in column.cells]
    cells += [(tests, INPUT) for tests in narrowing]
    literals = [
        literal
        for cell, alias in cells
        for test in cell.tests
        for literal in _literals(test, alias)
    ]
    non_null = [literal for literal in literals if literal is not None]
    is_boolean = plain is BUILT_IN["boolean"] or any(isinstance(each, bool) for each in non_null)
    # Samples are put in one order, which literals of several types do not have.
    if len({kind_of(each) for each in non_null} | ({"boolean"} if is_boolean else set())) > 1:
        raise NotLiteral
    if is_boolean:
        ordered: list[Value] = [False, True]
    elif (
        non_null
        and isinstance(non_null[0], str)
        and not any(_uses_order(cell) for cell, _ in cells)
    ):
        ordered = _in_order([*non_null, _other_than(non_null)])
    else:
        ordered = _around(non_null, first.type_name)
    scale = _Scale(ordered or [_any_value(first)], with_null=None in literals)
    allowed = scale.everything
    for tests in narrowing:
        # A list of allowed values never rules out null.
        allowed &= scale.passing(tests, INPUT) | scale.null
    passing = [allowed] * len(first.cells)
    for column in columns:
        for rule, cell in enumerate(column.cells):
            passing[rule] &= scale.passing(cell, column.alias)
    return Axis(expression, scale.samples, allowed, passing)


class _Scale:
    """The samples of one input in ascending order, followed by null if some cell mentions null."""

    def __init__(self, ordered: list[Value], with_null: bool) -> None:
        self.keys = _keys(ordered)
        self.samples = [*ordered, None] if with_null else ordered
        self.null = 1 << len(ordered) if with_null else 0
        self.everything = (1 << len(self.samples)) - 1

    def passing(self, cell: UnaryTests, alias: str) -> int:
        """Return the set of samples that pass a cell."""
        if not cell.tests:
            return self.everything
        # A test may also give null, so `not(…)` passes only where every test is false.
        some_true, all_false = 0, self.everything
        for test in cell.tests:
            for start, stop in self.intervals(test, alias):
                verdict = nodes.passes(self.samples[start], test, _NOTHING, alias)
                # The bits from `start` up to, but not including, `stop`.
                interval = (1 << stop) - (1 << start)
                if verdict is True:
                    some_true |= interval
                if verdict is not False:
                    all_false &= ~interval
        return all_false if cell.negated else some_true

    def intervals(self, test: Node, alias: str) -> Iterator[tuple[int, int]]:
        """Return the (start, stop) indexes of the runs of samples that a test treats alike.

        The test then needs to be tried on only one sample of each run.
        """
        cuts = {0, len(self.keys), len(self.samples)}
        for key in _keys([each for each in _literals(test, alias) if each is not None]):
            cuts |= {bisect_left(self.keys, key), bisect_right(self.keys, key)}
        return pairwise(sorted(cuts))


def _keys(values: list[Value]) -> list[Any]:
    """Return sort keys for values of one type. FEEL does not order booleans, but Python does."""
    return values if values and isinstance(values[0], bool) else positions(values)


def _uses_order(cell: UnaryTests) -> bool:
    """Whether a cell has a range or an ordering such as `<`, and not only tests for equality."""
    return any(
        isinstance(node, nodes.Interval)
        or (isinstance(node, nodes.OpenComparison | nodes.Comparison) and node.sign in ORDERINGS)
        for test in cell.tests
        for node in test.walk()
    )


def _other_than(texts: list[str]) -> str:
    """Return a text that is none of `texts`."""
    other = "other"
    while other in texts:
        other += "?"
    return other


def _any_value(column: InputColumn) -> Value:
    """Return an arbitrary sample for a column whose cells have no literal."""
    return Decimal(0) if unwrap(column.type)[0] is BUILT_IN["number"] else "other"


def _around(literals: list[Value], type_name: str) -> list[Value]:
    """Return the literals, and a value from each interval before, between and after them."""
    points = _in_order(literals)
    if not points:
        return []
    if isinstance(points[0], str):
        # The empty text sorts before all others, and a text with a space added just after itself.
        return _in_order(["", *points, *(f"{point} " for point in points)])
    # A fraction would show a gap between `<= 1` and `>= 2` that no whole number falls into.
    if type_name in java.WHOLE_TYPES and isinstance(points[0], Decimal):
        return _in_order([Decimal(math.floor(p) + step) for p in points for step in (-1, 0, 1)])
    between = [_between(low, high) for low, high in pairwise(points)]
    return _in_order([*points, *between, _moved(points[0], "-"), _moved(points[-1], "+")])


def _between(low: Value, high: Value) -> Value:
    """Give a round value between two others, or the lower one if none lies between them."""
    if compare("<", candidate := _moved(low, "+"), high):
        return candidate
    if isinstance(low, Decimal):
        return (low + high) / 2
    return low if isinstance(low, Date | Months) else calculate("+", low, Duration(MILLISECOND))


def _moved(value: Value, sign: str) -> Value:
    """Return the value one unit higher or lower: by 1, a day, a month or a second."""
    units = {Decimal: Decimal(1), Date: Duration(DAY), Months: Months(1)}
    with suppress(Invalid):  # At the end of the calendar.
        return calculate(sign, value, units.get(type(value), Duration(SECOND)))
    return value


def _in_order(values: list[Value]) -> list[Value]:
    """Return the distinct values in ascending order."""
    distinct = list({identity(value): value for value in values}.values())
    keyed = sorted(zip(positions(distinct), distinct, strict=True), key=lambda pair: pair[0])
    return [value for _, value in keyed]
