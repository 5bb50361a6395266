"""Keeps the leases of running jobs alive."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from django.db import connections

from orchestra import conf, log
from orchestra.store import leases
from orchestra.store.database import alias, owns_transaction
from orchestra.store.leases import Lease

LONGEST_GAP = 5.0


class Heartbeat:
    """One thread, with its own connection, for all the jobs of a process."""

    def __init__(self) -> None:
        self.held: dict[Lease, threading.Event] = {}
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, name="orchestra-heartbeat", daemon=True)

    def __enter__(self) -> Self:
        # Inside a test's transaction, no other connection can see the leases.
        if owns_transaction(alias()):
            self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    @contextmanager
    def keeping(self, lease: Lease) -> Iterator[threading.Event]:
        """Extend a lease while the block runs. The event is set if it is found to be over."""
        over = self.held[lease] = threading.Event()
        try:
            yield over
        finally:
            del self.held[lease]

    def beat(self) -> None:
        if held := dict(self.held):
            for lease in leases.extend(alias(), held):
                held[lease].set()

    def give_back(self) -> None:
        """Tell the steps that are still running to stop, and leave their jobs to another worker."""
        for lease, over in dict(self.held).items():
            leases.give_back(alias(), lease)
            over.set()

    def _run(self) -> None:
        while not self._stopped.wait(min(conf.get("LEASE") / 3, LONGEST_GAP)):
            try:
                self.beat()
            except Exception:
                log.failure("heartbeat_failed", "the leases could not be extended")
                connections.close_all()
        connections.close_all()
