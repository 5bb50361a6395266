"""The shape of a sweep: a query for candidates, and an action for one.

A cursor is a position among the candidates: the `order` columns of the last one that was seen.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import datetime
from enum import Enum, auto
from typing import Any

from django.db.models import Q, QuerySet

from orchestra.store.locks import LockWait

Item = dict[str, Any]


class RunBy(Enum):
    """What runs a sweep, which decides whether the sweep may leave work to other threads."""

    THREAD = auto()  # As in the test kit, everything must happen in the calling thread.
    COMMAND = auto()  # The process may end next, so other threads must be waited for.
    SERVICE = auto()  # A worker or Celery, which will soon run the sweep again.


class Sweeper(ABC):
    name: str
    order: tuple[str, ...] = ("id",)  # Columns that give the candidates a total order.
    columns: tuple[str, ...] = ()  # Others that the action needs.

    @abstractmethod
    def candidates(self, using: str, now: datetime) -> QuerySet[Any, Any]:
        """Return the rows that may need action. No lock is held, so `act` must check each again."""

    @abstractmethod
    def act(self, using: str, item: Item, lock_wait: LockWait) -> bool:
        """Deal with one candidate in its own transaction, and say whether anything changed."""

    def act_together(self, using: str, items: list[Item]) -> list[Item]:
        """Return the items of a page that still need `act`, which by default is all of them.

        An override may first deal with many items in one transaction, and leave those out.
        """
        return items

    def finish(self) -> None:  # noqa: B027
        """Do whatever comes after the last candidate of a run."""

    def dispatch(self, using: str, run_by: RunBy) -> None:  # noqa: B027
        """After `finish`, do the work that may hang, in other threads if `run_by` allows."""

    def page(self, using: str, now: datetime, cursor: list[Any] | None, size: int) -> list[Item]:
        """Return up to `size` candidates that come after `cursor`, as dicts of their columns."""
        return self._page_of(self.candidates(using, now), cursor, size)

    def _page_of(
        self, query: QuerySet[Any, Any], cursor: list[Any] | None, size: int
    ) -> list[Item]:
        """Return up to `size` rows of a query that sort after `cursor` by the columns `order`."""
        if cursor and len(cursor) == len(self.order):
            after = Q()
            for index, column in enumerate(self.order):
                ties = dict(zip(self.order[:index], cursor, strict=False))
                after |= Q(**ties, **{f"{column}__gt": cursor[index]})
            # The bound on the first column is redundant, but gives the database a range of an
            # index.
            query = query.filter(after, **{f"{self.order[0]}__gte": cursor[0]})
        return list(query.order_by(*self.order).values(*self.order, *self.columns)[:size])


class BulkSweeper(ABC):
    """A sweep over so many rows that it acts only on whole batches, and keeps its own cursor."""

    name: str

    @abstractmethod
    def batches(self, using: str) -> Iterator[int]:
        """Deal with one batch after another, each in a transaction, and yield each one's count."""


AnySweeper = Sweeper | BulkSweeper


def merged_page(
    walks: list[tuple[QuerySet[Any], str]], cursor: list[Any] | None, size: int
) -> list[Any]:
    """Return the next `size` ids from several queries, each paired with the column of its ids.

    Run separately, each query can use its own index, as an OR of them could not.
    """
    ids: set[Any] = set()
    for query, column in walks:
        rest = query.filter(**{f"{column}__gt": cursor[0]}) if cursor else query
        ids.update(rest.order_by(column).values_list(column, flat=True).distinct()[:size])
    return sorted(ids)[:size]
