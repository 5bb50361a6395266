"""Functions on lists.

A parameter's name is part of FEEL, since a call may name its arguments. Functions that are
registered under one name are overloads. With `gathers`, `max(1, 2)` means `max([1, 2])`.
"""

import math
import sys
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from functools import cmp_to_key

from orchestra.core.expressions.feel import loops
from orchestra.core.expressions.feel.arithmetic import approximate, calculate
from orchestra.core.expressions.feel.evaluation import Invalid, as_in_camunda, check_items, spend
from orchestra.core.expressions.feel.functions.registry import built_in
from orchestra.core.expressions.feel.temporal import Duration, Months
from orchestra.core.expressions.feel.values import (
    Function,
    Value,
    all_true,
    any_true,
    identity,
    positions,
)


@built_in()
def list_contains(list_: list[Value], element: Value) -> bool:
    # `identity` gives keys that are equal as in FEEL, where true is not 1.
    return identity(element) in map(identity, list_)


@built_in()
def index_of(list_: list[Value], match: Value) -> list[Decimal]:
    wanted = identity(match)
    return [Decimal(position) for position, item in enumerate(list_, 1) if identity(item) == wanted]


@built_in()
def count(list_: list[Value]) -> Decimal:
    return Decimal(len(list_))


@built_in(gathers=True)
def min_(list_: list[Value]) -> Value:
    keys = positions(_non_empty(list_))
    return list_[keys.index(min(keys))]


@built_in(gathers=True)
def max_(list_: list[Value]) -> Value:
    keys = positions(_non_empty(list_))
    return list_[keys.index(max(keys))]


@built_in(gathers=True)
def sum_(list_: list[Decimal]) -> Decimal:
    return sum(_non_empty(list_), Decimal(0))


@built_in("sum", gathers=True)
def sum_of_durations(list_: list[Duration | Months]) -> Value:
    spend(len(list_))
    total = _non_empty(list_)[0]
    for duration in list_[1:]:
        total = calculate("+", total, duration)
    return total


@built_in(gathers=True)
def product(list_: list[Decimal]) -> Value:
    return math.prod(_non_empty(list_))


@built_in(gathers=True)
def mean(list_: list[Decimal]) -> Decimal:
    return sum_(list_) / len(list_)


@built_in(gathers=True)
def median(list_: list[Decimal]) -> Decimal:
    ordered = sorted(_non_empty(list_))
    return mean(ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1])


@built_in(gathers=True)
def stddev(list_: list[Decimal]) -> Decimal:
    centre = mean(list_)
    variance = sum_([(item - centre) ** 2 for item in list_]) / (len(list_) - 1)
    return approximate(approximate(variance).sqrt())


@built_in(gathers=True)
def mode(list_: list[Decimal]) -> list[Decimal]:
    counts = Counter(list_)
    highest = max(counts.values(), default=0)
    return sorted(item for item, times in counts.items() if times == highest)


def _non_empty(items: list[Value]) -> list[Value]:
    """Return the list, or raise `Invalid` if it is empty."""
    if not items:
        raise Invalid("the list is empty")
    spend(len(items) / 5)
    return items


@built_in("all", "and", gathers=True)
def all_(list_: list[Value]) -> bool | None:
    return all_true(list_)


@built_in("any", "or", gathers=True)
def any_(list_: list[Value]) -> bool | None:
    return any_true(list_)


@built_in()
def sublist(list_: list[Value], start_position: Decimal, length: Decimal | None = None) -> Value:
    if as_in_camunda():
        start = _unbounded_index(start_position, list_)
        end = len(list_) if length is None else start + _bounded(length)
        return list_[max(start, 0) : max(end, 0)]
    return list_[loops.slice_of(start_position, length, len(list_))]


def _index(position: Decimal, items: list[Value]) -> int:
    """Return Python's index for a position. Only Camunda allows one that is outside the list."""
    if as_in_camunda():
        return _unbounded_index(position, items)
    return loops.index_of(position, len(items))


def _unbounded_index(position: Decimal, items: list[Value]) -> int:
    """Return the index for a position. It is negative for a position before the list's start."""
    if not (whole := _bounded(position)):
        raise Invalid("there is no position 0; the first is 1, and the last is -1")
    return whole - 1 if whole > 0 else len(items) + whole


def _bounded(number: Decimal) -> int:
    """Truncate a position or a length. It is capped first, since converting a huge one is slow."""
    return int(min(number.copy_abs(), Decimal(sys.maxsize)).copy_sign(number))


@built_in("append")
def append_one(list_: list[Value], item: Value) -> list[Value]:
    """Return the list with one more item. A call with named arguments needs this overload."""
    return [*list_, item]


@built_in()
def append(*list_and_items: Value) -> list[Value]:
    list_, *items = list_and_items
    if not isinstance(list_, list):
        raise Invalid("the first argument is not a list")
    return list_ + items


@built_in("concatenate", gathers=True, only_in_camunda=True)
def concatenate_lists(lists: list[Value]) -> list[Value]:
    """Join lists as Camunda does, where a lone argument is the list of those to join."""
    return concatenate(*(each if isinstance(each, list) else [each] for each in lists))


@built_in()
def concatenate(*list_: list[Value]) -> list[Value]:
    check_items(sum(map(len, list_)))
    return [item for each in list_ for item in each]


@built_in()
def insert_before(list_: list[Value], position: Decimal, newItem: Value) -> list[Value]:
    index = max(_index(position, list_), 0)
    return [*list_[:index], newItem, *list_[index:]]


@built_in()
def remove(list_: list[Value], position: Decimal) -> list[Value]:
    index = _index(position, list_)
    return list_ if index < 0 else list_[:index] + list_[index + 1 :]


@built_in("list replace")
def replace_at(list_: list[Value], position: Decimal, newItem: Value) -> list[Value]:
    index = loops.index_of(position, len(list_))
    return [*list_[:index], newItem, *list_[index + 1 :]]


@built_in("list replace")
def replace_matching(list_: list[Value], match: Function, newItem: Value) -> list[Value]:
    return [newItem if _holds(match, item, newItem) else item for item in list_]


@built_in()
def reverse(list_: list[Value]) -> list[Value]:
    return list_[::-1]


@built_in("union", gathers=True, only_in_camunda=True)
def union_of_lists(lists: list[Value]) -> list[Value]:
    return distinct_values(concatenate_lists(lists))


@built_in()
def union(*list_: list[Value]) -> list[Value]:
    return distinct_values(concatenate(*list_))


@built_in()
def distinct_values(list_: list[Value]) -> list[Value]:
    return [group[0] for group in _group_equal_items(list_)]


def _group_equal_items(items: list[Value]) -> list[list[Value]]:
    groups: dict[object, list[Value]] = {}
    for item in items:
        groups.setdefault(identity(item), []).append(item)
    return list(groups.values())


@built_in()
def flatten(list_: list[Value]) -> list[Value]:
    return list(_leaves(list_))


def _leaves(items: list[Value]) -> Iterator[Value]:
    spend(len(items))
    for item in items:
        if isinstance(item, list):
            yield from _leaves(item)
        else:
            yield item


@built_in("sort")
def sort_ascending(list_: list[Value]) -> list[Value]:
    spend(len(list_))
    keys = positions(list_)
    return [list_[index] for index in sorted(range(len(list_)), key=keys.__getitem__)]


@built_in()
def sort(list_: list[Value], precedes: Function) -> list[Value]:
    def order(left: Value, right: Value) -> int:
        return -1 if _holds(precedes, left, right) else 0  # Sorting asks only what is less.

    return sorted(list_, key=cmp_to_key(order))


def _holds(function: Function, *arguments: Value) -> bool:
    """Return what a FEEL function gives for the arguments. Raise `Invalid` if it is no boolean."""
    spend(3)
    result = function.call(arguments, {})
    if not isinstance(result, bool):
        raise Invalid("the function gives neither true nor false")
    return result


# Camunda 8 adds the rest. The first two only give parameters the names that they have there.


@built_in("sublist")
def sublist_from_start(list_: list[Value], start: Decimal, length: Decimal | None = None) -> Value:
    return sublist(list_, start, length)


@built_in("append")
def append_items(list_: list[Value], items: list[Value]) -> list[Value]:
    return list_ + items


@built_in()
def duplicate_values(list_: list[Value]) -> list[Value]:
    return [group[0] for group in _group_equal_items(list_) if len(group) > 1]


@built_in()
def is_empty(list_: list[Value]) -> bool:
    return not list_


@built_in()
def partition(list_: list[Value], size: Decimal) -> list[list[Value]]:
    if size < 1:
        raise Invalid("the size is less than 1")
    # The size is capped first, since converting a huge number is slow.
    step = int(min(size, Decimal(len(list_) + 1)))
    return [list_[start : start + step] for start in range(0, len(list_), step)]
