"""Pauses, and the jobs that they hold.

The rows of `Pause` alone decide whether a job is held. So that fetches need not read past a paused
backlog again and again, a fetch that meets held jobs also sets them aside: it moves them to
partitions that no fetch reads. Their due times stay as they are, and so does their order.

A fetch sets jobs aside only while it has the lock on their pause's row. Deleting that row therefore
waits for the fetch, and `put_back` then finds every job. A job that `put_back` misses, because the
job was locked or the process died, is put back by the `stalled` sweep.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from orchestra.core.kernel import partitions
from orchestra.core.kernel.delta import Author, Delta
from orchestra.core.kernel.triggers.base import Blocked
from orchestra.core.kernel.vocabulary import InstanceStatus, TokenStatus, Wait
from orchestra.models import Pause, Token
from orchestra.models.pause import pause_id
from orchestra.store import locks
from orchestra.store.database import MAX_TRIES, chunks, transact
from orchestra.store.partitions import Partitions
from orchestra.store.sql import vendors
from orchestra.store.sql.statements import Update
from orchestra.store.sql.table import Columns, Names, table
from orchestra.store.transitions import StatusTransitions

# How many due jobs a fetch examines, to set aside the held ones, each time that it meets a held
# job. A stray job costs the fetch little, and a backlog is cleared over several fetches.
LOOKAHEADS = (32, 128, 512)


class Paused(NamedTuple):
    """The names of some paused queues and workflows."""

    queues: frozenset[str]
    workflows: frozenset[str]

    def __bool__(self) -> bool:
        return bool(self.queues or self.workflows)

    def jobs(self) -> Q:
        """Match the tokens that these pauses keep from workers, whatever the tokens' status.

        Those are the jobs of background and external steps, except in a cleanup or a compensation.
        """
        named = Q(queue__in=self.queues) | Q(instance__workflow__in=self.workflows)
        undoes = Q(memo__has_any_keys=["compensates", "undoes"])
        undoes |= Q(instance__status=InstanceStatus.CLOSING)
        return named & Q(waits_for=Wait.WORKER) & ~undoes


def read(using: str, lock: str = "") -> Paused:
    """Return what is paused now. `lock` is a FOR UPDATE clause."""
    found = table(Pause, using).select(["queue", "workflow"], {"id__gt": ""}, lock=lock)
    queues = frozenset(row["queue"] for row in found if row["queue"])
    return Paused(queues, frozenset(row["workflow"] for row in found if row["workflow"]))


def without_held(tokens: QuerySet[Token]) -> QuerySet[Token]:
    """Leave out the jobs that a pause holds now."""
    paused = read(tokens.db)
    return tokens.exclude(paused.jobs()) if paused else tokens


def jobs_of(pause: Pause) -> Q:
    """Match the tokens that one pause keeps from workers, whatever the tokens' status."""
    return Paused(frozenset({pause.queue} - {""}), frozenset({pause.workflow} - {""})).jobs()


def held_by(using: str, pause: Pause) -> QuerySet[Token]:
    """List the due jobs that one pause holds."""
    ready = Token.objects.using(using)._unpaused(TokenStatus.READY)
    return ready.filter(jobs_of(pause), due_at__lte=timezone.now())


class StartsPaused(Blocked):
    """A workflow refuses new instances."""


def refuses_starts(using: str, workflow: str) -> bool:
    found = table(Pause, using).select(["starts"], {"pk": pause_id(workflow=workflow)})
    return any(row["starts"] for row in found)


def check_start(using: str, workflow: str) -> None:
    """Raise `StartsPaused` if the workflow refuses new instances."""
    if refuses_starts(using, workflow):
        raise _refusal(workflow)


def commit_start(using: str, delta: Delta, workflow: str) -> None:
    """Write a first turn and do `check_start` with it. The caller's `atomic` undoes a refusal."""
    pauses = table(Pause, using)
    condition, values = pauses.where({"pk": pause_id(workflow=workflow), "starts": True})
    is_refused = f"EXISTS ({pauses.selection(['id'], condition)})"
    if StatusTransitions(using).commit(delta, question=(is_refused, values)):
        raise _refusal(workflow)


def _refusal(workflow: str) -> StartsPaused:
    # Whoever starts an instance may have no right to read who paused the workflow, or why.
    return StartsPaused(f"The workflow {workflow!r} is paused, and takes no new instances.")


def refusing_starts() -> QuerySet[Pause, Any]:
    """Return a subquery for the names of the workflows that refuse new instances."""
    return Pause.objects.filter(starts=True).values("workflow")


def record(using: str, queue: str, workflow: str, *, starts: bool | None, who: Author) -> Pause:
    """Store a pause, in the caller's transaction. One that holds already keeps its beginning.

    If `starts` is None, it also keeps whether it refuses new instances.
    """
    writer = StatusTransitions(using)
    id = pause_id(queue=queue, workflow=workflow)
    changes: Columns = {"created_by_id": who.key, "reason": who.reason}
    if starts is not None:
        changes["starts"] = starts
    new = {"id": id, "queue": queue, "workflow": workflow, "created_at": timezone.now()}
    for tries_left in reversed(range(MAX_TRIES)):
        if writer.note(Pause, id, changes):
            break
        try:
            with transaction.atomic(using=using):
                writer.insert(Pause, [{"starts": False} | new | changes])
            break
        except IntegrityError:  # Someone else has just made the same pause.
            if not tries_left:
                raise
    return Pause.objects.using(using).get(pk=id)


def remove(using: str, id: str) -> bool:
    """Delete a pause, and say whether there was one. The caller must then call `put_back`."""
    return bool(StatusTransitions(using).erase(Pause.objects.filter(pk=id)))


def put_back(using: str) -> Iterator[Counter[str]]:
    """Return to their partitions the jobs that are set aside and no longer held, oldest first.

    Each batch has its own transaction, after which its number of jobs on each queue is yielded.
    Locked jobs are skipped.
    """
    aside = Token.objects.using(using).filter(
        status=TokenStatus.READY,
        # Both values are listed so that the index on (status, paused, line) can serve the range.
        paused__in=[False, True],
        line__gt=partitions.ASIDE,
    )
    for ids in chunks(without_held(aside).order_by("due_at").values_list("pk", flat=True)):
        yield transact(using, partial(_put_back, using, ids))


def _put_back(using: str, ids: list[Any]) -> Counter[str]:
    locks.begin(using)
    jobs = [job for job in _lock_ready(using, ids) if partitions.is_aside(job["line"])]
    _move(using, {job["id"]: partitions.original_of(job["line"]) for job in jobs})
    return Counter(job["queue"] for job in jobs if not partitions.is_external(job["line"]))


def _lock_ready(using: str, ids: Collection[Any]) -> list[Columns]:
    """Lock and read those of some jobs that are still ready, and that nobody else has locked."""
    lock = vendors.for_update(using, skip=True)
    where = {"pk__in": ids, "status": TokenStatus.READY}
    return table(Token, using).select(["id", "line", "queue"], where, lock=lock)


def _move(using: str, lines: dict[Any, str | None]) -> None:
    """Move ready jobs, which the caller has locked, each to the partition given for its id."""
    ready = [TokenStatus.READY]
    updates = [Update(Token, [id], ready, {"line": line}) for id, line in lines.items()]
    StatusTransitions(using).move_each(updates)


class UnheldJobs:
    """Reads the due jobs that no pause holds, by the pauses that there were when it was made.

    With `sets_aside`, which needs a transaction, it also sets aside held jobs that it meets.
    With `only`, it reads just the jobs that match, at the cost of scanning the others.
    """

    def __init__(self, using: str, *, sets_aside: bool, only: Q | None = None) -> None:
        self._only = only
        self._using = using
        self._paused = read(using)
        self._lookaheads = list(LOOKAHEADS) if sets_aside else []

    def due_in(
        self, source: Partitions, partition: str, names: Names, limit: int, lock: str = ""
    ) -> list[Columns]:
        """Do as `Partitions.due_in` does, but pass over held jobs. `names` must have "id"."""
        if self._only:
            return self._read_past_held(source, partition, names, limit, lock)
        while True:
            found = source.due_in(partition, names, limit, lock)
            if not self._held_among([job["id"] for job in found], self._paused):
                return found
            if not self._set_aside(source, partition):
                return self._read_past_held(source, partition, names, limit, lock)

    def _held_among(self, ids: list[Any], paused: Paused) -> list[Any]:
        """Return the ids of the jobs that `paused` holds. With no pause, that takes no query."""
        if not (ids and paused):
            return []
        tokens = Token.objects.using(self._using).filter(paused.jobs(), pk__in=ids)
        return list(tokens.values_list("pk", flat=True))

    def _set_aside(self, source: Partitions, partition: str) -> bool:
        """Set aside the held ones of the next due jobs. Return False if that is not allowed now."""
        if not self._lookaheads:
            return False
        # A pause that is left out here is being removed, or another fetch is setting its jobs
        # aside.
        locked = read(self._using, vendors.for_update(self._using, skip=True))
        if not locked:
            self._lookaheads.clear()
            return False
        for ids in chunks(source.due_from(partition, self._lookaheads.pop(0))):
            if held := self._held_among(ids, locked):
                jobs = _lock_ready(self._using, held)
                _move(self._using, {job["id"]: partitions.aside_of(job["line"]) for job in jobs})
        return True

    def _read_past_held(
        self, source: Partitions, partition: str, names: Names, limit: int, lock: str
    ) -> list[Columns]:
        """Read a partition's first unheld jobs, at the cost of scanning the held ones."""
        where = source.where_due_in(partition)
        # A query that locks may have no join, so the jobs are chosen first and locked by key.
        unheld = Token.objects.using(self._using).filter(**where).exclude(self._paused.jobs())
        unheld = unheld.filter(self._only or Q())
        ids = list(unheld.order_by("due_at").values_list("pk", flat=True)[:limit])
        if not ids:
            return []
        found = table(Token, self._using).select(names, {"pk__in": ids, **where}, lock=lock)
        # A job may have moved on to another step in between.
        held = self._held_among(ids, self._paused)
        found = [job for job in found if job["id"] not in held]
        return sorted(found, key=lambda job: ids.index(job["id"]))
