"""How much one evaluation may build and search, so that none can use up a process's memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from orchestra.core.expressions.errors import OverBudget
from orchestra.core.values import MAX_BYTES
from orchestra.core.values.sizes import weight

# In characters. It leaves room for several passes over the largest variables that can be stored.
BUDGET = 8 * MAX_BYTES

_left: ContextVar[int] = ContextVar("expression_budget")


@contextmanager
def budgeted() -> Iterator[None]:
    reset = _left.set(BUDGET)
    try:
        yield
    finally:
        _left.reset(reset)


def spend(characters: int) -> None:
    if (left := _left.get() - characters) < 0:
        raise OverBudget(f"it handles more than the limit of {BUDGET // 2**20} MiB of values")
    _left.set(left)


def spent() -> int:
    """Return how many characters the current evaluation has been charged."""
    return BUDGET - _left.get()


def spend_on(*values: object) -> None:
    """Count one pass over values. Call it before a copy of them is made."""
    spend(weight(list(values), _left.get()))
