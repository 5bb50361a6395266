"""Hints that instances have ended, for the callers of `engine.result`.

One hint names all the instances that ended in a commit. Its sender learns whether any process was
listening, and if none was, sends no more for `SILENCE` seconds. A process that begins to listen
tells the workers, which ends their silence at once. Waiters also poll, so a hint may be lost.
"""

import os
import threading
import time
from collections.abc import Callable, Collection
from typing import Protocol, Self
from uuid import UUID

from orchestra import conf
from orchestra.engine.wake import postgres
from orchestra.engine.wake.breaker import SHARED_BREAKER

SILENCE = 1.0
# How long the listener outlasts the last waiter. PostgreSQL waits five seconds for connections to
# close before it refuses to drop a database, as at the end of a site's tests.
LINGER = 2.0
MAX_NAMED = 500  # `NOTIFY` takes 8,000 bytes. A hint about more instances wakes every waiter.
EVERYONE = "*"
LISTENER_BEGAN = ""  # Sent to workers in place of a queue's name, which is never empty.


class Ended(Protocol):
    id: UUID


class _Process:
    """This process's waiters, its listener, and what it knows of other processes' listeners."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.watches: dict[str, set[Watch]] = {}
        self.last_watched_at = 0.0
        self.is_listening = False
        self.unheard_at = -SILENCE
        self.listener_began_at = -SILENCE


_process = _Process()
if hasattr(os, "register_at_fork"):  # A forked process has none of its parent's threads.
    os.register_at_fork(after_in_child=lambda: vars(_process).update(vars(_Process())))


class Watch:
    """Within its block, calls `on_hint` from any thread if the watched instance may have ended."""

    def __init__(self, on_hint: Callable[[], object]) -> None:
        self.on_hint = on_hint
        self._key: str | None = None
        self._is_over = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with _process.lock:
            self._is_over = True
            self._leave()

    def move_to(self, id: UUID) -> None:
        """Watch this instance, in place of any other."""
        with _process.lock:
            # A cancelled `aresult` may leave a read running in a thread, which then comes here.
            if not self._is_over:
                self._leave()
                self._key = _key(id)
                _process.watches.setdefault(self._key, set()).add(self)

    def _leave(self) -> None:
        if self._key is not None:
            _process.watches[self._key].remove(self)
            if not _process.watches[self._key]:
                del _process.watches[self._key]
            _process.last_watched_at = time.monotonic()


def announce(instances: Collection[Ended]) -> None:
    """Wake the waiters for these instances, in this process and with one hint in all others."""
    if _process.watches:
        _receive(_hint(instances))
    now = time.monotonic()
    is_silent = _process.listener_began_at < _process.unheard_at > now - SILENCE
    if is_silent or (transport := _transport()) is None:
        return
    if transport == "postgres":
        was_heard = postgres.notify_endings(_hint(instances))
    else:
        from orchestra.engine.wake import redis

        was_heard = bool(SHARED_BREAKER.call(redis.endings_publisher(_hint(instances))))
    if not was_heard:
        _process.unheard_at = now


def note_listener() -> None:
    """End this process's silence, because another process has begun to listen."""
    _process.listener_began_at = time.monotonic()


def listen() -> None:
    """Have this process receive other processes' hints, for as long as it has a `Watch`."""
    if (transport := _transport()) is None:
        return
    with _process.lock:
        if _process.is_listening:
            return
        _process.is_listening = True
    if transport == "postgres":
        target = postgres.listen_for_endings
    else:
        from orchestra.engine.wake import redis

        target = redis.listen_for_endings
    arguments = (_receive, _Unwatched(), LISTENER_BEGAN)
    threading.Thread(target=target, args=arguments, name="orchestra-endings", daemon=True).start()


class _Unwatched(threading.Event):
    """Stops a listener: it sets itself once the process has had no `Watch` for `LINGER` seconds."""

    def is_set(self) -> bool:
        with _process.lock:
            is_idle = not _process.watches and time.monotonic() > _process.last_watched_at + LINGER
            if is_idle and not super().is_set():
                self.set()
                _process.is_listening = False
        return super().is_set()


def _transport() -> str | None:
    """Return "postgres", "redis" or None. Celery can reach only its own workers."""
    setting: str | None = conf.get("WAKE")
    if setting == "celery":
        return "redis" if conf.get("REDIS_CACHE") else None
    return setting


def _key(id: UUID) -> str:
    """Return the random end of an id. If two instances share one, a waiter only reads once more."""
    return id.hex[-12:]


def _hint(instances: Collection[Ended]) -> str:
    if len(instances) > MAX_NAMED:
        return EVERYONE
    return " ".join(_key(instance.id) for instance in instances)


def _receive(hint: str) -> None:
    with _process.lock:
        keys = _process.watches if hint == EVERYONE else hint.split()
        watches = [watch for key in keys for watch in _process.watches.get(key, ())]
    for watch in watches:
        watch.on_hint()
