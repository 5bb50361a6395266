"""Copies new notices for each notifier, and has the copies that are due delivered."""

from datetime import datetime

from django.db.models import QuerySet

from orchestra.models.notice import PendingNotice
from orchestra.store import notices
from orchestra.store.database import owns_transaction
from orchestra.store.locks import LockWait
from orchestra.workers.notices import attempts, couriers
from orchestra.workers.sweeps.base import Item, RunBy, Sweeper

BRIEF_WAIT = 0.25  # Celery may replace its process after any task.


class Notices(Sweeper):
    name = "notices"

    def candidates(self, using: str, now: datetime) -> QuerySet[PendingNotice]:
        return notices.new(using)

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        return notices.copy_for_notifiers(using, item["id"])

    def dispatch(self, using: str, run_by: RunBy) -> None:
        """Deliver what is due, in a thread for each notifier wherever threads can be used."""
        if run_by is RunBy.SERVICE:
            notices.note_worker(using)
        rows = PendingNotice.objects.using(using)
        due = [name for name in notices.notifiers() if rows.due().filter(notifier=name).exists()]
        # Inside a transaction, such as a test's, other threads could not see the rows.
        if run_by is RunBy.THREAD or not owns_transaction(using):
            for notifier in due:
                attempts.deliver(rows.filter(notifier=notifier))
        elif run_by is RunBy.COMMAND:
            couriers.wait(couriers.start(using, due))
        else:
            couriers.wait(couriers.start(using, due), BRIEF_WAIT)
