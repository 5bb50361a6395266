"""The work that follows a commit, in the calling thread. If it fails, the sweeps finish it."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from django.db import transaction

from orchestra import conf, log, signals
from orchestra.core.kernel.delta import Delta, together
from orchestra.core.kernel.vocabulary import Wait
from orchestra.engine.after_commit import admission, announcements, budget, matching
from orchestra.engine.turn import offloading
from orchestra.engine.turn.result import TurnResult
from orchestra.models import Instance
from orchestra.store.database import owns_transaction

# A piece of work yields the result of each turn that it takes, and those are followed in turn.
Work = Callable[[], Iterable[TurnResult] | None]
FollowUp = Callable[[str, Delta], Iterable[TurnResult] | None]

FOLLOW_UPS: list[FollowUp] = [
    announcements.wake_workers,
    announcements.write_log,
    announcements.send_signals,
    admission.admit_after,
    matching.deliver_after,
]
_subscriber_predicates: list[Callable[[Delta], bool]] = []

_local = threading.local()


def subscribe(*follow_ups: FollowUp, is_needed: Callable[[Delta], bool]) -> None:
    """Add follow-ups from a higher layer. `is_needed` says whether a turn has work for them."""
    if is_needed not in _subscriber_predicates:
        _subscriber_predicates.append(is_needed)
        FOLLOW_UPS.extend(follow_ups)


def follow(result: TurnResult) -> TurnResult:
    """Run a turn's `FOLLOW_UPS`: now if it has committed, or else when the caller commits.

    The result that is returned is marked `outdated` if the follow-ups may have changed its rows.
    """
    # A turn that a follow-up caused always joins the queue, which is how `_run_all` learns of it.
    is_caused = getattr(_local, "queue", None) is not None
    if result.committed and not is_caused and is_quiet(result.delta):
        for function in (announcements.wake_workers, announcements.write_log):
            _run_one(partial(function, result.using, result.delta))
        return result
    # Follow-ups may run the site's code, which a worker's own threads must leave to a helper.
    if result.committed and (elsewhere := offloading.runner()):
        elsewhere(partial(follow, result))
        return replace(result, outdated=True)
    work = [partial(function, result.using, result.delta) for function in FOLLOW_UPS]
    if not result.committed:
        after_commit(result.using, *work)
        return result
    caused_more = _run_all(work, budget.account_for_new_work())
    return replace(result, outdated=True) if caused_more else result


def is_quiet(delta: Delta) -> bool:
    """Say whether a turn needs no follow-up but to wake workers and log, and so no user code."""
    if delta.tasks or delta.incidents or delta.sent:
        return False
    if delta.ended and signals.instance_finished.has_listeners(Instance):
        return False
    if any(is_needed(delta) for is_needed in _subscriber_predicates):
        return False
    if any(instance.lane_place for instance in delta.instances.values()):
        return False
    return not any(token.waits_for is Wait.MESSAGE for token in delta.tokens.values())


def joined(results: list[TurnResult]) -> list[TurnResult]:
    """Join the results of one commit if all are quiet, so that workers are woken only once."""
    if len(results) > 1 and is_quiet(whole := together([result.delta for result in results])):
        return [replace(results[0], delta=whole)]
    return results


def follow_each(results: Iterable[TurnResult]) -> int:
    """Run the follow-ups of each turn that an iterable yields, and count the turns."""
    count = 0
    for result in results:
        follow(result)
        count += 1
    return count


def after_commit(using: str, *work: Work) -> None:
    """Do work once the open transaction has committed, or with none open, now."""
    account = budget.account_for_new_work()
    if owns_transaction(using):
        _run_all(work, account)
        return
    # With autocommit off, Django takes a hook only within such a block.
    with transaction.atomic(using=using, savepoint=False):
        transaction.on_commit(lambda: _run_all(work, account), using=using)


def _run_all(work: Sequence[Work], account: budget.Account) -> bool:
    """Run the work and any further work that it queues, and say whether there was further work."""
    charged = [(piece, account) for piece in work]
    # A nested call only adds to the queue, so that a long chain does not recurse.
    if (running := getattr(_local, "queue", None)) is not None:
        running.extend(charged)
        return False
    queue = _local.queue = deque(charged)
    done = 0
    try:
        while queue:
            piece, account = queue.popleft()
            done += 1
            budget.charge_to(account)
            _run_one(piece)
    finally:
        budget.charge_to(None)
        _local.queue = None
    return done > len(work)


def _run_one(piece: Work) -> None:
    """Run one piece of work, and the follow-ups of the turns that it takes. Log any failure."""
    conf.use_script_prefix()  # For the links that receivers of signals make.
    try:
        follow_each(piece() or ())
    except Exception:
        log.failure("aftermath_failed", "work that follows a commit")
