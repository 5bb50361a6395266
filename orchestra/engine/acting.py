"""A turn together with what follows its commit: for a verb, or for a worker or a sweep."""

from collections.abc import Callable
from dataclasses import replace

from django.db import transaction
from django.db.models import Model

from orchestra import log
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.engine.after_commit import queue
from orchestra.engine.turn import deferred, locked
from orchestra.engine.turn.locked import Prepared, PreparedLater
from orchestra.engine.turn.result import TurnResult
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
    final_row: Callable[[Delta], rows.Columns | None] | None = None,
) -> None:
    """Take a turn for a verb, run its follow-ups, and refresh the object the verb was given.

    If a step calls the verb on its own family, the trigger is instead queued until the step ends.
    `runs_code=False` promises that the turn runs no user code, so the subject is not locked.
    `prepare_is_repeatable` says that preparing the trigger writes rows, and may safely be done more
    than once. `final_row` gives the target's columns if the turn has finished the target.
    """
    if verbs := deferred.collector_for(target.family.root_id):
        # An inline step's writes roll back with the step, so only a background step needs a trial.
        try_first = prepare_is_repeatable and not verbs.in_a_turn
        trigger = _prepare_deferred(target, trigger, try_first=try_first)
        # `post` refuses if the step has ended meanwhile. The verb then takes a turn of its own.
        if verbs.post(trigger):
            return
    if not runs_code:
        # A `Family` without the subject's columns locks only the root.
        target = replace(target, family=locks.Family(target.family.root_id))
    for result in locked.take(target, trigger, runs_code=runs_code):
        queue.follow(result)
    if target.given is None:
        return
    # A finished token or task cannot change again, so its row need not be read.
    token = result.delta.tokens.get(target.id)
    if token and not token.live:
        loading.fill(target.using, target.given, rows.token_columns(token))
    elif final_row and (columns := final_row(result.delta)):
        loading.fill(target.using, target.given, columns)
    else:
        refresh(target.using, target.given)


def _prepare_deferred(target: Target, trigger: Prepared, *, try_first: bool) -> Trigger:
    """Prepare a deferred verb's trigger now, so that a refusal is raised in the calling step.

    With `try_first`, the preparation is rolled back, and is repeated when the verb is applied.
    """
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
) -> TurnResult:
    """Take a turn for a worker or a sweep, and run its follow-ups."""
    turns = locked.take_unattended(target, trigger, lock_wait)
    results = [queue.follow(result) for result in turns]
    return results[-1]


def refresh(using: str, row: Model | None) -> None:
    """Reload a caller's object. If the verb has committed, a failure here is only logged."""
    if row is None:
        return
    try:
        loading.refresh(using, row)
    except Exception:
        if not owns_transaction(using):
            raise
        log.failure("aftermath_failed", "the caller's object could not be refreshed")
