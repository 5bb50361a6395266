"""Work that follows a commit, in the calling thread. If it fails, the sweeps finish it.

A caller's own work is what follows its own turn: delivering what it sent, admitting what it
started. That always runs. It may cause further work, without end in a loop of messages, so each
further turn is paid for from a budget, and what that does not cover is left to workers.
"""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from asgiref.local import Local
from django.db import transaction

from orchestra import log
from orchestra.kernel.delta import Delta
from orchestra.store.database import owns_transaction

FURTHER_TURNS = 10

Follower = Callable[[str, Delta], None]

_followers: list[Follower] = []
_local = Local()


@dataclass
class _Budget:
    turns: int


@dataclass(frozen=True)
class _Work:
    function: Callable[[], object]
    budget: _Budget
    own: bool


def follower(function: Follower) -> Follower:
    """Have a function see each committed delta. It may take turns, so the turn cannot import it."""
    _followers.append(function)
    return function


def turns_taken() -> int:
    """Count this thread's turns."""
    return getattr(_local, "turns", 0)


def follow(using: str, delta: Delta) -> None:
    _local.turns = turns_taken() + 1
    after_commit(using, *(partial(function, using, delta) for function in _followers))


def after_commit(using: str, *functions: Callable[[], object]) -> None:
    budget, own = _budget() or _Budget(FURTHER_TURNS), _running() is None
    work = [_Work(function, budget, own) for function in functions]
    transaction.on_commit(lambda: _run(work), using=using)


def is_callers_own() -> bool:
    """Say whether what is running now is a caller's own work, rather than further work."""
    work = _running()
    return work is None or work.own


def pay_for_a_turn() -> bool:
    """Take one further turn out of the budget. Returns False if none is left."""
    budget = _budget()
    if budget is None or budget.turns == 0:
        return False
    budget.turns -= 1
    return True


@contextmanager
def shared_budget(turns: int) -> Iterator[None]:
    """Have all the turns in the block share one budget for further work."""
    outer, _local.budget = getattr(_local, "budget", None), _Budget(turns)
    try:
        yield
    finally:
        _local.budget = outer


def refresh(using: str, read: Callable[[], None]) -> None:
    """Bring a caller's object up to date. Once its verb has committed, that cannot fail it."""
    try:
        read()
    except Exception:
        if not owns_transaction(using):
            raise
        log.failure("aftermath_failed", "the caller's object could not be refreshed")


def _running() -> _Work | None:
    return getattr(_local, "running", None)


def _budget() -> _Budget | None:
    work = _running()
    return work.budget if work else getattr(_local, "budget", None)


def _run(work: list[_Work]) -> None:
    # Work that causes more is queued, so that a long chain of deliveries does not recurse.
    if _running():
        _local.queue.extend(work)
        return
    queue = _local.queue = deque(work)
    try:
        while queue:
            _local.running = queue.popleft()
            try:
                _local.running.function()
            except Exception:
                log.failure("aftermath_failed", "work that follows a commit")
    finally:
        _local.running = _local.queue = None
