"""Limiting how many turns a caller's thread takes after its commit.

The caller's own work is delivering the messages that it sent and admitting the instances that it
started. That always runs. It may cause further turns, endlessly so in a loop of messages, so each
of those comes out of a budget. What the budget does not cover is left to workers.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

FURTHER_TURNS = 10

_local = threading.local()


@dataclass
class Budget:
    turns: int


@dataclass(frozen=True)
class Account:
    """The budget to which a piece of work is charged, and whether it is the caller's own work."""

    budget: Budget
    is_own: bool


def account_for_new_work() -> Account:
    """Return the account for work that is queued now.

    Work that is queued by other after-commit work shares that work's budget, and is not the
    caller's own.
    """
    return Account(_current_budget() or Budget(FURTHER_TURNS), is_own=_current_account() is None)


def charge_to(account: Account | None) -> None:
    """Set the account for the work that this thread does from now on."""
    _local.account = account


@contextmanager
def shared(turns: int) -> Iterator[None]:
    """Have all the turns in the block share one budget, as those of a sweep do."""
    outer = getattr(_local, "shared", None)
    _local.shared = Budget(turns)
    try:
        yield
    finally:
        _local.shared = outer


def is_callers_own() -> bool:
    """Say whether what is running now is a caller's own work."""
    account = _current_account()
    return account is None or account.is_own


def use_a_turn() -> bool:
    """Take one further turn out of the budget. Returns False if none is left."""
    budget = _current_budget()
    if budget is None or budget.turns == 0:
        return False
    budget.turns -= 1
    return True


def _current_account() -> Account | None:
    return getattr(_local, "account", None)


def _current_budget() -> Budget | None:
    account = _current_account()
    return account.budget if account else getattr(_local, "shared", None)
