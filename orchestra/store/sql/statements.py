"""An insert or a guarded update, and its SQL."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Model

from orchestra.store import legal_moves
from orchestra.store.database import chunks
from orchestra.store.sql.table import Columns, Statement, cut_by_size, table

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
        guard = self.status_guard() | self.guard
        for ids in chunks(self.ids):
            where = {f"{self.key}__in": ids, **guard}
            yield table(self.model, using).update(self.changes, where)

    def status_guard(self) -> Columns:
        """Check that the move is legal, and return its condition on the status, if it has one."""
        if "status" in self.changes:
            legal_moves.check(self.model, self.statuses, self.changes["status"])
        return {"status__in": self.statuses} if self.model in legal_moves.LEGAL else {}


@dataclass
class UpdateEach:
    """One-row updates that set and guard the same columns and make the same move."""

    updates: list[Update]

    def statements(self, using: str) -> Iterator[Statement]:
        first = self.updates[0]
        statuses = tuple(first.status_guard().get("status__in", ()))
        target = table(first.model, using)

        def statement(updates: list[Update]) -> Statement:
            rows = [(update.ids[0], update.changes, update.guard) for update in updates]
            return target.update_each(rows, statuses)

        for chunk in chunks(self.updates):
            yield from cut_by_size(using, chunk, statement)


Write = Insert | Update | UpdateEach | Delete


def merged(updates: list[Update]) -> list[UpdateEach]:
    """Group one-row updates that are alike, so that each group can be one statement."""
    alike = defaultdict(list)
    for update in updates:
        move = (tuple(update.statuses), update.changes.get("status"), frozenset(update.changes))
        alike[move, tuple(update.guard), update.may_miss].append(update)
    return [UpdateEach(group) for group in alike.values()]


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
    if isinstance(write, UpdateEach):
        return 0 if write.updates[0].may_miss else len(write.updates)
    return len(write.ids) if isinstance(write, Update) and not write.may_miss else 0
