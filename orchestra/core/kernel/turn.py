"""The working memory of one turn."""

from collections import ChainMap, defaultdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import NodeSpec
from orchestra.core.kernel import own_values
from orchestra.core.kernel.advances import Advance, Foresight
from orchestra.core.kernel.delta import ENGINE, Author, Delta, Event
from orchestra.core.kernel.host import Host
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.tree import Tree
from orchestra.core.kernel.vocabulary import EventKind, Role, TokenStatus, Wait

MAX_VISITS = 5_000
# A turn that is out of visits still starts the items of a step, until it has lasted this long.
TIME_FOR_ITEMS = timedelta(seconds=3)


class Settle(NamedTuple):
    """Work on the agenda: see whether a scope is over, or a join in it can be decided."""

    scope: Scope


class StopChild(NamedTuple):
    """Work on the agenda: stop a child whose calling token has been withdrawn."""

    parent: InstanceState
    child_id: UUID


class Turn:
    """The state of one call of `decide`: the work still to do, and the delta so far."""

    def __init__(self, host: Host, now: datetime, budget: int | None = None) -> None:
        self.budget = budget or MAX_VISITS
        self._budget_is_strict = budget is not None
        self.host = host
        self.now = now
        self.delta = Delta(at=now)
        self.tree = Tree(host, self.delta)
        # A stack, so that each branch runs until it waits, in the order of declaration.
        self.agenda: list[TokenState | Settle | StopChild] = []
        # Scopes to settle once the agenda is empty, so that a join sees all who are coming.
        self.unsettled: dict[UUID, Scope] = {}
        # Instances whose variables have changed, so that their conditions must be read again.
        self.changed: dict[UUID, InstanceState] = {}
        self.conditions: dict[UUID, dict[UUID, TokenState]] = {}  # Their tokens, once loaded.
        # The watchers of facts that the turn has armed or checked. Its own edits fire none of them.
        self.change_watchers: dict[UUID, TokenState] = {}
        self.closers: dict[UUID, Author] = {}  # Who stopped each instance, for its last event.
        # Whether the turn may run no code, and so leaves the tokens it sets moving to a worker.
        self.offloads = False
        # By instance and name: the last value that an external job was given, and how it is stored.
        self.job_inputs: dict[tuple[UUID, str], tuple[Any, Any]] = {}
        # The secrets found in each variable, by its name and the `id()` of its value. The value is
        # kept beside them, so that Python cannot reuse its `id()`.
        self.secrets: dict[tuple[str, int], tuple[Any, list[Any]]] = {}
        # What functions do with steps' results: by the step's token, and then by the function's.
        self.foresights: dict[UUID, Foresight] = {}
        self.advances: dict[UUID, Advance] = {}
        self.visits = 0
        self.streaks: dict[UUID, int] = defaultdict(int)  # Visits with no wait, by cluster.
        self.sizes: dict[UUID, dict[str, int]] = {}  # Bytes in each variable, by instance.
        self.size_bounds: dict[UUID, int] = {}  # No fewer bytes than all its variables take.

    def graph(self, instance: InstanceState) -> Graph:
        return self.host.graph(instance.workflow, instance.version_id)

    def graph_of(self, token: TokenState) -> Graph:
        """Return the graph that has a token's node. For a function's call it may be a newer one."""
        return self.host.graph(token.instance.workflow, token.version_id)

    def node(self, token: TokenState) -> NodeSpec:
        return self.graph_of(token).nodes[token.node]

    def has_time_for_items(self) -> bool:
        """Say whether the turn may start an item of a step though it is out of visits."""
        return not self._budget_is_strict and self.host.now() - self.now < TIME_FOR_ITEMS

    def variables(self, token: TokenState) -> ChainMap[str, Any]:
        """Return what a token reads: its branch variables, its owners', then the instance's."""
        # `times_overruled` gains an entry, even of 0, for each name that any owner has set. While
        # it is empty no owner has a value, so the owners' rows need not be loaded.
        if token.instance.times_overruled:
            owners = own_values.owners_of(self.tree, token)
            token.from_owners = own_values.readable(token.instance, owners)
        return ChainMap(token.locals, token.from_owners, token.instance.variables)

    def spawn(
        self,
        parent: Scope,
        node: str,
        *,
        like: Scope | None = None,
        is_apart: bool = False,
        **fields: Any,
    ) -> TokenState:
        """Make a token at `node` under `parent`, without putting it on the agenda.

        It has the branch variables and the trail of `like`, which by default is the parent.
        """
        like = like or parent
        id = self.host.new_id()
        token = TokenState(
            id=id,
            instance=parent.instance,
            node=node,
            # Each item begins a cluster, so that a turn can load one item without the others.
            cluster=id if is_apart or fields.get("role") is Role.ITEM else parent.cluster,
            parent_id=parent.id if isinstance(parent, TokenState) else None,
            locals=like.locals,
            shared=like.shared if isinstance(like, TokenState) else {},
            **fields,
        )
        if isinstance(like, TokenState) and like.trail:
            token.trail = like.trail
        return self.tree.add(token)

    def push(self, token: TokenState, stage: Wait = Wait.ARRIVAL) -> None:
        """Make a token ready at a stage of its visit, and put it on top of the agenda."""
        token.wait(TokenStatus.READY, stage)
        self.agenda.append(token)

    def take_streak(self, token: TokenState) -> None:
        """Move the token's stored streak into this turn's count, to detect a loop across turns."""
        if streak := token.streak:
            self.streaks[token.cluster] = max(self.streaks[token.cluster], streak)
        del token.streak

    def settle_later(self, scope: Scope) -> None:
        """Queue a scope to be settled, because a token in it has moved or ended."""
        # A scope with branches waits for the agenda to empty, so that its joins see every token
        # that is coming. An empty scope is settled next.
        if self.tree.has_branch(scope):
            self.unsettled[scope.id] = scope
        else:
            self.agenda.append(Settle(scope))

    def record(self, about: Scope, kind: EventKind, by: Author = ENGINE, /, **data: Any) -> None:
        """Add an event about an instance or a token to the instance's history."""
        instance = about.instance
        instance.sequence += 1
        node = ""
        if isinstance(about, TokenState):
            node = about.node
            if about.role is Role.CALL:
                data["call"] = about.call_number
            elif about.position is not None:
                data["item"] = about.position
        self.delta.events.append(Event(instance, instance.sequence, kind, node, by, data))
