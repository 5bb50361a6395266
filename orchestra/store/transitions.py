"""The one place that writes the engine's tables."""

from collections.abc import Collection, Sequence
from typing import Any
from uuid import UUID

from django.db import DataError, connections
from django.db.models import Model, QuerySet

from orchestra.core.kernel.delta import Delta, together
from orchestra.models import Instance
from orchestra.store import django_internals, legal_moves, plan
from orchestra.store.database import GuardMissed
from orchestra.store.sql import vendors
from orchestra.store.sql.statements import MISSED, Insert, Update, Write, as_one_statement, merged
from orchestra.store.sql.table import Columns, table


def _is_small_start(delta: Delta) -> bool:
    """Say whether a delta is small and has only new instances, so that no guard can miss."""
    return len(delta.events) < 200 and not any(
        instance.stored for instance in delta.instances.values()
    )


class StatusTransitions:
    """Every status changes here, by `UPDATE … WHERE id = … AND status IN (…)`.

    A guard names only its own table's columns. With a join or a subquery, two racing updates can
    both match on PostgreSQL.
    """

    def __init__(self, using: str) -> None:
        self.using = using

    def commit(self, delta: Delta) -> None:
        """Write a turn's whole delta. The caller's `atomic` undoes all of it if a guard misses."""
        assert django_internals.is_in_transaction(self.using)
        # One statement saves round trips, but a guard that misses there leaves an error in the
        # server's log. A start has no guard to miss.
        if vendors.can_join_writes(self.using) and _is_small_start(delta):
            self.commit_alone(delta)
            return
        for write in plan.writes_for(delta):
            count = self._apply(write)
            if isinstance(write, Update) and count != len(write.ids) and not write.may_miss:
                name = write.model._meta.model_name
                raise GuardMissed(f"Someone else changed the {name} first; nothing was written.")

    def commit_alone(self, delta: Delta, unless_locked: UUID | None = None) -> None:
        """On PostgreSQL, write a small delta as one statement, which needs no transaction."""
        try:
            self._write(*as_one_statement(self.using, plan.writes_for(delta), unless_locked))
        except DataError as error:
            # The statement reports a missed guard by failing to cast the text `MISSED` to an
            # integer.
            raise GuardMissed(MISSED) if MISSED in str(error) else error from None

    def commit_together(self, deltas: Sequence[Delta]) -> None:
        """Write several families' turns, with at most one statement for each kind of change."""
        whole = together(deltas)
        if vendors.can_join_writes(self.using) and not (whole.tasks or whole.incidents):
            self.commit_alone(whole)
        else:
            self.commit(whole)

    def move_each(self, updates: list[Update]) -> int:
        """Apply one-row updates in as few statements as possible, and count the rows changed."""
        return sum(map(self._apply, merged(updates)))

    def move(
        self,
        model: type[Model],
        ids: Collection[Any],
        statuses: Collection[str],
        changes: Columns,
        /,
        **guard: Any,
    ) -> int:
        """Change the rows that still have one of `statuses` and meet `guard`, and count them."""
        return self._apply(Update(model, list(ids), statuses, changes, guard))

    def insert(self, model: type[Model], rows: list[Columns]) -> None:
        self._apply(Insert(model, rows))

    def note(self, model: type[Model], id: Any, changes: Columns) -> int:
        """Change a row of a table that has no status."""
        assert model not in legal_moves.LEGAL
        return self._apply(Update(model, [id], (), changes))

    def rewrite(self, model: type[Model], id: Any, changes: Columns) -> int:
        """Change a row with no guard on its status. This is for erasing a person's name."""
        assert "status" not in changes
        return self._write(*table(model, self.using).update(changes, {"pk": id}))

    def erase(self, rows: QuerySet[Any], *, cascade: bool = False) -> int:
        """Delete rows in one statement, or with `cascade` as a site's own foreign keys ask."""
        if cascade:
            self.reserve()
            return rows.using(self.using).delete()[0]
        return django_internals.delete_in_one_statement(rows, self.using)

    def reserve(self) -> None:
        """Take SQLite's write lock. A transaction that reads first fails if another one writes."""
        # The UPDATE matches no row, but SQLite takes the lock for any write statement.
        if vendors.has_one_writer(self.using):
            self._write(
                *table(Instance, self.using).update({"sequence": 0}, {"id__lt": UUID(int=0)})
            )

    def _apply(self, write: Write) -> int:
        return sum(self._write(*statement) for statement in write.statements(self.using))

    def _write(self, sql: str, values: list[Any]) -> int:
        with (
            django_internals.marking_for_rollback(self.using),
            connections[self.using].cursor() as cursor,
        ):
            cursor.execute(sql, values)
            return int(cursor.rowcount)
