"""The part of a family's token tree that a turn has needed so far.

Tokens are loaded a cluster at a time: an instance's top level is one cluster, and each for-each
item is another. A cluster with many tokens, such as the side branches that hundreds of messages
have started, is "crowded", and only the parts that are asked for are loaded.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any
from uuid import UUID

from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.host import Host, TokenFilter
from orchestra.core.kernel.state import InstanceState, Scope, TokenState
from orchestra.core.kernel.vocabulary import FINAL_TOKEN, Role, TokenStatus, Wait

CROWD = 32  # A cluster with more live tokens than this is crowded.
USUAL_ITEM_TOKENS = 4  # Few items have more live tokens than this.
MAX_PARTIAL_LOADS = 8  # After so many, the turn loads the whole of a crowded cluster.


class Tree:
    """Loads instances and tokens into the turn's delta on demand, and indexes them by parent."""

    def __init__(self, host: Host, delta: Delta) -> None:
        self._host = host
        self._instances = delta.instances
        self._tokens = delta.tokens
        self._children: dict[UUID, dict[UUID, TokenState]] = defaultdict(dict)
        self._items: dict[UUID, dict[int, TokenState]] = defaultdict(dict)
        self._child_instances: dict[UUID, list[UUID]] = {}
        self._clusters: set[UUID] = set()
        self._crowded: set[UUID] = set()  # Clusters of which only a part has been loaded.
        self.whole_clusters = False  # Set by a turn that is going to move many tokens.
        self._partial_loads: set[tuple[UUID, str]] = set()  # The partial loads that have been made.
        self._fully_loaded: set[UUID] = set()  # The ids of instances and of for-each tokens.

    def instance(self, id: UUID) -> InstanceState:
        """Return an instance of the family, which is loaded the first time that it is asked for."""
        if (instance := self._instances.get(id)) is None:
            instance = self._instances[id] = self._host.instance(id)
        return instance

    def add_instance(self, instance: InstanceState) -> None:
        """Put a new instance into the delta, and list it among its parent's children."""
        self._instances[instance.id] = instance
        self.note_empty(instance)
        if instance.parent_id:
            parent = self.instance(instance.parent_id)
            self._child_ids(parent).append(instance.id)
            parent.has_children = True

    def note_empty(self, instance: InstanceState) -> None:
        """Note that an instance has no stored token, so that none is looked for."""
        self._fully_loaded.add(instance.id)

    def live_children(self, instance: InstanceState) -> Iterator[InstanceState]:
        """Iterate over an instance's live child instances, newest first."""
        if not instance.has_children:
            return iter(())
        ids = self._child_ids(instance)
        while ids and not self.instance(ids[-1]).live:
            ids.pop()
        return (child for child in map(self.instance, reversed(ids)) if child.live)

    def _child_ids(self, instance: InstanceState) -> list[UUID]:
        """Return the turn's list of an instance's child ids, loading the live ones at first."""
        if instance.id not in self._child_instances:
            self._child_instances[instance.id] = (
                self._host.live_children(instance) if instance.has_children else []
            )
        return self._child_instances[instance.id]

    def add(self, token: TokenState) -> TokenState:
        """Put a new or newly loaded token into the delta and the indexes."""
        self._tokens[token.id] = token
        if token.parent_id and token.position is not None:
            self._items[token.parent_id][token.position] = token
        # A new token that begins a cluster leaves nothing of that cluster to load.
        if token.stored is None and token.cluster == token.id:
            self._clusters.add(token.id)
        if token.live:
            self._children[token.parent_id or token.instance.id][token.id] = token
        return token

    def remove(self, token: TokenState, status: TokenStatus) -> None:
        """Give a token a final status, and take it out of its parent's live children."""
        token.status = status
        token.due_at = None
        if (
            token.memo and not token.at_failure
        ):  # Facts may name people, and only a redrive needs them.
            del token.baseline
        self._children[token.parent_id or token.instance.id].pop(token.id, None)

    def promote(self, token: TokenState, parent: TokenState) -> None:
        """Consume a parent token, and give its place and its role to its child `token`."""
        self.remove(parent, TokenStatus.CONSUMED)
        self.reparent(token, parent.parent_id, parent.role)

    def reparent(self, token: TokenState, parent_id: UUID | None, role: Role) -> None:
        """Move a live token under another token, or with None to the top level, in a new role."""
        del self._children[token.parent_id or token.instance.id][token.id]
        token.parent_id = parent_id
        token.role = role
        self.add(token)

    def visit_to_undo(self, instance: InstanceState, number: int) -> TokenState | None:
        """Return the finished token whose debt has this number, or None if it has been cleared."""
        held = (t for t in self._tokens.values() if t.instance is instance and t.debt == number)
        stored = TokenFilter(debt=number, statuses=FINAL_TOKEN)
        if visit := next(held, None):
            return visit
        # Its row still has the number if this very turn has cleared the debt.
        return next((row for row in self.load(instance, stored) if row.debt == number), None)

    def visits_to_undo(self, instance: InstanceState) -> list[TokenState]:
        """Return all the instance's finished tokens that have yet to be compensated."""
        self.load(instance, TokenFilter(in_debt=True, statuses=FINAL_TOKEN))
        return [
            token for token in self._tokens.values() if token.instance is instance and token.debt
        ]

    def unstarted_item(self, parent: TokenState, position: int) -> TokenState:
        """Return a for-each's item that is waiting to start, and load it if need be."""
        if position not in self._items[parent.id]:
            [item] = self.load(parent.instance, TokenFilter(parent=parent.id, position=position))
            # An item that has not begun is all that its cluster has.
            self._clusters.add(item.id)
        return self._items[parent.id][position]

    def at(self, parent: TokenState, position: int) -> TokenState:
        """Return the loaded token that has a position under a parent."""
        return self._items[parent.id][position]

    def finished_items(self, parent: TokenState) -> list[TokenState]:
        """Return a for-each's completed items, in the order of its list."""
        if parent.stored and parent.id not in self._fully_loaded:
            self.load(
                parent.instance, TokenFilter(parent=parent.id, statuses=[TokenStatus.CONSUMED])
            )
            self._fully_loaded.add(parent.id)
        items = self._items[parent.id]
        return [items[i] for i in sorted(items) if items[i].status is TokenStatus.CONSUMED]

    def load(self, instance: InstanceState, where: TokenFilter) -> list[TokenState]:
        """Query the host for tokens. Any that the turn holds already keep the turn's changes."""
        found = []
        for loaded in self._host.tokens(instance, where):
            token = self._tokens.get(loaded.id) or self.add(loaded)
            # Workers lease jobs without the family's lock, so the locked row may be newer.
            if where.lock and token is not loaded:
                _catch_up(token, loaded)
            found.append(token)
        return found

    def load_clusters(self, instance: InstanceState, clusters: Iterable[UUID]) -> None:
        """Load the live tokens of the clusters that are not yet loaded or known as crowded."""
        missing = set(clusters) - self._clusters - self._crowded
        if not missing or instance.id in self._fully_loaded:
            return
        if len(missing) == 1:
            self._load_one_cluster(instance, clusters=missing)
        else:
            self.load(instance, TokenFilter(clusters=missing))
        self._clusters |= missing - self._crowded

    def load_items(self, instance: InstanceState, clusters: Collection[UUID]) -> None:
        """Load the clusters of some items, and in the same query the top level, if that is small.

        An item that finishes needs its parent, which is usually at the top level.
        """
        wanted = {*clusters, instance.cluster} - self._clusters - self._crowded
        if len(wanted) > 1 and instance.id not in self._fully_loaded:
            limit = CROWD + USUAL_ITEM_TOKENS * len(clusters)
            found = self._host.tokens(instance, TokenFilter(clusters=wanted, limit=limit))
            if len(found) < limit:  # A full page may lack some tokens, and is not used.
                for token in found:
                    if token.id not in self._tokens:
                        self.add(token)
                self._clusters |= wanted
        self.load_clusters(instance, clusters)

    def _load_one_cluster(self, instance: InstanceState, **where: Any) -> None:
        """Load the cluster that `where` selects. If it is too large, only mark it as crowded."""
        limit = None if self.whole_clusters else CROWD + 1
        found = self._host.tokens(instance, TokenFilter(**where, limit=limit))
        # The query asked for one token more than `CROWD`, so a full page means a crowd.
        if limit and len(found) >= limit and found[0].cluster not in self._clusters:
            self._crowded.add(found[0].cluster)
            return
        if found:
            self._clusters.add(found[0].cluster)
        for token in found:
            if token.id not in self._tokens:
                self.add(token)
        if found and self._crowded and found[0].cluster in self._crowded:
            self._crowded.remove(found[0].cluster)
            self._keep_in_order(found)

    def _load_crowd(self, parent: Scope) -> None:
        """Load the whole of the parent's cluster, if it is crowded and so only partly loaded."""
        if self._crowded and parent.cluster in self._crowded and parent.stored:
            self._keep_in_order(self.load(parent.instance, TokenFilter(clusters=[parent.cluster])))
            self._crowded.remove(parent.cluster)
            self._clusters.add(parent.cluster)

    def _load_from_crowd(self, parent: Scope, what: tuple[UUID, str], where: TokenFilter) -> None:
        """If the parent's cluster is crowded, load the part of it that `where` selects.

        `what` names that part, so that it is loaded only once.
        """
        if parent.cluster not in self._crowded or not parent.stored or what in self._partial_loads:
            return
        self._partial_loads.add(what)
        if len(self._partial_loads) > MAX_PARTIAL_LOADS:
            self._load_crowd(parent)
        else:
            self._keep_in_order(self.load(parent.instance, where))

    def _keep_in_order(self, loaded: list[TokenState]) -> None:
        """Sort the siblings of newly loaded tokens by id, so that children stay oldest first."""
        for id in {token.parent_id or token.instance.id for token in loaded}:
            self._children[id] = dict(sorted(self._children[id].items()))

    def load_all(self, instance: InstanceState) -> list[TokenState]:
        """Load and return all of an instance's live tokens, each before its children."""
        if instance.id not in self._fully_loaded:
            loaded = self.load(instance, TokenFilter())
            if crowded := self._crowded & {token.cluster for token in loaded}:
                self._keep_in_order(loaded)
                self._crowded -= crowded
            self._fully_loaded.add(instance.id)
        return list(self.under(instance))

    def token(self, instance: InstanceState, id: UUID) -> TokenState | None:
        """Find a live token, loading its cluster with it."""
        token = self._tokens.get(id)
        if token is None and instance.id not in self._fully_loaded:
            self._load_one_cluster(instance, cluster_of=id)
            # Nothing of a crowded cluster was kept, so the token is loaded alone.
            if self._crowded and id not in self._tokens:
                self.load(instance, TokenFilter(ids=[id]))
            token = self._tokens.get(id)
        return token if token and token.live else None

    def find(self, instance: InstanceState, id: UUID) -> TokenState | None:
        """Return a token by id, whether finished or live. It looks among the finished first."""
        self.load_finished(instance, [id])
        return self._tokens.get(id) or self.token(instance, id)

    def load_finished(self, instance: InstanceState, ids: Iterable[UUID]) -> None:
        """Load the finished tokens with these ids, unless the turn holds them already."""
        if missing := [id for id in ids if id not in self._tokens]:
            self.load(instance, TokenFilter(ids=missing, statuses=FINAL_TOKEN))

    def parent(self, token: TokenState) -> TokenState | None:
        if token.parent_id is None:
            return None
        return self._tokens.get(token.parent_id) or self.token(token.instance, token.parent_id)

    def ancestors(self, token: TokenState) -> Iterator[TokenState]:
        """Yield the token's parent, then that token's parent, up to the top of its instance."""
        while parent := self.parent(token):
            yield parent
            token = parent

    def callers(self, token: TokenState) -> Iterator[TokenState]:
        """Yield the token that called this token's instance, then its caller, up to the root."""
        while parent_id := token.instance.parent_id:
            if not (caller := self.token(self.instance(parent_id), token.instance.caller_id)):
                return
            yield caller
            token = caller

    def scope(self, token: TokenState) -> Scope:
        """Give the scope token, or else the instance, in which the token's branch runs."""
        if token.parent_id is None:
            return token.instance
        # An item, a call, a contender or a node's watcher belongs to its parent's branch.
        while token.role is not Role.BRANCH and not token.watches_scope:
            if not (parent := self.parent(token)):
                break
            token = parent
        return self.parent(token) or token.instance

    def children(self, parent: Scope, role: Role) -> Iterator[TokenState]:
        """Iterate over the live tokens directly under `parent` that have this role."""
        if not self._crowded:
            return self._loaded_children(parent, role)
        if isinstance(parent, TokenState) and role is not Role.BRANCH:
            self._load_from_crowd(
                parent, (parent.id, role), TokenFilter(parent=parent.id, role=role)
            )
        else:
            self._load_crowd(parent)
        return self._loaded_children(parent, role)

    def _loaded_children(self, parent: Scope, role: Role) -> Iterator[TokenState]:
        return (child for child in self._children[parent.id].values() if child.role is role)

    def is_leaf(self, parent: Scope) -> bool:
        """Say whether `parent` has no live child, and none could be loaded from a crowd."""
        return not (self._crowded or self._children.get(parent.id))

    def has_branch(self, scope: Scope) -> bool:
        """Say whether a scope has a live branch, loading as few tokens as possible."""
        for child in self._children[scope.id].values():
            if child.role is Role.BRANCH:
                return True
        if not self._crowded:
            return False
        branches = TokenFilter(clusters=[scope.cluster], role=Role.BRANCH, limit=CROWD)
        self._load_from_crowd(scope, (scope.cluster, "some branches"), branches)
        return any(self._loaded_children(scope, Role.BRANCH)) or any(
            self.children(scope, Role.BRANCH)
        )

    def at_joins(self, scope: Scope) -> list[TokenState]:
        """Return the scope's branch tokens that wait at a join."""
        if self._crowded:
            waiting = TokenFilter(clusters=[scope.cluster], waits_for=[Wait.JOIN])
            self._load_from_crowd(scope, (scope.cluster, "at joins"), waiting)
        children = self._children[scope.id].values()
        return [t for t in children if t.waits_for is Wait.JOIN and t.role is Role.BRANCH]

    def under(self, parent: Scope) -> Iterator[TokenState]:
        """Yield the live tokens below `parent` that are loaded, each before its children."""
        # A watcher has no children, so no crowd need be loaded to find them.
        if not (isinstance(parent, TokenState) and parent.role is Role.WATCHER):
            self._load_crowd(parent)
        stack = list(reversed(self._children[parent.id].values()))
        while stack:
            token = stack.pop()
            stack.extend(reversed(self._children[token.id].values()))
            yield token


def _catch_up(token: TokenState, locked: TokenState) -> None:
    """Update a token with a worker's lease or heartbeat that came between its load and its lock."""
    stored = token.stored
    if stored and (token.status, token.fence) == (stored.status, stored.fence):
        # The snapshot changes too, so that the worker's write is not taken for this turn's.
        for name in ("status", "fence", "attempts", "due_at"):
            setattr(token, name, getattr(locked, name))
            setattr(stored, name, getattr(locked, name))
