"""The turns of several families in one transaction, which costs little more than one of them.

It waits for no lock while it holds another, and runs no user code. A family that needs either
takes a turn of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from django.utils import timezone

from orchestra.core.kernel.delta import Delta, together
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.engine.turn.codeless import CodelessHost, decide_without_code
from orchestra.engine.turn.result import TurnResult
from orchestra.store import loading, locks, messages, rows
from orchestra.store.database import owns_transaction, transact
from orchestra.store.transitions import StatusTransitions


@dataclass
class PendingTurn:
    """The turn that one family is to take."""

    trigger: Trigger
    root: InstanceState | None = None  # As it was read earlier, which may still be true.
    cluster: list[TokenState] | None = None  # The live tokens of its top level at that time.


def commit_batch(
    using: str,
    families: dict[UUID, PendingTurn],
    *,
    may_offload: bool,
    may_wait: bool = False,
    after_writing: Callable[[list[Delta]], None] = lambda deltas: None,
) -> dict[UUID, TurnResult]:
    """Commit the families' turns in one transaction, and return their results by root id.

    A family is left out if it is locked, or if its turn cannot be decided here. With
    `may_offload`, a turn that comes to user code commits its trigger, and leaves the rest as a
    job. `may_wait` is for a single family, and waits for its lock. `after_writing` is the last
    thing to run in the transaction. If this raises, nothing has been written.
    """
    committed = owns_transaction(using)

    def turns() -> dict[UUID, TurnResult]:
        hosts = _lock(using, families, may_wait=may_wait)
        now = timezone.now()
        results = {}
        for id, host in hosts.items():
            trigger = families[id].trigger
            if delta := decide_without_code(host, trigger, now, may_offload=may_offload):
                results[id] = TurnResult(using, delta, committed)
        if deltas := [result.delta for result in results.values()]:
            StatusTransitions(using).commit(together(deltas))
        for delta in deltas:
            if delta.sent:
                messages.post(using, delta)
        after_writing(deltas)
        return results

    return transact(using, turns)


def _lock(
    using: str, families: dict[UUID, PendingTurn], *, may_wait: bool
) -> dict[UUID, Callable[[], CodelessHost]]:
    """Lock the families that are free, and return a function that makes a host for each.

    A turn changes its host's rows, so each try needs a new host. A root that has changed since the
    caller read it is read again.
    """
    new_host = partial(CodelessHost, using, is_locked=True)
    hosts: dict[UUID, Callable[[], CodelessHost]] = {}
    # A root whose top level was not read is unread itself, or has other jobs that keep changing it.
    reads_all = not any(pending.cluster for pending in families.values())
    names = rows.INSTANCE_COLUMNS if reads_all else ("id", "sequence")
    locked = locks.lock_roots(using, families, names, may_wait=may_wait)
    read = [rows.instance_from(columns) for columns in locked] if reads_all else []
    changed = []
    for columns in () if reads_all else locked:
        pending = families[columns["id"]]
        if pending.root and pending.root.sequence == columns["sequence"] and pending.root.live:
            hosts[pending.root.id] = partial(new_host, pending.root, pending.cluster)
        else:
            changed.append(columns["id"])
    read += loading.load_instances(using, changed).values()
    roots = [root for root in read if root.live]
    # A root that the caller had read has a job to report, and may have a for-each with thousands
    # of tokens. So only the other roots have all their tokens loaded in advance.
    tokens = loading.load_live_tokens(using, [root for root in roots if not families[root.id].root])
    for root in roots:
        hosts[root.id] = partial(new_host, root, tokens.get(root.id), knows_all=True)
    return hosts
