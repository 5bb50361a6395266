"""The one place that writes the engine's tables."""

from collections.abc import Collection
from typing import Any

from django.db import connections
from django.db.models import F, Model, QuerySet

from orchestra.exceptions import Conflict
from orchestra.kernel.delta import Delta
from orchestra.models import Instance
from orchestra.store import moves, writes
from orchestra.store.database import chunks
from orchestra.store.rows import Columns


class GuardMissed(Conflict):
    """A row changed under the lock. Unlike a lost race, that is worth a line in the log."""


class StatusTransitions:
    """Every status changes here, by `UPDATE … WHERE id = … AND status IN (…)`.

    A guard names only its own table's columns. With a join or a subquery, two racing updates can
    both match on PostgreSQL.
    """

    def __init__(self, using: str) -> None:
        self.using = using

    def commit(self, delta: Delta) -> None:
        """Write a turn's whole delta. The caller's `atomic` undoes all of it if a guard misses."""
        assert connections[self.using].in_atomic_block
        for write in writes.plan(delta):
            if isinstance(write, writes.Insert):
                self.insert(write.model, write.rows)
                continue
            count = self.move(
                write.model, write.ids, write.statuses, write.changes, write.key, **write.guard
            )
            if count != len(write.ids) and not write.may_miss:
                name = write.model._meta.model_name
                raise GuardMissed(f"Someone else changed the {name} first; nothing was written.")

    def move(
        self,
        model: type[Model],
        ids: Collection[Any],
        statuses: Collection[str],
        changes: Columns,
        key: str = "pk",
        /,
        **guard: Any,
    ) -> int:
        """Change the rows that still have one of `statuses` and meet `guard`, and count them."""
        if "status" in changes:
            moves.check(model, statuses, changes["status"])
        guarded = self._rows(model).filter(status__in=statuses, **guard)
        return sum(
            guarded.filter(**{f"{key}__in": chunk}).update(**changes) for chunk in chunks(ids)
        )

    def insert(self, model: type[Model], rows: list[Columns]) -> None:
        if rows:
            self._rows(model).bulk_create([model(**row) for row in rows], batch_size=2_000)

    def note(self, model: type[Model], id: Any, changes: Columns) -> int:
        """Change a row of a table that has no status."""
        assert model not in moves.LEGAL
        return self._rows(model).filter(pk=id).update(**changes)

    def erase(self, rows: QuerySet[Any], *, cascade: bool = False) -> int:
        """Delete rows in one statement, or with `cascade` as a site's own foreign keys ask."""
        if cascade:
            self.reserve()
            return rows.using(self.using).delete()[0]
        return int(rows._raw_delete(self.using))

    def reserve(self) -> None:
        """Take SQLite's write lock. A transaction that reads first fails if another one writes."""
        if connections[self.using].vendor == "sqlite":
            self._rows(Instance).filter(id__lt="0" * 32).update(sequence=F("sequence"))

    def _rows(self, model: type[Model]) -> QuerySet[Any]:
        return model._base_manager.using(self.using)
