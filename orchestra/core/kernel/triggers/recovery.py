"""Repairing damage that the lock should prevent, as from a restore, hand-written SQL or a bug."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from orchestra.core.graph.document import BEGIN
from orchestra.core.kernel import closing, incidents, teardown
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import (
    EventKind,
    IncidentKind,
    InstanceStatus,
    Role,
    TokenStatus,
    Wait,
)
from orchestra.exceptions import Conflict


@dataclass(frozen=True, kw_only=True)
class Recover(Trigger):
    """Get a stalled instance moving again, or open an incident that says why it cannot move.

    `stranded` has the ids of the tokens that nothing would ever move.
    """

    while_suspended = False

    stranded: Collection[UUID]
    last_node: str

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        loaded = turn.tree.load(instance, TokenFilter())
        rooted = turn.tree.load_all(instance)
        # `load_all` returns only the tokens that can be reached from the top of the instance, so
        # the others have lost their parent.
        if orphans := set(loaded) - set(rooted):
            teardown.withdraw(turn, [token for token in loaded if token in orphans])
        for token in rooted:
            if token.id in self.stranded:
                _repair(turn, token)
            elif token.waits_for is Wait.JOIN:
                turn.settle_later(turn.tree.scope(token))
        only_has_to_close = not rooted and closing.has_ended(instance)
        if instance.status is InstanceStatus.CLOSING or only_has_to_close:
            turn.settle_later(instance)
        elif not rooted:
            self._stand_in(turn, instance)

    def _stand_in(self, turn: Turn, instance: InstanceState) -> None:
        """Give an instance that has no token a new one, stopped on an incident at its last node.

        An operator can then retry, skip or move that token.
        """
        nodes = turn.graph(instance).nodes
        node = nodes.get(self.last_node, nodes[BEGIN])
        # The tokens of the subflows are gone too, so the new token stands at the outermost scope.
        while node.scope:
            node = nodes[node.scope]
        token = turn.spawn(instance, node.id, waits_for=Wait.ARMING)
        _stalled(turn, token, "The instance has no token left, and no branch reached its end.")


def _repair(turn: Turn, token: TokenState) -> None:
    """Get a stranded token going again, or else open an incident on it."""
    # A call or a scope whose work is over has only missed being woken.
    can_gather = token.waits_for is Wait.CHILD or token.branch_ended
    # Such a token is stranded for lack of a due time, without which no worker or sweep finds it.
    if token.status in (TokenStatus.READY, TokenStatus.RUNNING):
        token.due_at = turn.now
        turn.record(token, EventKind.RECONCILED)
    elif token.status is TokenStatus.ACTIVE and can_gather:
        turn.push(token, Wait.GATHER)
    else:
        # The incident goes on the watched token, whose retry arms all its watchers afresh.
        if token.role is Role.WATCHER and (host := turn.tree.parent(token)):
            token = host
            teardown.disarm(turn, token)
            teardown.close_task(turn, token)
            token.waits_for = Wait.ARMING
        del token.incident_id
        _stalled(turn, token, "What this token was waiting for has gone.")


def _stalled(turn: Turn, token: TokenState, finding: str) -> None:
    """Open a `stalled` incident on the token."""
    message = f"{finding} Retry runs {token.node!r} again, and Skip moves past it."
    incidents.halt(turn, token, Fault(kind=IncidentKind.STALLED, message=message))


@dataclass(frozen=True, kw_only=True)
class Reconcile(Trigger):
    """Withdraw the live tokens that an ended instance still has, and free what it holds."""

    detects_changes = False

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        if instance.live:
            raise Conflict("The instance is live.")

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        turn.record(instance, EventKind.RECONCILED)
        tokens = turn.tree.load(instance, TokenFilter())
        leftovers = [token for token in tokens if token.role is not Role.ABANDONED]
        teardown.withdraw(turn, leftovers, force=True)
        closing.mark_ended(turn, instance)
