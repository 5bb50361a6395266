"""For each input of a table, a few values that stand for all, and which of them each cell takes."""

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
    expression: str
    samples: list[Value]
    allowed: int  # The samples that the input may be.
    cells: list[int]  # For each rule, the allowed samples that it takes.


def axes(logic: DecisionTable) -> list[Axis]:
    """Columns with one expression, such as a lower and an upper bound, share an axis."""
    columns: dict[str, list[InputColumn]] = {}
    for column, written in zip(logic.inputs, logic.table.inputs, strict=True):
        columns.setdefault(written.expression, []).append(column)
    found = []
    for expression, alike in columns.items():
        with evaluating():
            try:
                found.append(_axis(expression, alike, logic.dialect))
            except (NotLiteral, Invalid):
                problem = (
                    f"a cell of the input {alike[0].label!r} reads a variable, computes its"
                    " value, or has another type than the other cells"
                )
                raise NotLiteral(problem) from None
    return found


def is_constant(node: Node) -> bool:
    match node:
        case nodes.Literal() | nodes.TemporalLiteral():
            return True
        case nodes.Call(nodes.Name(name), [nodes.Literal()]):
            return name in _CONSTRUCTORS
        case Typed(source) | java.Converted(source):
            return is_constant(source)
    return False


def _literals(test: Node, alias: str) -> Iterator[Value]:
    """Give the values at which a test's verdict may change."""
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
    first = columns[0]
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
    known = [literal for literal in literals if literal is not None]
    is_boolean = plain is BUILT_IN["boolean"] or any(isinstance(each, bool) for each in known)
    if len({kind_of(each) for each in known} | ({"boolean"} if is_boolean else set())) > 1:
        raise NotLiteral
    if is_boolean:
        ordered: list[Value] = [False, True]
    elif known and isinstance(known[0], str) and not any(_orders(cell) for cell, _ in cells):
        ordered = _in_order([*known, _other_than(known)])
    else:
        ordered = _around(known, first.type_name)
    line = _Line(ordered or [_any_value(first)], with_null=None in literals)
    allowed = line.everything
    for tests in narrowing:
        allowed &= line.passing(tests, INPUT) | line.null
    taken = [allowed] * len(first.cells)
    for column in columns:
        for rule, cell in enumerate(column.cells):
            taken[rule] &= line.passing(cell, column.alias)
    return Axis(expression, line.samples, allowed, taken)


class _Line:
    """Samples in ascending order, and then null if some cell speaks of it."""

    def __init__(self, ordered: list[Value], with_null: bool) -> None:
        self.keys = _keys(ordered)
        self.samples = [*ordered, None] if with_null else ordered
        self.null = 1 << len(ordered) if with_null else 0
        self.everything = (1 << len(self.samples)) - 1

    def passing(self, cell: UnaryTests, alias: str) -> int:
        if not cell.tests:
            return self.everything
        some_true, all_false = 0, self.everything
        for test in cell.tests:
            for start, stop in self.stretches(test, alias):
                verdict = nodes.passes(self.samples[start], test, _NOTHING, alias)
                stretch = (1 << stop) - (1 << start)
                if verdict is True:
                    some_true |= stretch
                if verdict is not False:
                    all_false &= ~stretch
        return all_false if cell.negated else some_true

    def stretches(self, test: Node, alias: str) -> Iterator[tuple[int, int]]:
        """Cut the samples at a test's own literals, so that it is tried on a few only."""
        cuts = {0, len(self.keys), len(self.samples)}
        for key in _keys([each for each in _literals(test, alias) if each is not None]):
            cuts |= {bisect_left(self.keys, key), bisect_right(self.keys, key)}
        return pairwise(sorted(cuts))


def _keys(values: list[Value]) -> list[Any]:
    return values if values and isinstance(values[0], bool) else positions(values)


def _orders(cell: UnaryTests) -> bool:
    return any(
        isinstance(node, nodes.Interval)
        or (isinstance(node, nodes.OpenComparison | nodes.Comparison) and node.sign in ORDERINGS)
        for test in cell.tests
        for node in test.walk()
    )


def _other_than(texts: list[str]) -> str:
    other = "other"
    while other in texts:
        other += "?"
    return other


def _any_value(column: InputColumn) -> Value:
    return Decimal(0) if unwrap(column.type)[0] is BUILT_IN["number"] else "other"


def _around(literals: list[Value], type_name: str) -> list[Value]:
    """Give the literals, and a value from each stretch before, between and after them."""
    points = _in_order(literals)
    if not points:
        return []
    if isinstance(points[0], str):
        return _in_order(["", *points, *(f"{point} " for point in points)])
    if type_name in java.WHOLE_TYPES and isinstance(points[0], Decimal):
        return _in_order([Decimal(math.floor(p) + step) for p in points for step in (-1, 0, 1)])
    between = [_after(low, high) for low, high in pairwise(points)]
    return _in_order([*points, *between, _moved(points[0], "-"), _moved(points[-1], "+")])


def _after(low: Value, high: Value) -> Value:
    """Give a round value between two others, or the lower one if none lies between them."""
    if compare("<", candidate := _moved(low, "+"), high):
        return candidate
    if isinstance(low, Decimal):
        return (low + high) / 2
    return low if isinstance(low, Date | Months) else calculate("+", low, Duration(MILLISECOND))


def _moved(value: Value, sign: str) -> Value:
    units = {Decimal: Decimal(1), Date: Duration(DAY), Months: Months(1)}
    with suppress(Invalid):  # At the end of the calendar.
        return calculate(sign, value, units.get(type(value), Duration(SECOND)))
    return value


def _in_order(values: list[Value]) -> list[Value]:
    distinct = list({identity(value): value for value in values}.values())
    keyed = sorted(zip(positions(distinct), distinct, strict=True), key=lambda pair: pair[0])
    return [value for _, value in keyed]
