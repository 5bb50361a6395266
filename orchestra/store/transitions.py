"""The one place that writes the engine's tables."""

from collections.abc import Collection, Sequence
from typing import Any
from uuid import UUID

from django.db import DataError
from django.db.models import Model, QuerySet

from orchestra.core.kernel.delta import Delta
from orchestra.models import Instance
from orchestra.store import django_internals, legal_moves, plan
from orchestra.store.database import GuardMissed
from orchestra.store.sql import prepared, vendors
from orchestra.store.sql.statements import (
    MISSED,
    Insert,
    Update,
    Write,
    as_one_statement,
    merged,
    rows_required,
)
from orchestra.store.sql.table import Columns, Statement, query, table

# A larger delta is written statement by statement, so that no one statement grows without bound.
MAX_JOINED_ROWS = 10_000


def fits_one_statement(delta: Delta) -> bool:
    return len(delta.events) + len(delta.tokens) <= MAX_JOINED_ROWS


class StatusTransitions:
    """Every status changes here, by `UPDATE … WHERE id = … AND status IN (…)`.

    A guard names only its own table's columns. With a join or a subquery, two racing updates can
    both match on PostgreSQL.
    """

    def __init__(self, using: str) -> None:
        self.using = using

    def commit(self, delta: Delta, *, question: Statement | None = None) -> bool:
        """Write a turn's whole delta. The caller's `atomic` undoes all of it if a guard misses.

        Return the value of the SQL condition `question`, which on PostgreSQL needs no statement of
        its own.
        """
        assert django_internals.is_in_transaction(self.using)
        writes = plan.writes_for(delta)
        if fits_one_statement(delta) and vendors.can_join_writes(self.using):
            sql, values = as_one_statement(self.using, writes)
            condition, given = question or ("FALSE", [])
            [[(has_held, answer)]] = self.send([(f"{sql}, {condition}", values + given)])
        else:
            answer = question and query(self.using, f"SELECT {question[0]}", question[1])[0][0]
            has_held = all(self._apply(write) >= rows_required(write) for write in writes)
        if not has_held:
            raise GuardMissed("Someone else changed a row first; nothing was written.")
        return bool(answer)

    def send(self, statements: Sequence[Statement]) -> list[list[Any]]:
        """On PostgreSQL, run statements in one round trip, and return the rows of each.

        Outside a transaction they commit together. Each sees what the earlier ones have written.
        """
        with (
            django_internals.marking_for_rollback(self.using),
            prepared.cursor(self.using) as cursor,
        ):
            try:
                cursor.execute(*prepared.joined(statements))
            except DataError as error:
                raise GuardMissed(MISSED) if MISSED in str(error) else error from None
            return prepared.rows_of_each(cursor, len(statements))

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

    def set_stages(self, model: type[Model], key: str, stages: Columns) -> None:
        """Write the `StageField` columns of a subject, with no signal."""
        model._base_manager.using(self.using).filter(pk=key).update(**stages)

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
            prepared.cursor(self.using) as cursor,
        ):
            cursor.execute(sql, values)
            return int(cursor.rowcount)
