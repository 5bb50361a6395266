"""Releases the resources of instances that have ended, each on its own, for as long as it takes."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import datetime
from uuid import UUID

from django.db import connections
from django.db.models import QuerySet

from orchestra import conf
from orchestra.engine.verbs.resources import lease, release
from orchestra.models import Resource
from orchestra.store import resources
from orchestra.store.connections import keep_outside_every_pool
from orchestra.store.database import owns_transaction
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps.base import Item, Sweeper

# How long to wait for a release before leaving it in its thread and starting the next.
MAX_WAIT = 0.05


class Resources(Sweeper):
    name = "resources"
    order = ("due_at", "id")
    columns = ("instance_id",)

    def __init__(self) -> None:
        self._releasing: set[UUID] = set()
        self._slow: list[Future[None]] = []  # The attempts of this run that are still going.

    def candidates(self, using: str, now: datetime) -> QuerySet[Resource]:
        # Whether one is in use is left to `act`: that query is costly even to plan.
        return Resource.objects.using(using).filter(status="releasing", due_at__lte=now)

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Lease a resource that no step is using, and release it in a thread of its own.

        Return True once the release has begun. A slow release is left running for `finish`.
        """
        row = resources.releasable(using).filter(pk=item["id"], due_at=item["due_at"]).first()
        # A release that hangs in this process outlasts its lease, and must not be begun again.
        if row is None or row.pk in self._releasing:
            return False
        lease(using, row)  # Here, so that a thread whose release hangs holds no connection.
        if not owns_transaction(using):  # No other thread could see a test's rows.
            release(using, row)
            return True
        self._releasing.add(row.pk)
        thread = ThreadPoolExecutor(1, "orchestra-release", keep_outside_every_pool)
        attempt = thread.submit(self._release, using, row)
        thread.shutdown(wait=False)
        try:
            attempt.result(MAX_WAIT)
        except TimeoutError:
            self._slow.append(attempt)
        return True

    def finish(self) -> None:
        """Wait once for all the slow releases, as a command may be about to exit."""
        slow = self._slow
        self._slow = []
        for attempt in wait(slow, conf.get("LOCK_WAIT")).done:
            attempt.result()

    def _release(self, using: str, row: Resource) -> None:
        try:
            release(using, row)
        finally:
            self._releasing.discard(row.pk)
            connections.close_all()
