"""Finding the partitions that have a due job, by reading only the first job of each.

A partition's name is in the column `line`. Its fixed-width parts are the topic, priority, limit,
tenant and limit key, so a prefix of a name stands for a group of partitions.
"""

import threading
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from uuid import UUID

from django.db.models import Q

from orchestra.core.kernel.partitions import ASIDE, END, KEY, PLAIN
from orchestra.core.kernel.vocabulary import TokenStatus
from orchestra.models import Token
from orchestra.store.sql import vendors
from orchestra.store.sql.table import Columns, Names, query, table

# After stepping through this many partitions with nothing due, add the due time to the query, so
# that the database skips the rest.
MAX_IDLE_PARTITIONS = 8
READ_AHEAD = 6  # Partitions. One fetch serves up to four groups, and looks beyond the last.
MAX_REMEMBERED_PREFIXES = 10_000

# For round-robin: the group that this process served last, by queue and parent prefix.
_last_served: dict[tuple[str | None, str], str] = {}
_last_served_lock = threading.Lock()


def jobs_under(prefix: str) -> Q:
    """Match the jobs whose partition's name begins with `prefix`, as a range that is indexed."""
    return Q(line__range=(prefix, prefix + END))


class Partitions:
    """The partitions of one queue, or of all queues if `queue` is None, at one moment."""

    def __init__(self, using: str, queue: str | None, now: datetime) -> None:
        self._tokens = table(Token, using)
        self._queue = queue
        self._now = now
        self._ready: Columns = {"status": TokenStatus.READY, "paused": False}
        if queue is not None:
            self._ready["queue"] = queue
        self._idle = 0
        self._may_have_plain_jobs = True
        self._gaps: list[tuple[str, str]] = []  # Ranges of names known to have no due job.

    def has_a_due_job(self, partition: str) -> bool:
        # The search starts after the given name, so it is given a prefix that sorts just before.
        return self._next_stored(partition[:-1]) == partition

    def in_order(self, prefix: str, width: int = KEY) -> Iterator[str]:
        """Yield the distinct `width`-digit prefixes of due partitions under `prefix`, sorted."""
        return self._between(prefix, prefix + END, width)

    def in_turn(self, prefix: str, width: int) -> Iterator[str]:
        """Yield what `in_order` does, but start after the last group served and wrap around."""
        last = _last_served.get((self._queue, prefix))
        middle = last + END if last else prefix
        yield from self._between(middle, prefix + END, width)
        yield from self._between(prefix, middle, width)

    def note_served(self, prefix: str, part: str) -> None:
        """Record where the next round-robin under this prefix should resume."""
        with _last_served_lock:
            _last_served.pop((self._queue, prefix), None)
            _last_served[self._queue, prefix] = part
            if len(_last_served) > MAX_REMEMBERED_PREFIXES:
                del _last_served[next(iter(_last_served))]

    def due_in(self, partition: str, names: Names, limit: int, lock: str = "") -> list[Columns]:
        """Read the columns `names` of a partition's due jobs, oldest first."""
        return self._first(names, self.where_due_in(partition), limit, lock)

    def due_from(self, partition: str, limit: int) -> list[UUID]:
        """Return the ids of a partition's first due jobs, and then those of later partitions."""
        jobs = self.due_in(partition, ("id",), limit)
        if len(jobs) < limit:
            later = {"line__gt": partition, "line__lt": ASIDE, "due_at__lte": self._now}
            jobs += self._first(("id",), self._ready | later, limit - len(jobs))
        return [job["id"] for job in jobs]

    def where_due_in(self, partition: str) -> Columns:
        """Return the lookups that match a partition's due jobs."""
        # The name is given as a range, so that only the index on partitions can supply the order.
        # With another index, PostgreSQL would read through other partitions' jobs.
        in_range = {"line__gte": partition, "line__lte": partition}
        own = {"line": None} if partition == PLAIN else in_range
        return {**self._ready, **own, "due_at__lte": self._now}

    def _first(self, names: Names, where: Columns, limit: int = 1, lock: str = "") -> list[Columns]:
        """Read the first matching jobs in the order of the index on partition and due time."""
        index = "orchestra_token_line" if self._queue is None else "orchestra_token_queue_line"
        order = ["line", "due_at"]
        if "line" in where and not vendors.orders_by_a_null_column(self._tokens.using):
            order = ["due_at"]
        return self._tokens.select(names, where, order=order, limit=limit, lock=lock, index=index)

    def _between(self, after: str, before: str, width: int) -> Iterator[str]:
        """Yield the distinct `width`-digit prefixes of the due partitions between two names."""
        while after < before:
            partition = self._next_stored(after)
            if after < PLAIN < partition and self._may_have_plain_jobs:
                # The plain partition is stored as null, so the search misses it. Yield it unless it
                # is known to be idle, since reading its jobs costs no more than checking for any.
                partition = PLAIN
            if partition >= before:
                return
            yield partition[:width]
            after = partition[:width] + END

    def _next_stored(self, after: str) -> str:
        """Return the first stored partition name after `after` with a due job, or else `END`."""
        if (known := self._in_a_gap(after)) or (known := self._read_ahead(after)):
            return known
        partition = after
        while True:
            skip_idle = self._idle > MAX_IDLE_PARTITIONS
            due = {"due_at__lte": self._now} if skip_idle else {"due_at__isnull": False}
            # MySQL reads the whole index if the text is too long for the column.
            where = {**self._ready, "line__gt": partition[:KEY], **due}
            found = self._first(("line", "due_at"), where)
            partition = found[0]["line"] if found else END
            if not found or found[0]["due_at"] <= self._now:
                break
            self._idle += 1
        self._gaps = [(after, partition), *self._gaps[:15]]
        return partition

    def _in_a_gap(self, after: str) -> str | None:
        """Return what `_next_stored` would, if that is known already."""
        return next((end for start, end in self._gaps if start <= after < end), None)

    def _read_ahead(self, after: str) -> str | None:
        """On PostgreSQL, step through the next few partitions in one statement.

        Return what `_next_stored` would, or None if none of those partitions has a due job. The
        statement also tells whether the plain partition has one.
        """
        if not vendors.can_step_through_an_index(self._tokens.using):
            return None
        ready, values = self._tokens.where(self._ready)
        first = f"SELECT line, due_at FROM {self._tokens.name} WHERE {ready} AND line > {{}}"
        first += " AND due_at IS NOT NULL ORDER BY line, due_at LIMIT 1"
        plain = f"SELECT due_at FROM {self._tokens.name} WHERE {ready} AND line IS NULL"
        plain += " AND due_at IS NOT NULL ORDER BY line, due_at LIMIT 1"
        sql = (
            f"WITH RECURSIVE head AS (({first.format('%s')}) UNION ALL SELECT next.*"
            f" FROM head, LATERAL ({first.format('head.line')}) next)"
            f" SELECT line, due_at <= %s, ({plain}) <= %s FROM head LIMIT {READ_AHEAD}"
        )
        given = [*values, after[:KEY], *values, self._now, *values, self._now]
        heads = query(self._tokens.using, sql, given)
        if heads:
            self._may_have_plain_jobs = bool(heads[0][2])
        names = [after, *(name for name, is_due, _ in heads if is_due)]
        if len(heads) < READ_AHEAD:
            names.append(END)
        self._gaps = [*pairwise(names), *self._gaps[:15]]
        return names[1] if len(names) > 1 else None
