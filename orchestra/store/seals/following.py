"""Finding the events that have no seal yet, with no column or index that a turn would pay for.

The sweep follows events by id. Ids do not commit in order, so it remembers the ids that it did not
find, and looks for those again. It also reviews all of history, a page in each run. The review
finds what a very long transaction committed, and events that were given used ids after a restore.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from uuid import UUID

from django.db.models import Max, Q, QuerySet
from django.utils import timezone

from orchestra.models import Event, Sweep
from orchestra.store import sweeps
from orchestra.store.database import transact
from orchestra.store.locks import LockWait
from orchestra.store.seals import chain, entries
from orchestra.store.transitions import StatusTransitions

PAGE = 4_000  # Events of any kind.
# A rollback or a purge leaves a gap that is never filled. Those that are given up are left to the
# review.
GAP_PATIENCE = timedelta(hours=1)
MAX_GAPS = chain.MAX_RANGES


class Gap(NamedTuple):
    """The ids between two others, which a transaction may yet commit."""

    after: int
    before: int
    noticed_at: datetime

    def split_by(self, ids: list[int]) -> list["Gap"]:
        """Return what is left of the gap, now that these sorted ids have turned up."""
        bounds = [self.after, *(id for id in ids if self.after < id < self.before), self.before]
        return [Gap(low, high, self.noticed_at) for low, high in pairwise(bounds) if high > low + 1]


class Cursor(NamedTuple):
    front: int = 0  # The highest id that has been read.
    reviewed: int = 0  # How far the review has come.
    gaps: tuple[Gap, ...] = ()


def seal_pages(using: str) -> Iterator[int]:
    """Seal a page at a time until nothing is left, and yield how many seals each page needed."""
    is_first = True
    while True:
        stored = sweeps.cursor(using, chain.SWEEP)
        # The search takes no lock, so on SQLite other writers have their turn between pages.
        search = _Search(using, _read(stored))
        if is_first:
            search.review()
        search.look_in_gaps()
        search.advance()
        yield transact(using, partial(_seal, using, search, stored))
        if not search.has_more:
            return
        is_first = False


def first_unread(using: str) -> datetime | None:
    """Give the time of the first event that needs a seal and that the sweep has not come to."""
    stored = Sweep.objects.using(using).filter(pk=chain.SWEEP).values_list("cursor", flat=True)
    unread = entries.sealable(using).filter(pk__gt=_read(stored.first()).front)
    return unread.order_by("pk").values_list("at", flat=True).first()


def _read(stored: object) -> Cursor:
    """Read a stored cursor. Starting again from no cursor is slow, but always safe."""
    match stored:
        case [int(front), int(reviewed), list(gaps)]:
            return Cursor(front, reviewed, tuple(Gap(*gap) for gap in gaps))
    return Cursor()


class _Search:
    """One page of the search. It gathers how far to seal each instance, and the next cursor."""

    def __init__(self, using: str, cursor: Cursor) -> None:
        self._using = using
        self._events = Event.objects.using(using)
        self.cursor = cursor
        self.sequences: dict[UUID, int] = {}
        self.has_more = False

    def review(self) -> None:
        # After a restore or a purge, the database may give out ids that are behind the front.
        front = min(self.cursor.front, self._events.aggregate(top=Max("pk"))["top"] or 0)
        ids = self._gather(Q(pk__gt=self.cursor.reviewed, pk__lte=front))
        self.cursor = self.cursor._replace(front=front, reviewed=ids[-1] if len(ids) == PAGE else 0)

    def look_in_gaps(self) -> None:
        if not self.cursor.gaps:
            return
        within = Q()
        for gap in self.cursor.gaps:
            within |= Q(pk__gt=gap.after, pk__lt=gap.before)
        ids = self._gather(within)
        self.has_more |= len(ids) == PAGE
        long_ago = timezone.now() - GAP_PATIENCE
        recent = [gap for gap in self.cursor.gaps if gap.noticed_at > long_ago]
        left = [part for gap in recent for part in gap.split_by(ids)]
        self.cursor = self.cursor._replace(gaps=tuple(left[-MAX_GAPS:]))

    def advance(self) -> None:
        if ids := self._gather(Q(pk__gt=self.cursor.front)):
            self.has_more |= len(ids) == PAGE
            new = Gap(self.cursor.front, ids[-1], timezone.now()).split_by(ids)
            gaps = (*self.cursor.gaps, *new)[-MAX_GAPS:]
            self.cursor = self.cursor._replace(front=ids[-1], gaps=gaps)

    def _gather(self, where: Q) -> list[int]:
        """Note what to seal among the first page of the matching events, and return their ids."""
        ids = list(self._events.filter(where).order_by("pk").values_list("pk", flat=True)[:PAGE])
        if ids:
            self._note(entries.sealable(self._using).filter(where, pk__lte=ids[-1]))
        return ids

    def _note(self, events: QuerySet[Event]) -> None:
        for id, sequence in chain.newest_by_instance(events).items():
            self.sequences[id] = max(sequence, self.sequences.get(id, 0))


def _seal(using: str, search: _Search, stored: object) -> int:
    locked = chain.Chain(using, LockWait.BOUNDED)
    count = locked.seal_up_to(search.sequences)
    if locked.cursor == stored:  # Otherwise another sweep has gone ahead.
        StatusTransitions(using).note(Sweep, chain.SWEEP, {"cursor": search.cursor})
    return count
