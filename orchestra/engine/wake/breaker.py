"""Calls to a broker that may be down or frozen."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from orchestra import log

T = TypeVar("T")

PATIENCE = 0.25
SOCKET_TIMEOUT = 2.0
REST = 10.0


class Breaker:
    """Waits a moment for each call, whatever its client does, and rests after one that fails."""

    def __init__(self) -> None:
        self.resting_until = 0.0

    def call(self, function: Callable[[], T]) -> T | None:
        """Give the result, or None if there is none yet."""
        if time.monotonic() < self.resting_until:
            return None
        results: list[T] = []

        def attempt() -> None:
            try:
                results.append(function())
                self.resting_until = 0.0
            except Exception as error:
                log.logger.warning("broker_failed: %r", error, extra=log.extra("broker_failed"))

        thread = threading.Thread(target=attempt, name="orchestra-wake", daemon=True)
        thread.start()
        thread.join(PATIENCE)
        if not results:
            self.resting_until = time.monotonic() + REST
        return results[0] if results else None
