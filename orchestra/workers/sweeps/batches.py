"""Goes on with the bulk actions that their own requests did not finish, and deletes old ones."""

from datetime import datetime, timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from orchestra.engine.verbs.batches import work_on
from orchestra.models.batch import Batch
from orchestra.store import batches
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps.base import Item, Sweeper

SECONDS = 4  # For each batch in one run, so that the other sweeps get their turn.
KEPT_FOR = timedelta(days=30)


class Batches(Sweeper):
    name = "batches"

    def candidates(self, using: str, now: datetime) -> QuerySet[Batch]:
        due = Q(finished_at=None) | Q(finished_at__lte=now - KEPT_FOR)
        return Batch.objects.using(using).filter(due)

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        if (batch := Batch.objects.using(using).filter(pk=item["id"]).first()) is None:
            return False
        if batch.finished_at is None:
            return bool(work_on(using, batch, SECONDS))
        if batch.finished_at > timezone.now() - KEPT_FOR:
            return False  # It has only just finished.
        batches.erase(using, batch.pk)
        return True
