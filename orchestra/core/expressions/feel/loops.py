"""Filters and loops, which FEEL and DMN's boxed expressions share."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal

from orchestra.core.expressions.feel.evaluation import (
    Invalid,
    allowing_errors,
    as_in_camunda,
    check_items,
    current,
    spend,
)
from orchestra.core.expressions.feel.scopes import Scope
from orchestra.core.expressions.feel.temporal import Date
from orchestra.core.expressions.feel.values import Range, Value, describe


def item_scope(scope: Scope, item: Value) -> Scope:
    """Return the scope of a filter's condition: `item`, and a context's entries by name."""
    scope = scope.inner({"item": item})
    return scope.inner(item) if isinstance(item, dict) else scope


def index_of(position: Decimal, length: int) -> int:
    """Turn a position, which counts from 1 or back from -1, into Python's index."""
    if not 1 <= abs(position) < length + 1:
        raise Invalid("there is nothing at that position; the first is 1, and the last is -1")
    return int(position) - 1 if position > 0 else length + int(position)


def slice_of(position: Decimal, count: Decimal | None, length: int) -> slice:
    """Return Python's slice for `count` items from a position, or for all if `count` is None."""
    start = index_of(position, length)
    if count is not None and count < 0:
        raise Invalid("the length is negative")
    return slice(start, None if count is None else start + int(min(count, Decimal(length))))


def select(source: Value, condition: Callable[[Scope], Value], scope: Scope) -> Value:
    """Return `source[condition]`: the items for which the condition is true.

    If the condition gives a number, return the item at that position.
    """
    if source is None:
        return None
    items = source if isinstance(source, list) else _list_of_one(source)
    if not items:
        return _select_from_nothing(condition, scope)
    # Only its value tells a position from a condition, so try it on the first item.
    first = condition(item_scope(scope, items[0]))
    if isinstance(first, Decimal):
        if first != first.to_integral_value():
            raise Invalid("a position in a list is not a whole number")
        return items[index_of(first, len(items))]
    if not (isinstance(first, bool | None) or as_in_camunda()):
        raise Invalid(f"a filter is {describe(first)}, not a condition or a position")
    rest = [item for item in items[1:] if condition(item_scope(scope, item)) is True]
    return items[:1] + rest if first is True else rest


def _list_of_one(value: Value) -> list[Value]:
    """Take a single value for a list, as the standard does and Camunda does not."""
    if as_in_camunda():
        raise Invalid(f"{describe(value)} is not a list")
    return [value]


def _select_from_nothing(condition: Callable[[Scope], Value], scope: Scope) -> list[Value]:
    """Filter an empty list. Raise `Invalid` if the condition is a position.

    The condition is evaluated only to learn its type. It has no item to read, so its remarks are
    dropped.
    """
    remarks = current().remarks
    count = len(remarks)
    with allowing_errors():
        is_position = isinstance(condition(item_scope(scope, None)), Decimal)
    del remarks[count:]
    if is_position:
        raise Invalid("an empty list has nothing at any position")
    return []


def items_of(source: Value) -> Iterable[Value]:
    """Return the items that a loop runs over. A single value counts as a list of one."""
    if isinstance(source, list):
        return source
    if source is None:
        raise Invalid("a loop is over null, not over a list")
    if not isinstance(source, Range):
        return _list_of_one(source)
    items = list(count_through(source.start, source.end))
    if not source.start_included:
        items = items[1:]
    return items if source.end_included else items[:-1]


def count_through(first: Value, last: Value) -> Iterator[Value]:
    """Give `first..last`, upwards or downwards."""
    if isinstance(first, Date) and isinstance(last, Date):
        return map(Date, _inclusive(first.ordinal, last.ordinal))
    if not all(isinstance(end, Decimal) and end == end.to_integral() for end in (first, last)):
        raise Invalid("a loop counts only through whole numbers or dates")
    check_items(int(abs(last - first)) + 1)
    step = 1 if first <= last else -1
    return (first + offset for offset in _inclusive(0, step * int(abs(last - first))))


def _inclusive(first: int, last: int) -> range:
    """Return the integers from `first` to `last`, both included, in either direction."""
    check_items(abs(last - first) + 1)
    spend(abs(last - first) / 2)
    return range(first, last + 1) if first <= last else range(first, last - 1, -1)


def collect(
    rounds: Iterable[Scope], body: Callable[[Scope], Value], *, partial: bool
) -> list[Value]:
    """Run a `for` loop. With `partial`, each round sees the results so far under that name."""
    results: list[Value] = []
    for scope in rounds:
        if partial:
            spend(len(results) / 100)
            scope = scope.inner({"partial": results.copy()})
        results.append(body(scope))
        check_items(len(results))
    return results
