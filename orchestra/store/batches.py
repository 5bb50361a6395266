"""The rows of an operator's bulk action."""

from collections.abc import Iterable
from uuid import UUID

from django.db import IntegrityError
from django.utils import timezone

from orchestra.models.batch import Batch, BatchItem
from orchestra.store import retention
from orchestra.store.database import transact
from orchestra.store.rows import Columns
from orchestra.store.transitions import StatusTransitions

Result = BatchItem.Result


def record(using: str, batch: Columns, targets: Iterable[tuple[UUID, str]]) -> bool:
    """Store a batch, with an item for each target's id and stamp (see `repairs.stamp`).

    Return False if the batch exists already, because the same confirmation was sent before.
    """
    items = [{"batch_id": batch["id"], "target": id, "stamp": stamp} for id, stamp in targets]

    def insert() -> None:
        transitions = StatusTransitions(using)
        transitions.insert(Batch, [batch | {"total": len(items), "created_at": timezone.now()}])
        transitions.insert(BatchItem, items)

    try:
        transact(using, insert)
    except IntegrityError:
        return False
    return True


def note_result(using: str, item: BatchItem, was: str, result: str, cause: str = "") -> bool:
    """Change an item's result if it is still `was`, and say whether this call changed it."""
    changes = {"result": result, "cause": cause}
    return bool(StatusTransitions(using).move(BatchItem, [item.pk], (), changes, result=was))


def stop(using: str, batch: Batch) -> None:
    """Mark a batch's pending items as stopped, and finish the batch."""
    pending = BatchItem.objects.using(using).filter(batch=batch, result=Result.PENDING)
    ids = list(pending.values_list("pk", flat=True))
    move = StatusTransitions(using).move
    transact(using, lambda: move(BatchItem, ids, (), {"result": Result.STOPPED}, result="pending"))
    finish(using, batch)


def finish(using: str, batch: Batch) -> None:
    """Mark a batch as finished, and drop its arguments."""
    changes = {"finished_at": timezone.now(), "arguments": {}}
    move = StatusTransitions(using).move
    transact(using, lambda: move(Batch, [batch.pk], (), changes, finished_at=None))


def erase(using: str, id: UUID) -> None:
    retention.erase(using, BatchItem.objects.using(using).filter(batch=id))
    retention.erase(using, Batch.objects.using(using).filter(pk=id))
