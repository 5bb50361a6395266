"""Hints that work is due, and a lock that spares duplicate sweeps.

Losing any of it delays work until the next poll and loses nothing, so none of it can fail or hold
up its caller for long.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from orchestra import conf
from orchestra.engine.wake import postgres
from orchestra.engine.wake.breaker import Breaker

MOST_HINTS = 8  # For one queue at once. Each worker that wakes goes on until the queue is empty.

breaker = Breaker()
_in_this_process: list[Callable[[str], None]] = []


def workers(jobs: Mapping[str, int]) -> None:
    """Say how many jobs have become due on each queue."""
    for heard in list(_in_this_process):
        for queue in jobs:
            heard(queue)
    if conf.get("WAKE") == "celery":
        celery_workers(jobs)
    elif conf.get("WAKE") == "postgres":
        postgres.notify(list(jobs))
    elif conf.get("WAKE") == "redis":
        from orchestra.engine.wake import redis

        breaker.call(redis.publisher(list(jobs)))


def celery_workers(jobs: Mapping[str, int], after: float | None = None) -> None:
    from orchestra.engine.wake import celery

    hints = [queue for queue, count in jobs.items() for _ in range(min(count, MOST_HINTS))]
    celery.send(hints, breaker, after)


@contextmanager
def listening(heard: Callable[[str], None], stop: threading.Event) -> Iterator[None]:
    """Have `heard` called with the queue of each hint, from this process or another."""
    if conf.get("WAKE") == "redis":
        from orchestra.engine.wake import redis

        threading.Thread(target=redis.listen, args=(heard, stop), daemon=True).start()
    elif conf.get("WAKE") == "postgres":
        threading.Thread(target=postgres.listen, args=(heard, stop), daemon=True).start()
    _in_this_process.append(heard)
    try:
        yield
    finally:
        _in_this_process.remove(heard)


@contextmanager
def turn_to_sweep(name: str) -> Iterator[bool]:
    """Yield False only if Redis says that someone else is running this sweep."""
    if not (conf.get("REDIS_CACHE") or conf.get("WAKE") == "redis"):
        yield True
        return
    from orchestra.engine.wake import redis

    lock = redis.SweepLock(name)
    held = breaker.call(lock.acquire)
    try:
        yield held is not False
    finally:
        lock.wanted = False
        if lock.held:
            breaker.call(lock.release)
