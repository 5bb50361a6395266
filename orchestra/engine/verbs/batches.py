"""Working through a batch. Any process can go on with one, and each item is done once."""

import time
from functools import partial

from django.db.models import Count

from orchestra.engine.arguments import SYSTEM
from orchestra.engine.turn.targets import locate
from orchestra.engine.verbs import bulk
from orchestra.engine.verbs.repairs import ACTIONS, Action, stamp
from orchestra.exceptions import Conflict
from orchestra.models.batch import Batch, BatchItem
from orchestra.store import batches, locks
from orchestra.store.database import transact, transient_error

Result = BatchItem.Result
PAGE = 50


def work_on(using: str, batch: Batch, seconds: float) -> int:
    """Process a batch's items until none is left or the time is up, and count them."""
    until = time.monotonic() + seconds
    pending = BatchItem.objects.using(using).filter(batch=batch, result=Result.PENDING)
    count = 0
    last = 0
    while items := list(pending.filter(pk__gt=last).order_by("pk")[:PAGE]):
        for item in items:
            # `last` is 0 before the first item, so each run does at least one item.
            if last and time.monotonic() > until:
                return count
            count += _process_item(using, batch, item)
            last = item.pk
    if not pending.exists():
        batches.finish(using, batch)
    return count


def outcome_of(using: str, batch: Batch) -> tuple[bulk.Outcome, dict[str, int]]:
    """Return a summary of the batch's processed items, and a count of items for each result.

    The summary has the causes of errors. Only the counts include the pending items.
    """
    outcome = bulk.Outcome()
    counts = dict.fromkeys(Result.values, 0)
    groups = BatchItem.objects.using(using).filter(batch=batch).values_list("result", "cause")
    for result, cause, count in groups.annotate(Count("pk")).order_by():
        outcome.add(result, cause, count)
        counts[result] += count
    return outcome, counts


def _process_item(using: str, batch: Batch, item: BatchItem) -> bool:
    """Apply the batch's action to one item, and record the result.

    Return False after a deadlock or a lock timeout, which leaves the item for the next run.
    """
    action = ACTIONS[batch.action]
    # The result that the item's row has. `note_result` is guarded on that value.
    stored: str = Result.PENDING
    try:
        if transact(using, partial(_take_and_act, using, batch, item)) and action.afterwards:
            stored = Result.DONE
            action.afterwards(item.target)
    except Exception as error:
        if stored == Result.PENDING and transient_error(error):
            return False
        result = _result_of(using, action, item, error)
        note = partial(batches.note_result, using, item, stored, result, bulk.cause_of(error))
        transact(using, note)
    return True


def _take_and_act(using: str, batch: Batch, item: BatchItem) -> bool:
    """Mark an item as done and call its verb. Return False if another process took it first."""
    if not batches.note_result(using, item, Result.PENDING, Result.DONE):
        return False
    action = ACTIONS[batch.action]
    # A token may have moved on under the same id since the operator saw it. The lock keeps it from
    # moving between this check and the verb.
    if item.stamp:
        locks.lock_family(using, locate(action.model, item.target).family, locks.LockWait.FULL)
        rows = action.model._base_manager.using(using).filter(pk=item.target)
        if stamp(rows.values_list(*action.stamped).get()) != item.stamp:
            raise Conflict("It has fired or moved since it was shown.")
    action.verb(item.target, by=batch.created_by or SYSTEM, reason=batch.reason, **batch.arguments)
    return True


def _result_of(using: str, action: Action, item: BatchItem, error: Exception) -> str:
    """Return the result to record for an item whose verb raised an error.

    A conflict counts as "handled" only if the row is already in the state that the action was to
    bring about. Otherwise it counts as "refused".
    """
    result = bulk.result_of(error, item.target)
    if result != Result.HANDLED or action.already is None:
        return result
    rows = action.model._base_manager.using(using).filter(pk=item.target)
    return Result.HANDLED if rows.filter(action.already).exists() else Result.REFUSED
