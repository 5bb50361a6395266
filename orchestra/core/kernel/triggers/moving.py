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
    return [
        other.id
        for other in graph.nodes.values()
        if other.scope == graph.nodes[node].scope and not other.traits.is_origin
    ]


@dataclass(frozen=True, kw_only=True)
class Move(TokenTrigger):
    to: str

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if token.role in (Role.WATCHER, Role.ITEM):
            raise InvalidInput(
                f"That is a timeout, a listener or an item. Move its parent, {token.parent_id}."
            )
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
        teardown.win_race(turn, token)
        scope = turn.tree.scope(token)  # A compensation that has begun is about to leave it.
        teardown.withdraw(turn, [token])
        turn.push(turn.spawn(scope, self.to, like=token, flow=self._way_in(turn, scope, token)))
        turn.settle_later(scope)

    def _way_in(self, turn: Turn, scope: Scope, token: TokenState) -> str:
        """At a join, stand in for an empty flow, and by preference for the token's own."""
        graph = turn.graph(token.instance)
        if graph.nodes[self.to].join == "each" or not graph.incoming[self.to]:
            return ""
        filled = {
            t.flow for t in turn.tree.children(scope, Role.BRANCH) if t.waits_for is Wait.JOIN
        }
        own = graph.downstream([token.node], avoiding=[self.to])
        return min(graph.incoming[self.to], key=lambda f: (f.id in filled, f.source not in own)).id
