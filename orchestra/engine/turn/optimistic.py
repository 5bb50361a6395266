"""Deciding a worker's turns with no lock, for the usual case that nothing else has happened.

Every turn increments its root's sequence number. So if that number is the same when the commit
locks the root, all that was read along with it is still true.
"""

from functools import partial
from uuid import UUID

from django.utils import timezone

from orchestra.core.kernel.delta import Delta
from orchestra.engine.turn.codeless import CodelessHost, decide_without_code
from orchestra.engine.turn.together import PendingTurn


def decide_all(
    using: str, families: dict[UUID, PendingTurn], *, may_offload: bool
) -> list[Delta] | None:
    """Decide every family's turn from the rows that were read earlier, and return each delta.

    Return None if any turn needs its family's lock. A refusal may rest on rows that are out of
    date, so that counts as needing the lock too.
    """
    # Where a family has other jobs, another of them has probably reported since this one was read.
    if not all(pending.cluster for pending in families.values()):
        return None
    now = timezone.now()
    deltas = []
    for pending in families.values():
        assert pending.root
        host = partial(CodelessHost, using, pending.root, pending.cluster, is_locked=False)
        delta = decide_without_code(host, pending.trigger, now, may_offload=may_offload)
        if delta is None:
            return None
        deltas.append(delta)
    return deltas
