"""An insert or a guarded update, and its SQL."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from django.db.models import Model

from orchestra.store import legal_moves
from orchestra.store.database import chunks
from orchestra.store.sql.table import ByRow, Columns, Statement, table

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
        for some in chunks(self.ids):
            where = {f"{self.key}__in": some, **status, **self.guard}
            yield table(self.model, using).update(self.changes, where)


Write = Insert | Update | Delete


def merged(updates: list[Update]) -> Iterator[Update]:
    """Make one statement of one-row updates that have the same guard and make the same move."""
    if len(updates) < 2:
        yield from updates
        return
    alike = defaultdict(list)
    for update in updates:
        move = (update.statuses, update.changes.get("status"), sorted(update.changes))
        alike[repr((move, update.guard, update.may_miss))].append(update)
    for group in alike.values():
        yield from map(_as_one_update, chunks(group))


def _as_one_update(updates: list[Update]) -> Update:
    changes = dict(updates[0].changes)
    for name in changes:
        values = ByRow((update.ids[0], update.changes[name]) for update in updates)
        if len(set(map(repr, values.values()))) > 1:  # Equality cannot tell 1 from True.
            changes[name] = values
    return replace(updates[0], ids=[update.ids[0] for update in updates], changes=changes)


def as_one_statement(using: str, writes: Iterable[Write]) -> Statement:
    """Join writes for PostgreSQL. Only an error undoes a statement, so a miss fails a cast."""
    parts: list[str] = []
    values = []
    tests = ["TRUE"]
    for write in writes:
        counts = []
        for sql, given in write.statements(using):
            counts.append(f"(SELECT count(*) FROM w{len(parts)})")
            parts.append(f"w{len(parts)} AS ({sql} RETURNING 1)")
            values += given
        # What is tested runs in order, so the instance is locked first. The rest comes last.
        if isinstance(write, Update) and not write.may_miss:
            tests.append(f"{' + '.join(counts)} = {len(write.ids)}")
    verdict = f"(CASE WHEN {' AND '.join(tests)} THEN '1' ELSE '{MISSED}' END)::int"
    return f"WITH {', '.join(parts)} SELECT {verdict}", values
