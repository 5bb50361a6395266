"""A worker's turn with no lock and few reads, for the usual case that nothing else has happened.

Every turn raises the instance's sequence number, and a commit begins with an update that is guarded
on it. That one statement locks the row, and proves that all that was read is still true.
"""

from copy import copy
from typing import Any, NoReturn
from uuid import UUID

from django.db import DatabaseError
from django.utils import timezone

from orchestra.core.kernel.decide import decide
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.engine.turn import locked
from orchestra.engine.turn.host import ReadingHost
from orchestra.engine.turn.result import ClaimNext, TurnResult
from orchestra.exceptions import Conflict
from orchestra.store import loading
from orchestra.store.database import GuardMissed, owns_transaction, transact, transient_error
from orchestra.store.sql import vendors
from orchestra.store.transitions import StatusTransitions


class NeedsLock(Exception):
    """The turn has come to something that only a locked turn can do."""


class UnlockedHost(ReadingHost):
    """Knows one root, and perhaps its top-level tokens. User code and other instances need more."""

    def __init__(self, using: str, root: InstanceState, known: list[TokenState] | None) -> None:
        super().__init__(using, copy(root).mark_stored())
        self._known = known

    def instance(self, id: UUID) -> InstanceState:
        if id != self.root.id:
            raise NeedsLock
        return self.root

    def tokens(self, instance: InstanceState, where: TokenFilter) -> list[TokenState]:
        if where.lock:
            raise NeedsLock
        if self._known is None or not any(token.id == where.cluster_of for token in self._known):
            return super().tokens(instance, where)
        return where.apply_to(self._known, instance)

    def _needs_lock(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NeedsLock

    call = child = successor = insert_when_needed = live_children = listeners = _needs_lock


def attempt(
    using: str,
    root: InstanceState,
    known: list[TokenState] | None,
    trigger: Trigger,
    claim_next: ClaimNext,
    *,
    may_wait: bool = True,
) -> TurnResult | None:
    """Return None, having written nothing, if it takes a locked turn or a forbidden wait."""
    try:
        delta = decide(UnlockedHost(using, root, known), trigger, timezone.now())
    except (NeedsLock, Conflict):
        return None
    except DatabaseError:
        raise
    except Exception:
        if loading.load_instance(using, root.id).sequence == root.sequence:
            raise  # No other turn came between its reads, so this is a bug.
        return None
    is_small = _fits_one_statement(using, delta)
    if not delta.events or not (is_small or may_wait):
        return None
    claimed = claim_next(delta)
    try:
        if is_small:
            StatusTransitions(using).commit_alone(delta, None if may_wait else root.id)
        else:
            transact(using, lambda: locked.write(using, delta))
    except GuardMissed:
        return None
    except DatabaseError as error:
        if transient_error(error):
            return None
        raise
    return TurnResult(using, delta, committed=owns_transaction(using), claimed=claimed)


def _fits_one_statement(using: str, delta: Delta) -> bool:
    """Say whether to write the delta as one statement, with no transaction.

    A missed guard is then an error in the server's log, so this is only for an instance with one
    token, where that is rare.
    """
    lone = sum(token.stored is not None for token in delta.tokens.values()) == 1
    plain = lone and not (delta.tasks or delta.incidents or delta.sent)
    return plain and vendors.can_join_writes(using) and owns_transaction(using)
