"""Deletes finished families and expired messages that are older than `RETENTION` allows."""

from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from typing import Any

from django.db.models import F, QuerySet
from django.utils import timezone

from orchestra import conf
from orchestra.models import Instance, Message
from orchestra.store import limits, retention, uploads, workers
from orchestra.store.database import alias
from orchestra.store.locks import LockWait
from orchestra.workers.sweeps.base import Item, Sweeper


class Retention(Sweeper):
    name = "retention"
    order = ("ended_at", "id")

    def candidates(self, using: str, now: datetime) -> QuerySet[Instance]:
        return retention.expired(using, retention.read_policy(conf.get("RETENTION")), now)

    def page(self, using: str, now: datetime, cursor: list[Any] | None, size: int) -> list[Item]:
        """Return the next old families and expired messages together, oldest first."""
        if not conf.get("RETENTION"):
            return []
        old = retention.old_messages(using, conf.get("RETENTION"), now)
        messages = self._page_of(old.annotate(ended_at=F("expires_at")), cursor, size)
        items = super().page(using, now, cursor, size) + [m | {"message": True} for m in messages]
        return sorted(items, key=itemgetter(*self.order))[:size]

    def act_together(self, using: str, items: list[Item]) -> list[Item]:
        """Purge a page's families at once, and return its messages and the families that remain."""
        roots = [item["id"] for item in items if "message" not in item]
        if len(roots) < 2:
            return items
        # After a failure, as in a site's receiver, each is tried alone, and the error is logged.
        with suppress(Exception):
            retention.purge(using, roots, self.candidates(using, timezone.now()))
        left = Instance.objects.using(using).filter(pk__in=roots)
        remaining = set(left.values_list("pk", flat=True))
        return [item for item in items if "message" in item or item["id"] in remaining]

    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        if "message" in item:
            return bool(retention.erase(using, Message.objects.using(using).filter(pk=item["id"])))
        return bool(retention.purge(using, [item["id"]], self.candidates(using, timezone.now())))

    def finish(self) -> None:
        """Resume interrupted purges, and delete the files and rows that nothing needs."""
        retention.finish_interrupted(alias())
        uploads.delete_released(alias())
        limits.forget_unused(alias())
        workers.forget_silent(alias())
