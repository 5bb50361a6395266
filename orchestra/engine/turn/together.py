"""The turns of several families in one transaction, which costs little more than one of them.

It waits for no lock while it holds another, and runs no user code. A family that needs either
takes a turn of its own.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NoReturn
from uuid import UUID

from django.db import DatabaseError
from django.utils import timezone

from orchestra.core.kernel.decide import decide
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.vocabulary import LIVE_TOKEN
from orchestra.engine.turn.host import ReadingHost
from orchestra.engine.turn.optimistic import NeedsLock
from orchestra.engine.turn.result import ClaimNext, TurnResult
from orchestra.store import loading, locks, messages
from orchestra.store.database import owns_transaction, transact
from orchestra.store.transitions import StatusTransitions

_LIVE = frozenset(LIVE_TOKEN)


@dataclass
class PendingTurn:
    """The turn that one family is to take."""

    trigger: Trigger
    root: InstanceState | None = None  # As it was read earlier, which may still be true.
    cluster: list[TokenState] | None = None  # The live tokens of its top level at that time.
    claim_next: ClaimNext | None = None


class NeedsCode(NeedsLock):
    """The turn has come to what may run user code."""


class CodelessHost(ReadingHost):
    def __init__(
        self, using: str, root: InstanceState, known: list[TokenState] | None, *, are_all: bool
    ) -> None:
        """`known` are live tokens of the root: all of them, or those of its top level."""
        super().__init__(using, copy(root).mark_stored())
        self._known = known
        self._are_all = are_all

    def instance(self, id: UUID) -> InstanceState:
        return self.root if id == self.root.id else loading.load_instance(self.using, id)

    def tokens(self, instance: InstanceState, where: TokenFilter) -> list[TokenState]:
        if where.lock:
            raise NeedsLock
        known = self._known if instance is self.root and _LIVE.issuperset(where.statuses) else None
        if known and (self._are_all or any(token.id == where.cluster_of for token in known)):
            return where.apply_to(known, instance)
        return super().tokens(instance, where)

    def _needs_code(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NeedsCode

    call = child = successor = insert_when_needed = listeners = _needs_code


def take(
    using: str, families: dict[UUID, PendingTurn], *, may_hand_over: bool, may_wait: bool = False
) -> dict[UUID, TurnResult]:
    """Commit the turns that can go together, by the ids of their roots.

    With `may_hand_over`, one that comes to user code commits its trigger, and leaves the rest as a
    job. With `may_wait`, which is for one family alone, its lock is waited for. If this raises,
    nothing has been written.
    """
    committed = owns_transaction(using)

    def turns() -> dict[UUID, TurnResult]:
        hosts = _lock(using, families, may_wait=may_wait)
        now = timezone.now()
        results = {}
        for id, host in hosts.items():
            pending = families[id]
            if delta := _decide(host, pending.trigger, now, may_hand_over=may_hand_over):
                claimed = pending.claim_next(delta) if pending.claim_next else None
                results[id] = TurnResult(using, delta, committed, claimed=claimed)
        if deltas := [result.delta for result in results.values()]:
            StatusTransitions(using).commit_together(deltas)
        for delta in deltas:
            if delta.sent:
                messages.post(using, delta)
        return results

    return transact(using, turns)


def _lock(
    using: str, families: dict[UUID, PendingTurn], *, may_wait: bool
) -> dict[UUID, Callable[[], CodelessHost]]:
    """Give a way to make a host for each family that is free. What has changed is read again."""
    hosts: dict[UUID, Callable[[], CodelessHost]] = {}
    unread = []
    for id, sequence in locks.lock_roots(using, families, may_wait=may_wait).items():
        root = families[id].root
        if root and root.sequence == sequence and root.live:
            hosts[id] = partial(CodelessHost, using, root, families[id].cluster, are_all=False)
        else:
            unread.append(id)
    roots = [root for root in loading.load_instances(using, unread).values() if root.live]
    # One that was read before has a job to report, and may be a wide for-each.
    tokens = loading.load_live_tokens(using, [one for one in roots if not families[one.id].root])
    for root in roots:
        hosts[root.id] = partial(CodelessHost, using, root, tokens.get(root.id), are_all=True)
    return hosts


def _decide(
    host: Callable[[], CodelessHost], trigger: Trigger, now: datetime, *, may_hand_over: bool
) -> Delta | None:
    try:
        try:
            delta = decide(host(), trigger, now)
        except NeedsCode:
            if not may_hand_over:
                raise
            delta = decide(host(), trigger, now, hands_over=True)
    except DatabaseError:
        raise
    except Exception:
        return None  # A turn of its own meets the same refusal or bug, and deals with it.
    return delta
