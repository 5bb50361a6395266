"""An operator moves a token to another node."""

from dataclasses import dataclass

from orchestra.core.graph.graph import Graph
from orchestra.core.kernel import compensation, teardown
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.triggers.base import TokenTrigger
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, Role, Wait
from orchestra.core.values.mistakes import show, suggest
from orchestra.exceptions import InvalidInput


def destinations(graph: Graph, node: str) -> list[str]:
    """Return the ids of the nodes to which a token at `node` may be moved."""
    return [
        other.id
        for other in graph.nodes.values()
        if other.scope == graph.nodes[node].scope and not other.traits.is_origin
        if not graph.can_be_called(other.id)
    ]


@dataclass(frozen=True, kw_only=True)
class Move(TokenTrigger):
    """Withdraw a token, and start a new one with its branch variables at the node `to`."""

    to: str

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if token.role in (Role.WATCHER, Role.ITEM, Role.CALL):
            what = "That is a timeout, a listener, an item or a call"
            raise InvalidInput(f"{what}. Move its parent, {token.parent_id}.")
        if token.detached or token.compensates or token.role is Role.ABANDONED:
            raise InvalidInput(f"That token only finishes its work at {token.node!r}, and ends.")
        if self.to not in (known := destinations(turn.graph(instance), token.node)):
            raise InvalidInput(
                f"{instance.workflow}: {show(self.to)} is no node in the scope of {token.node!r}. "
                + suggest(self.to, known)
            )
        turn.record(token, EventKind.TOKEN_MOVED, self.by, to=self.to)
        if token.undoing:  # Nothing tells whether the undoing is still done.
            compensation.note_left_out(token.instance)
        # Moving a contender settles its race, so that no rival goes on as well.
        teardown.win_race(turn, token)
        scope = turn.tree.scope(token)  # A compensation that has begun is about to leave it.
        teardown.withdraw(turn, [token])
        turn.push(turn.spawn(scope, self.to, like=token, flow=self._way_in(turn, scope, token)))
        turn.settle_later(scope)

    def _way_in(self, turn: Turn, scope: Scope, token: TokenState) -> str:
        """Return the flow by which the moved token arrives at a join, or "" for any other node.

        It prefers a flow that has no token yet, and then one that the token was heading for.
        """
        graph = turn.graph(token.instance)
        if graph.nodes[self.to].join == "each" or not graph.incoming[self.to]:
            return ""
        filled = {
            t.flow for t in turn.tree.children(scope, Role.BRANCH) if t.waits_for is Wait.JOIN
        }
        own = graph.downstream([token.node], avoiding=[self.to])
        return min(graph.incoming[self.to], key=lambda f: (f.id in filled, f.source not in own)).id
