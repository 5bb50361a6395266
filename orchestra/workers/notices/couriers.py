"""A thread for each notifier, so that one that hangs holds up no other notifier and no sweep."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from django.db import connections

from orchestra import conf, log
from orchestra.models.notice import PendingNotice
from orchestra.store.connections import keep_outside_every_pool
from orchestra.workers.notices import attempts

MAX_THREADS = 5  # For one notifier. Python cannot stop a thread, so one that hangs is replaced.
STOP_WAIT = 1.0

_lock = threading.Lock()
_couriers: list["Courier"] = []
_workers: list[object] = []


class Courier(threading.Thread):
    """Delivers one notifier's notices until none is due."""

    def __init__(self, using: str, notifier: str) -> None:
        super().__init__(name="orchestra-notices", daemon=True)
        self.notifier = notifier
        self.is_wanted = True
        self._using = using
        self._active_at = time.monotonic()

    @property
    def is_at_work(self) -> bool:
        """Whether the thread is alive, and has not spent longer than a lease on one recipient."""
        is_stuck = time.monotonic() - self._active_at > conf.get("LEASE")
        return self.is_alive() and self.is_wanted and not is_stuck

    def run(self) -> None:
        try:
            keep_outside_every_pool()
            rows = PendingNotice.objects.using(self._using).filter(notifier=self.notifier)
            attempts.deliver(rows, self._goes_on)
        except Exception:
            log.failure("sweep_failed", f"notices for {self.notifier}")
        finally:
            connections.close_all()

    def _goes_on(self) -> bool:
        self._active_at = time.monotonic()
        return self.is_wanted


def start(using: str, notifiers: Iterable[str]) -> list[Courier]:
    """Start a courier for each of these notifiers that has none at work, and return those."""
    started = []
    with _lock:
        _couriers[:] = filter(Courier.is_alive, _couriers)
        for notifier in notifiers:
            own = [courier for courier in _couriers if courier.notifier == notifier]
            if len(own) < MAX_THREADS and not any(courier.is_at_work for courier in own):
                started.append(Courier(using, notifier))
                started[-1].start()
                _couriers.append(started[-1])
    return started


def wait(couriers: Iterable[Courier], seconds: float = float("inf")) -> None:
    """Wait until each of these couriers has finished or is stuck, for at most `seconds` in all."""
    until = time.monotonic() + seconds
    for courier in couriers:
        while courier.is_at_work and time.monotonic() < until:
            courier.join(0.05)


@contextmanager
def on_duty() -> Iterator[None]:
    """Within the block this process sweeps for notices, so its turns need not deliver their own.

    At the end, each courier may briefly finish with its present recipient.
    """
    _workers.append(worker := object())
    try:
        yield
    finally:
        _workers.remove(worker)
        leaving = [] if _workers else [courier for courier in _couriers if courier.is_at_work]
        for courier in leaving:
            courier.is_wanted = False
        for courier in leaving:
            courier.join(STOP_WAIT)


def is_on_duty() -> bool:
    return bool(_workers)
