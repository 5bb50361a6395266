"""Limits how much data one evaluation may build and search, to protect the process's memory."""

from contextvars import ContextVar

from orchestra.core.expressions.errors import OverBudget
from orchestra.core.values import MAX_BYTES
from orchestra.core.values.sizes import weight

# In characters. It leaves room for several passes over the largest variables that can be stored.
BUDGET = 8 * MAX_BYTES

_remaining: ContextVar[int] = ContextVar("expression_budget")


class Budget:
    """Runs its `with` block as one evaluation, with a full budget."""

    def __enter__(self) -> None:
        self._reset = _remaining.set(BUDGET)

    def __exit__(self, *exception: object) -> None:
        _remaining.reset(self._reset)


def spend(characters: int) -> None:
    """Charge the current evaluation, and raise `OverBudget` if its budget is used up."""
    if (left := _remaining.get() - characters) < 0:
        raise OverBudget(f"it handles more than the limit of {BUDGET // 2**20} MiB of values")
    _remaining.set(left)


def spent() -> int:
    """Return how many characters the current evaluation has been charged."""
    return BUDGET - _remaining.get()


def spend_on(*values: object) -> None:
    """Charge for one pass over the values. Call this before copying them."""
    spend(weight(list(values), _remaining.get()))
