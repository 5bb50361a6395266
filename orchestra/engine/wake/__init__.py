"""Hints that work is due, and a lock that spares duplicate sweeps.

A hint is the name of a queue that has a due job. A lost hint only delays work until the next poll,
and a lost lock only repeats a sweep, so neither may hold up its caller for long.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from orchestra import conf
from orchestra.engine.wake import endings, postgres
from orchestra.engine.wake.breaker import SHARED_BREAKER

MAX_HINTS = 8  # For one queue at once. Each worker that wakes goes on until the queue is empty.

breaker = SHARED_BREAKER
_local_listeners: list[Callable[[str], None]] = []


def workers(jobs: Mapping[str, int]) -> None:
    """Wake workers, given the number of jobs that have become due on each queue."""
    # A worker in this very process is woken directly, whatever `WAKE` is.
    for on_hint in list(_local_listeners):
        for queue in jobs:
            on_hint(queue)
    if conf.get("WAKE") == "celery":
        celery_workers(jobs)
    elif conf.get("WAKE") == "postgres":
        postgres.notify(list(jobs))
    elif conf.get("WAKE") == "redis":
        from orchestra.engine.wake import redis

        breaker.call(redis.publisher(list(jobs)))


def celery_workers(jobs: Mapping[str, int], after: float | None = None) -> None:
    """Send a Celery task for each due job, up to `MAX_HINTS` a queue, `after` some seconds."""
    from orchestra.engine.wake import celery

    hints = [queue for queue, count in jobs.items() for _ in range(min(count, MAX_HINTS))]
    celery.send(hints, breaker, after)


@contextmanager
def listening(on_hint: Callable[[str], None], stop: threading.Event) -> Iterator[None]:
    """Within the block, call `on_hint` with the queue of each hint from any process."""

    def receive(hint: str) -> None:
        if hint == endings.LISTENER_BEGAN:
            endings.note_listener()
        else:
            on_hint(hint)

    if conf.get("WAKE") == "redis":
        from orchestra.engine.wake import redis

        threading.Thread(target=redis.listen, args=(receive, stop), daemon=True).start()
    elif conf.get("WAKE") == "postgres":
        threading.Thread(target=postgres.listen, args=(receive, stop), daemon=True).start()
    _local_listeners.append(on_hint)
    try:
        yield
    finally:
        _local_listeners.remove(on_hint)


@contextmanager
def turn_to_sweep(name: str) -> Iterator[bool]:
    """Try for a sweep's Redis lock, and yield whether the caller should run the sweep.

    The answer is False only if Redis says that another process holds the lock.
    """
    if not (conf.get("REDIS_CACHE") or conf.get("WAKE") == "redis"):
        yield True
        return
    from orchestra.engine.wake import redis

    lock = redis.SweepLock(name)
    held = breaker.call(lock.acquire)
    try:
        # `held` is None if Redis is down or slow, or the breaker skipped the call. The sweep then
        # runs without the lock, since a duplicate sweep is harmless.
        yield held is not False
    finally:
        # A slow `acquire` goes on in the breaker's thread, and may yet succeed. `lock.held` shows
        # whether it has so far. If it succeeds later, it sees `wanted` and releases the lock
        # itself.
        lock.wanted = False
        if lock.held:
            breaker.call(lock.release)
