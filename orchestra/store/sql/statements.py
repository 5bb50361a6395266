"""An insert or a guarded update, and its SQL."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from django.db.models import Model

from orchestra.store import legal_moves
from orchestra.store.database import chunks
from orchestra.store.sql.table import ByRow, Columns, Statement, cut_by_size, table

MISSED = "orchestra: another turn came first"


@dataclass
class Insert:
    model: type[Model]
    rows: list[Columns]

    def statements(self, using: str) -> Iterable[Statement]:
        return table(self.model, using).inserts(self.rows) if self.rows else ()


@dataclass
class Delete:
    model: type[Model]
    where: Columns

    def statements(self, using: str) -> Iterable[Statement]:
        return [table(self.model, using).deletion(self.where)]


@dataclass
class Update:
    """Set `changes` on all of `ids`, provided that each has one of `statuses` and meets `guard`."""

    model: type[Model]
    ids: list[Any]
    statuses: Collection[str]
    changes: Columns
    guard: Columns = field(default_factory=dict)
    may_miss: bool = False
    key: str = "pk"  # The column that `ids` are values of.

    def statements(self, using: str) -> Iterator[Statement]:
        if "status" in self.changes:
            legal_moves.check(self.model, self.statuses, self.changes["status"])
        status = {"status__in": self.statuses} if self.model in legal_moves.LEGAL else {}

        def statement(ids: list[Any]) -> Statement:
            where = {f"{self.key}__in": ids, **status, **_only_for(ids, self.guard)}
            return table(self.model, using).update(_only_for(ids, self.changes), where)

        for chunk in chunks(self.ids):
            if any(isinstance(value, ByRow) for value in self.changes.values()):
                yield from cut_by_size(using, chunk, statement)
            else:
                yield statement(chunk)


def _only_for(ids: list[Any], columns: Columns) -> Columns:
    """Narrow each `ByRow` value among the columns to these ids."""
    return {
        name: ByRow({id: value[id] for id in ids})
        if isinstance(value, ByRow) and len(value) > len(ids)
        else value
        for name, value in columns.items()
    }


Write = Insert | Update | Delete


def merged(updates: list[Update]) -> Iterator[Update]:
    """Combine one-row updates that set and guard the same columns and make the same move."""
    if len(updates) < 2:
        yield from updates
        return
    alike = defaultdict(list)
    for update in updates:
        move = (tuple(update.statuses), update.changes.get("status"), frozenset(update.changes))
        alike[move, tuple(update.guard), update.may_miss].append(update)
    for group in alike.values():
        yield from map(_as_one_update, chunks(group))


def _as_one_update(updates: list[Update]) -> Update:
    ids = [update.ids[0] for update in updates]
    changes = _combined(ids, [update.changes for update in updates])
    guard = _combined(ids, [update.guard for update in updates])
    return replace(updates[0], ids=ids, changes=changes, guard=guard)


def _combined(ids: list[Any], column_sets: list[Columns]) -> Columns:
    """Return each column's value if all the rows agree, or else a `ByRow` of their values."""
    combined = {}
    for name, first in column_sets[0].items():
        values = [columns[name] for columns in column_sets]
        # Within JSON, equality cannot tell 1 from True.
        is_plain = not isinstance(first, dict | list) or not first
        is_same = all(value is first or (is_plain and value == first) for value in values)
        combined[name] = first if is_same else ByRow(zip(ids, values, strict=True))
    return combined


def as_one_statement(using: str, writes: Iterable[Write], *, only_if: str = "") -> Statement:
    """Join writes into one PostgreSQL statement, which selects whether every guard has held.

    With `only_if`, nothing is written unless that condition is true. Such a statement has no
    caller's transaction to roll back, so if a guard misses, it casts `MISSED` to an integer. That
    raises an error, which is the only way to undo a statement from within.
    """
    parts: list[str] = []
    values: list[Any] = []
    tests = ["TRUE"]
    wanted_counts = []
    for write in writes:
        gate = f" {'WHERE' if isinstance(write, Insert) else 'AND'} {only_if}" if only_if else ""
        counts = []
        for sql, given in write.statements(using):
            counts.append(f"(SELECT count(*) FROM w{len(parts)})")
            parts.append(f"w{len(parts)} AS ({sql}{gate} RETURNING 1)")
            values += given
        # The writes run in the order in which their counts are tested, so every count is tested.
        if counts:
            tests.append(f"{' + '.join(counts)} >= %s::int")
            wanted_counts.append(rows_required(write))
    verdict = " AND ".join(tests)
    if only_if:
        verdict = f"(CASE WHEN NOT {only_if} OR ({verdict}) THEN '1' ELSE '{MISSED}' END)::int"
    start = f"WITH {', '.join(parts)} " if parts else ""
    return f"{start}SELECT {verdict}", values + wanted_counts


def rows_required(write: Write) -> int:
    """Return how many rows a write must change, or else one of its guards has missed."""
    return len(write.ids) if isinstance(write, Update) and not write.may_miss else 0
