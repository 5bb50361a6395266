"""An insert or a guarded update, before it is SQL."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Model

from orchestra.store.rows import Columns


@dataclass
class Insert:
    model: type[Model]
    rows: list[Columns]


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


def merged(updates: list[Update]) -> Iterator[Update]:
    """Make one statement of updates that differ only in their row."""
    if len(updates) < 2:
        yield from updates
        return
    alike: dict[str, Update] = {}
    for update in updates:
        first = alike.setdefault(repr((update.statuses, update.changes, update.guard)), update)
        if first is not update:
            first.ids += update.ids
    yield from alike.values()
