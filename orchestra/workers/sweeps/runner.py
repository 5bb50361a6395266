"""Running a sweep in bounded batches, and recording how it went."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from django.utils import timezone

from orchestra import beat, log
from orchestra.core.values import storable_text
from orchestra.engine import wake
from orchestra.engine.after_commit import budget
from orchestra.engine.turn.locked import lost_a_race
from orchestra.store import sweeps as records
from orchestra.store.database import alias
from orchestra.store.locks import Busy, LockWait
from orchestra.workers.sweeps.base import AnySweeper, BulkSweeper, Item, RunBy, Sweeper

BATCH = 200
MAX_BATCHES = 50
FURTHER_TURNS = 200  # For each batch, so that an endless loop of messages holds up no other sweep.


@dataclass
class Tally:
    seen: int = 0
    changed: int = 0
    failed: int = 0
    busy: int = 0
    error: str = ""
    has_more: bool = False  # It is not over, and should be run again without waiting its period.

    def fail(self, what: object, error: Exception) -> None:
        self.failed += 1
        reason = log.masked(traceback.format_exception_only(error)[-1], error)
        self.error = storable_text(f"{what}: {reason}", 2_000)


def run(
    sweep: AnySweeper,
    *,
    batch: int = BATCH,
    max_batches: int = MAX_BATCHES,
    progress: Callable[[Tally], None] = lambda tally: None,
    run_by: RunBy = RunBy.THREAD,
) -> Tally:
    """Run a sweep over a bounded number of pages, record the run, and return its tally.

    It resumes at the stored cursor, so that items which cannot be fixed never starve the rest.
    """
    if not beat.is_on(sweep.name):
        return Tally()
    if isinstance(sweep, BulkSweeper):
        return _run_in_bulk(sweep, max_batches, progress)
    using = alias()
    now = timezone.now()
    tally = Tally()
    cursor = records.cursor(using, sweep.name)
    # A run that resumes midway goes back to the first candidate once, to cover those before the
    # cursor.
    may_wrap = cursor is not None
    changes: dict[str, Any] = {}
    try:
        for _ in range(max_batches):
            items = sweep.page(using, now, cursor, batch)
            if not items and may_wrap:
                items = sweep.page(using, now, None, batch)
                may_wrap = False
            with budget.shared(FURTHER_TURNS):
                _act_on(sweep, using, items, tally)
            progress(tally)
            cursor = [items[-1][column] for column in sweep.order] if len(items) == batch else None
            if cursor is None and not may_wrap:
                break
            may_wrap = may_wrap and cursor is not None
        # A walk that finds little to change can wait.
        tally.has_more = cursor is not None and tally.changed > tally.seen // 2
        sweep.finish()
        sweep.dispatch(using, run_by)
        changes["last_run_at"] = now
    except Exception as error:  # It has not run, which the doctor will say. The others still do.
        log.failure("sweep_failed", f"{sweep.name} could not look for work")
        tally.fail(sweep.name, error)
    _record(sweep, now, tally, changes | {"cursor": cursor})
    return tally


def _run_in_bulk(sweep: BulkSweeper, max_batches: int, progress: Callable[[Tally], None]) -> Tally:
    now = timezone.now()
    tally = Tally()
    changes = {}
    try:
        for number, count in enumerate(islice(sweep.batches(alias()), max_batches), start=1):
            tally.seen = tally.changed = tally.changed + count
            tally.has_more = number == max_batches
            progress(tally)
        changes["last_run_at"] = now
    except Busy:  # Its record is locked too.
        tally.busy += 1
        return tally
    except Exception as error:
        log.failure("sweep_failed", f"{sweep.name} could not finish a batch")
        tally.fail(sweep.name, error)
    _record(sweep, now, tally, changes)
    return tally


def _record(sweep: AnySweeper, now: datetime, tally: Tally, changes: dict[str, Any]) -> None:
    changes |= {"seen": tally.seen, "changed": tally.changed, "failed": tally.failed}
    if tally.error:
        changes |= {"last_error": tally.error, "last_error_at": now}
    records.record_run(alias(), sweep.name, changes)


def run_unless_running(sweep: AnySweeper) -> Tally:
    """Run a sweep, or return an empty tally if another process holds the sweep's Redis lock."""
    if not beat.is_on(sweep.name):
        return Tally()
    with wake.turn_to_sweep(sweep.name) as ours:
        return run(sweep, run_by=RunBy.SERVICE) if ours else Tally()


def _act_on(sweep: Sweeper, using: str, items: list[Item], tally: Tally) -> None:
    """Act on a page: together if possible, then singly, and last on the items that were locked."""
    tally.seen += len(items)
    left = sweep.act_together(using, items) if items else []
    tally.changed += len(items) - len(left)
    # A locked instance holds up no other, and is then waited for so that it is not starved.
    locked = []
    for item in left:
        if not _try(sweep, using, item, LockWait.NONE, tally):
            locked.append(item)
    for item in locked:
        if not _try(sweep, using, item, LockWait.BOUNDED, tally):
            tally.busy += 1


def _try(sweep: Sweeper, using: str, item: Item, lock_wait: LockWait, tally: Tally) -> bool:
    """Act on one item and add the outcome to the tally. Return False if the item was locked."""
    try:
        tally.changed += sweep.act(using, item, lock_wait)
    except Busy:
        return False
    except Exception as error:
        # Someone else has dealt with the item since it was listed, which is no failure.
        if lost_a_race(error):
            return True
        log.failure(
            "sweep_failed", f"{sweep.name} on {item['id']}", item.get("instance_id", item["id"])
        )
        tally.fail(item["id"], error)
    return True
