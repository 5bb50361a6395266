"""The kernel's entry point."""

from collections.abc import Sequence
from datetime import datetime
from uuid import UUID

from orchestra.core.kernel import loop, own_values, partitions
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.host import Host
from orchestra.core.kernel.nodes import change
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import TokenStatus


def decide(
    host: Host,
    trigger: Trigger,
    now: datetime,
    budget: int | None = None,
    *,
    offloads: bool = False,
    watching: Sequence[UUID] = (),
) -> Delta:
    """Apply a trigger, move tokens until all of them wait, and return what has changed.

    After `budget` visits to nodes, the rest is left for a worker. With `offloads`, so is all
    that follows from the trigger. With no `budget`, the limits in `turn` apply. `watching` has
    the instances whose watchers of facts have just found no change.
    """
    turn = Turn(host, now, budget)
    turn.offloads = offloads
    for id in watching:
        watchers = change.watchers_of(turn, turn.tree.instance(id))
        turn.change_watchers |= {watcher.id: watcher for watcher in watchers}
    trigger(turn)
    loop.drain(turn)
    loop.see_to_continuations(turn)
    if turn.change_watchers:
        change.catch_up(turn)
    own_values.keep_the_owners_rows(turn.delta.tokens)
    ran_out = turn.visits >= turn.budget
    for token in turn.delta.tokens.values():
        if ran_out and token.status is TokenStatus.ACTIVE and turn.streaks[token.cluster]:
            # The work under it may be part of an endless loop, so the count must carry on.
            token.streak = turn.streaks[token.cluster]
        # A worker's fetch reads only the token's columns, so `line` and `paused` are stored there.
        if token.status is TokenStatus.READY:
            token.line = partitions.partition_of(token)
        token.paused = token.is_paused
    return turn.delta
