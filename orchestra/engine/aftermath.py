"""Work that follows a commit, in the calling thread. If it fails, the sweeps finish it."""

from collections import deque
from collections.abc import Callable
from functools import partial

from asgiref.local import Local
from django.db import transaction

from orchestra import log
from orchestra.kernel.delta import Delta

Follower = Callable[[str, Delta], None]

_followers: list[Follower] = []
_local = Local()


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


def after_commit(using: str, *work: Callable[[], object]) -> None:
    transaction.on_commit(lambda: _run(work), using=using)


def _run(work: tuple[Callable[[], object], ...]) -> None:
    # Work that causes more is queued, so that a long chain of deliveries does not recurse.
    if (queue := getattr(_local, "queue", None)) is not None:
        queue.extend(work)
        return
    queue = _local.queue = deque(work)
    try:
        while queue:
            try:
                queue.popleft()()
            except Exception:
                log.failure("aftermath_failed", "work that follows a commit")
    finally:
        _local.queue = None
