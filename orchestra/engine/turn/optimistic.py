"""A worker's turn with no lock and few reads, for the usual case that nothing else has happened.

Every turn increments the instance's sequence number, and a commit begins with an update that is
guarded on that number. That one statement locks the row, and proves that all that was read is still
true.
"""

from django.db import DatabaseError
from django.utils import timezone

from orchestra.core.kernel.decide import decide
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.engine.turn import locked
from orchestra.engine.turn.codeless import CodelessHost, NeedsLock
from orchestra.engine.turn.result import LeaseNext, TurnResult
from orchestra.exceptions import Conflict
from orchestra.store import loading
from orchestra.store.database import GuardMissed, owns_transaction, transact, transient_error
from orchestra.store.sql import vendors
from orchestra.store.transitions import StatusTransitions


def attempt(
    using: str,
    root: InstanceState,
    known_tokens: list[TokenState] | None,
    trigger: Trigger,
    lease_next: LeaseNext,
    *,
    may_wait: bool = True,
) -> TurnResult | None:
    """Decide a turn from rows that were read earlier, and commit it if they have not changed.

    Returns None, having written nothing, if the caller must take a locked turn instead. Without
    `may_wait`, that is also the answer whenever the commit might have to wait for a lock.
    """
    try:
        delta = decide(
            CodelessHost(using, root, known_tokens, is_locked=False), trigger, timezone.now()
        )
    # A refusal may rest on rows that are out of date, so only a locked turn can confirm it.
    except (NeedsLock, Conflict):
        return None
    except DatabaseError:
        raise
    except Exception:
        if loading.load_instance(using, root.id).sequence == root.sequence:
            raise  # No other turn came between its reads, so this is a bug.
        return None
    is_small = _fits_one_statement(using, delta)
    # A turn with no event may leave the sequence number alone, and then nothing would prove its
    # reads. And only the single statement can skip a locked row instead of waiting.
    if not delta.events or not (is_small or may_wait):
        return None
    leased = lease_next(delta)
    try:
        if is_small:
            StatusTransitions(using).commit_alone(delta, None if may_wait else root.id)
        else:
            transact(using, lambda: locked.write(using, delta))
    except GuardMissed:  # A row has changed since it was read, or is locked.
        return None
    except DatabaseError as error:
        if transient_error(error):
            return None
        raise
    return TurnResult(using, delta, committed=owns_transaction(using), leased=leased)


def _fits_one_statement(using: str, delta: Delta) -> bool:
    """Say whether to write the delta as one statement, with no transaction.

    In such a statement, a guarded update that matches no row leaves an error in the database
    server's log. So it is used only for a turn that loaded one token, where races are rare.
    """
    has_one_token = sum(token.stored is not None for token in delta.tokens.values()) == 1
    is_plain = has_one_token and not (delta.tasks or delta.incidents or delta.sent)
    return is_plain and vendors.can_join_writes(using) and owns_transaction(using)
