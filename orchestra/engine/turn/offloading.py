"""Keeping user code out of a worker's own threads, where a step that hangs would stop the worker.

A turn in such a thread applies its trigger only. The tokens that this sets moving are offloaded
to a slot, as a job, which is leased before any step runs.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Runner = Callable[[Callable[[], object]], None]

_local = threading.local()


@contextmanager
def enabled(follow_elsewhere: Runner | None = None) -> Iterator[None]:
    """Have this thread's turns offload within the block.

    `follow_elsewhere`, if given, runs each commit's follow-ups in another thread.
    """
    _local.is_on = True
    _local.runner = follow_elsewhere
    try:
        yield
    finally:
        _local.is_on = False
        _local.runner = None


def is_on() -> bool:
    """Say whether this thread is within `offloading.enabled`, so that its turns must offload."""
    return getattr(_local, "is_on", False)


def runner() -> Runner | None:
    """Return the function that runs this thread's follow-ups in another thread, or None."""
    return getattr(_local, "runner", None)
