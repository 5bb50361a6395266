"""Releases the resources of instances that have ended, each on its own, for as long as it takes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from uuid import UUID

from django.db import connections
from django.db.models import QuerySet

from orchestra import conf
from orchestra.engine.resources import release
from orchestra.models import Resource
from orchestra.store import resources
from orchestra.store.database import owns_transaction
from orchestra.store.locks import Patience
from orchestra.sweeps.base import Item, Sweeper


class Resources(Sweeper):
    name = "resources"
    order = ("due_at", "id")
    columns = ("instance_id",)

    def __init__(self) -> None:
        self._releasing: set[UUID] = set()

    def candidates(self, using: str, now: datetime) -> QuerySet[Resource]:
        # Whether one is in use is left to `act`: that query is costly even to plan.
        return Resource.objects.using(using).filter(status="releasing", due_at__lte=now)

    def act(self, using: str, item: Item, patience: Patience) -> bool:
        row = resources.releasable(using).filter(pk=item["id"], due_at=item["due_at"]).first()
        if row is None or row.pk in self._releasing:
            return False
        if not owns_transaction(using):  # No other thread could see a test's rows.
            release(using, row)
            return True
        # A slow release goes on in its thread, and holds up no other release or sweep.
        self._releasing.add(row.pk)
        thread = ThreadPoolExecutor(1, "orchestra-release")
        attempt = thread.submit(self._release, using, row)
        thread.shutdown(wait=False)
        with suppress(TimeoutError):
            attempt.result(conf.get("LOCK_WAIT"))
        return True

    def _release(self, using: str, row: Resource) -> None:
        try:
            release(using, row)
        finally:
            self._releasing.discard(row.pk)
            connections.close_all()
