"""A turn together with what follows its commit: for a verb, or for a worker or a sweep."""

from dataclasses import replace

from django.db import transaction
from django.db.models import Model

from orchestra import log
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.engine.after_commit import queue
from orchestra.engine.turn import deferred, locked
from orchestra.engine.turn.locked import Prepared, PreparedLater
from orchestra.engine.turn.result import ClaimNext, TurnResult
from orchestra.engine.turn.targets import Target
from orchestra.store import loading, locks, rows
from orchestra.store.database import owns_transaction, transact
from orchestra.store.locks import LockWait


def act(
    target: Target,
    trigger: Prepared,
    *,
    runs_code: bool = True,
    prepare_is_repeatable: bool = False,
) -> None:
    """Take a turn for a verb, and bring the object that the verb was given up to date.

    Without `runs_code`, the turn runs no user code, and so need not lock the subject. With
    `prepare_is_repeatable`, preparing the trigger writes rows, and can be done more than once.
    """
    if verbs := deferred.collector_for(target.family.root_id):
        try_first = prepare_is_repeatable and not verbs.in_a_turn
        trigger = _for_later(target, trigger, try_first=try_first)
        if verbs.post(trigger):
            return
    if not runs_code:
        target = replace(target, family=locks.Family(target.family.root_id))
    result = locked.take(target, trigger)
    queue.follow(result)
    token = result.delta.tokens.get(target.id)
    if token and target.given and not token.live:  # It is final, so the turn knows all about it.
        loading.fill(target.using, target.given, rows.token_columns(token))
    else:
        refresh(target.using, target.given)


def _for_later(target: Target, trigger: Prepared, *, try_first: bool) -> Trigger:
    """Prepare a step's verb on its own family now, so that the step hears of a refusal."""
    if isinstance(trigger, Trigger):
        return trigger
    using = target.using
    if not try_first:
        return transact(using, trigger)

    def try_and_roll_back() -> None:
        # A background step's writes would commit at once, though the verb may yet be dropped.
        trigger()
        transaction.set_rollback(True, using)

    transact(using, try_and_roll_back)
    return PreparedLater(instance_id=target.instance_id, prepare=trigger)


def act_unattended(
    target: Target,
    trigger: Prepared,
    lock_wait: LockWait = LockWait.FULL,
    claim_next: ClaimNext | None = None,
) -> TurnResult:
    """Take a turn for a worker or a sweep."""
    turns = locked.take_unattended(target, trigger, lock_wait, claim_next)
    results = [queue.follow(result) for result in turns]
    return results[-1]


def refresh(using: str, row: Model | None) -> None:
    """Read a caller's object again. Once its verb has committed, that cannot fail the verb."""
    if row is None:
        return
    try:
        loading.refresh(using, row)
    except Exception:
        if not owns_transaction(using):
            raise
        log.failure("aftermath_failed", "the caller's object could not be refreshed")
