"""Mending damage that the lock should prevent: a restore, hand-written SQL, a bug."""

from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from orchestra.exceptions import Conflict
from orchestra.graph.document import BEGIN
from orchestra.kernel import closing, incidents, teardown
from orchestra.kernel.host import Fault, Where
from orchestra.kernel.state import Run, Token
from orchestra.kernel.triggers.base import Trigger
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, IncidentKind, Role, RunStatus, TokenStatus, Wait


@dataclass(frozen=True, kw_only=True)
class Recover(Trigger):
    """Get a live instance moving again, or bring it to an operator."""

    while_suspended = False

    stranded: Collection[UUID]
    last_node: str

    def apply(self, turn: Turn, run: Run) -> None:
        loaded = turn.tree.load(run, Where())
        rooted = turn.tree.load_all(run)
        if orphans := set(loaded) - set(rooted):
            teardown.withdraw(turn, [token for token in loaded if token in orphans])
        for token in rooted:
            if token.id in self.stranded:
                _mend(turn, token)
            elif token.waits_for is Wait.JOIN:
                turn.stir(turn.tree.scope(token))
        if run.status is RunStatus.CLOSING or (not rooted and closing.has_ended(run)):
            turn.stir(run)
        elif not rooted:
            self._stand_in(turn, run)

    def _stand_in(self, turn: Turn, run: Run) -> None:
        """Put a token where the instance was last seen, for an operator to retry, skip or move."""
        nodes = turn.graph(run).nodes
        node = nodes.get(self.last_node, nodes[BEGIN])
        while node.scope:
            node = nodes[node.scope]
        token = turn.spawn(run, node.id, waits_for=Wait.ARMING)
        _stalled(turn, token, "The instance has no token left, and no branch reached its end.")


def _mend(turn: Turn, token: Token) -> None:
    if token.status in (TokenStatus.READY, TokenStatus.RUNNING):
        token.due_at = turn.now
        turn.record(token, EventKind.RECONCILED)
    elif token.status is TokenStatus.ACTIVE and (
        token.waits_for is Wait.CHILD or token.branch_ended
    ):
        turn.push(token, Wait.GATHER)
    else:
        if token.role is Role.WATCHER and (host := turn.tree.parent(token)):
            token = host
            teardown.disarm(turn, token)
            teardown.close_task(turn, token)
            token.waits_for = Wait.ARMING
        del token.incident_id
        _stalled(turn, token, "What this token was waiting for has gone.")


def _stalled(turn: Turn, token: Token, finding: str) -> None:
    message = f"{finding} Retry runs {token.node!r} again, and Skip moves past it."
    incidents.halt(turn, token, Fault(kind=IncidentKind.STALLED, message=message))


@dataclass(frozen=True, kw_only=True)
class Reconcile(Trigger):
    """Finish the closing of an instance that is marked as finished."""

    def admit(self, turn: Turn, run: Run) -> None:
        if run.live:
            raise Conflict("The instance is live.")

    def apply(self, turn: Turn, run: Run) -> None:
        turn.record(run, EventKind.RECONCILED)
        tokens = turn.tree.load(run, Where())
        leftovers = [token for token in tokens if token.role is not Role.ABANDONED]
        teardown.withdraw(turn, leftovers, force=True)
        closing.let_go(turn, run)
