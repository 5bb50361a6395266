"""Finding the lines that have a due job, by reading the first job of each and no other."""

import threading
from collections.abc import Iterator
from datetime import datetime

from orchestra.core.kernel.lines import END, KEY, PLAIN
from orchestra.core.kernel.vocabulary import TokenStatus
from orchestra.models import Token
from orchestra.store.sql import vendors
from orchestra.store.sql.table import Columns, table

# After so many lines with nothing due, the database is asked to pass over the rest by itself.
MOST_IDLE = 8
MOST_REMEMBERED = 10_000

# Which part this process served last, under each queue and beginning of a name.
_served: dict[tuple[str | None, str], str] = {}
_served_lock = threading.Lock()


class Lines:
    """The lines of one queue, or with None of all, as they are at one moment."""

    def __init__(self, using: str, queue: str | None, now: datetime) -> None:
        self._tokens = table(Token, using)
        self._queue = queue
        self._now = now
        self._ready: Columns = {"status": TokenStatus.READY, "paused": False}
        if queue is not None:
            self._ready["queue"] = queue
        self._idle = 0
        self._gaps: list[tuple[str, str]] = []  # No line between these two has a due job.
        self.are_all_plain = True  # So far.

    def has_a_due_job(self, line: str) -> bool:
        return self._next_stored(line[:-1]) == line

    def in_order(self, beginning: str, width: int = KEY) -> Iterator[str]:
        """Yield each way in which names with this beginning go on, up to `width` digits."""
        return self._between(beginning, beginning + END, width)

    def in_turn(self, beginning: str, width: int) -> Iterator[str]:
        """Do the same, but go round from the one that was served last."""
        last = _served.get((self._queue, beginning))
        middle = last + END if last else beginning
        yield from self._between(middle, beginning + END, width)
        yield from self._between(beginning, middle, width)

    def note_served(self, beginning: str, part: str) -> None:
        with _served_lock:
            _served.pop((self._queue, beginning), None)
            _served[self._queue, beginning] = part
            if len(_served) > MOST_REMEMBERED:
                del _served[next(iter(_served))]

    def due_in(self, line: str, names: tuple[str, ...], most: int, lock: str = "") -> list[Columns]:
        """Read the jobs that have been due longest."""
        # Asked for as a range, so that only the index of lines gives the order. With any other,
        # PostgreSQL would read through the other lines.
        own = {"line": None} if line == PLAIN else {"line__gte": line, "line__lte": line}
        where = {**self._ready, **own, "due_at__lte": self._now}
        return self._first(names, where, most, lock)

    def _first(
        self, names: tuple[str, ...], where: Columns, most: int = 1, lock: str = ""
    ) -> list[Columns]:
        index = "orchestra_token_line" if self._queue is None else "orchestra_token_queue_line"
        order = ["line", "due_at"]
        if "line" in where and not vendors.orders_by_a_null_column(self._tokens.using):
            order = ["due_at"]
        return self._tokens.select(names, where, order=order, limit=most, lock=lock, index=index)

    def _between(self, after: str, before: str, width: int) -> Iterator[str]:
        while after < before:
            line = self._next_stored(after)
            if after < PLAIN < line:
                line = PLAIN  # Reading its jobs costs no more than asking whether it has any.
            if line >= before:
                return
            yield line[:width]
            after = line[:width] + END

    def _next_stored(self, after: str) -> str:
        """Give the next line that has a due job, or else `END`."""
        for start, line in self._gaps:
            if start <= after < line:
                return line
        line = after
        while True:
            due = (
                {"due_at__lte": self._now} if self._idle > MOST_IDLE else {"due_at__isnull": False}
            )
            # MySQL reads the whole index if the text is too long for the column.
            where = {**self._ready, "line__gt": line[:KEY], **due}
            found = self._first(("line", "due_at"), where)
            line = found[0]["line"] if found else END
            if not found or found[0]["due_at"] <= self._now:
                break
            self._idle += 1
        self.are_all_plain &= not found
        self._gaps = [(after, line), *self._gaps[:15]]
        return line
