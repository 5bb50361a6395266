"""Waking workers, and the sweep lock, on the server of a django-redis cache.

A hint is a published message with the name of a queue that has a due job.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from django.core.cache import caches

from orchestra import conf
from orchestra.engine.wake.breaker import SOCKET_TIMEOUT
from orchestra.extras import required_imports

with required_imports(extra="redis"):
    from django_redis import get_redis_connection
    from redis import ConnectionPool, Redis
    from redis.backoff import NoBackoff
    from redis.exceptions import LockError
    from redis.retry import Retry

LOCK_SECONDS = 30


def _server(name: str) -> tuple[Any, str]:
    """Return a Redis client, and the cache's key for `name`."""
    alias = conf.get("REDIS_CACHE") or "default"
    client = _client_with_timeouts(get_redis_connection(alias).connection_pool)
    return client, str(caches[alias].make_key(f"orchestra:{name}"))


@cache
def _client_with_timeouts(pool: ConnectionPool) -> Redis:
    """Return a client like the site's, but with short timeouts and no retries."""
    timeouts = {"socket_timeout": SOCKET_TIMEOUT, "socket_connect_timeout": SOCKET_TIMEOUT}
    options = {**pool.connection_kwargs, **timeouts, "retry": Retry(NoBackoff(), 0)}
    return Redis(connection_pool=ConnectionPool(connection_class=pool.connection_class, **options))


def publisher(queues: list[str]) -> Callable[[], object]:
    """Return a function that publishes a hint for each queue, for the breaker to call."""
    client, channel = _server("wake")
    return lambda: [client.publish(channel, queue) for queue in queues]


def endings_publisher(hint: str) -> Callable[[], bool]:
    """Return a function that publishes a hint about endings, and says whether anyone heard it."""
    client, channel = _server("endings")
    return lambda: bool(client.publish(channel, hint))


def listen(on_hint: Callable[[str], None], stop: threading.Event) -> None:
    """Call `on_hint` with the queue of each hint, until `stop`."""
    _listen("wake", on_hint, stop, lambda: None)


def listen_for_endings(on_hint: Callable[[str], None], stop: threading.Event, began: str) -> None:
    """Call `on_hint` with each hint about endings, until `stop`. First send workers `began`."""
    _listen("endings", on_hint, stop, lambda: publisher([began])())


def _listen(
    name: str,
    on_hint: Callable[[str], None],
    stop: threading.Event,
    on_connect: Callable[[], object],
) -> None:
    """Call `on_hint` with each message on a channel, until `stop`. Reconnect after errors."""
    while not stop.is_set():
        with suppress(Exception):  # Polling covers the gap, and a publisher logs the outage.
            client, channel = _server(name)
            with client.pubsub(ignore_subscribe_messages=True) as hints:
                hints.subscribe(channel)
                hints.get_message(timeout=SOCKET_TIMEOUT)  # The server confirms the subscription.
                on_connect()
                while not stop.is_set():
                    if hint := hints.get_message(timeout=1):
                        on_hint(hints.encoder.decode(hint["data"], force=True))
        stop.wait(1)


class SweepLock:
    """A Redis lock on one sweep. The caller clears `wanted` once the sweep has run."""

    def __init__(self, name: str) -> None:
        self._name = f"sweep:{name}"
        self.wanted = True
        self.held = False

    def acquire(self) -> bool:
        """Take the lock without waiting for its holder, and say whether that succeeded."""
        client, key = _server(self._name)
        # Not thread-local, because the breaker acquires and releases in different threads.
        self._lock = client.lock(key, timeout=LOCK_SECONDS, blocking=False, thread_local=False)
        self.held = bool(self._lock.acquire())
        if self.held and not self.wanted:  # The answer came after the sweep had run without it.
            self.release()
        return self.held

    def release(self) -> None:
        with suppress(LockError):  # It expired during a long sweep.
            self._lock.release()
