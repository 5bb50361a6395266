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
def handing_over(queue: str, follow_elsewhere: Runner | None = None) -> Iterator[None]:
    """Leave those jobs on a queue that this worker serves, since no other worker may exist.

    With `follow_elsewhere`, that gets the work that follows each commit.
    """
    _local.queue = queue
    _local.runner = follow_elsewhere
    try:
        yield
    finally:
        _local.queue = None
        _local.runner = None


def queue() -> str | None:
    return getattr(_local, "queue", None)


def is_on() -> bool:
    return queue() is not None


def runner() -> Runner | None:
    return getattr(_local, "runner", None)
