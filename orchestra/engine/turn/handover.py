"""Keeping user code out of a worker's own threads, where a step that hangs would stop them all.

A turn in such a thread does what its trigger asks, and hands the tokens that this sets moving over
to a slot, as a job. That job's claim is counted before any step runs.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Runner = Callable[[Callable[[], object]], None]

_local = threading.local()


@contextmanager
def handing_over(follow_elsewhere: Runner | None = None) -> Iterator[None]:
    """With `follow_elsewhere`, that also gets the work that follows each commit."""
    _local.is_on = True
    _local.runner = follow_elsewhere
    try:
        yield
    finally:
        _local.is_on = False
        _local.runner = None


def is_on() -> bool:
    return getattr(_local, "is_on", False)


def runner() -> Runner | None:
    return getattr(_local, "runner", None)
