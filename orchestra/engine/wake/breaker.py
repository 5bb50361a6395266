"""Calls to a broker that may be down or frozen."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from orchestra import log

T = TypeVar("T")

MAX_WAIT = 0.25
SOCKET_TIMEOUT = 2.0
COOL_DOWN = 10.0


class Breaker:
    """A circuit breaker: after a call fails or is slow, skips all calls for `COOL_DOWN` seconds."""

    def __init__(self) -> None:
        self.resting_until = 0.0

    def call(self, function: Callable[[], T]) -> T | None:
        """Return a function's result, or None if the call is skipped, fails or is too slow."""
        if time.monotonic() < self.resting_until:
            return None
        results: list[T] = []

        def attempt() -> None:
            try:
                results.append(function())
                self.resting_until = 0.0  # Even a late answer shows that the broker is up.
            except Exception as error:
                log.logger.warning("broker_failed: %r", error, extra=log.extra("broker_failed"))

        # A call to a frozen broker cannot be interrupted, so it runs in a thread that can be left.
        thread = threading.Thread(target=attempt, name="orchestra-wake", daemon=True)
        thread.start()
        thread.join(MAX_WAIT)
        if not results:
            self.resting_until = time.monotonic() + COOL_DOWN
        return results[0] if results else None


SHARED_BREAKER = Breaker()  # For all of this process's calls to the broker.
