"""The part of a family's token tree that a turn has needed so far."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from uuid import UUID

from orchestra.kernel.delta import Delta
from orchestra.kernel.host import Host, Where
from orchestra.kernel.state import Run, Scope, Token
from orchestra.kernel.vocabulary import FINAL_TOKEN, Role, TokenStatus


class Tree:
    def __init__(self, host: Host, delta: Delta) -> None:
        self._host = host
        self._runs = delta.runs
        self._tokens = delta.tokens
        self._children: dict[UUID, dict[UUID, Token]] = defaultdict(dict)
        self._items: dict[UUID, dict[int, Token]] = defaultdict(dict)
        self._offspring: dict[UUID, list[UUID]] = {}
        self._clusters: set[UUID] = set()
        self._whole: set[UUID] = set()  # Runs and for-each tokens of which all is loaded.

    def run(self, id: UUID) -> Run:
        if id not in self._runs:
            self._runs[id] = self._host.run(id)
        return self._runs[id]

    def add_run(self, run: Run) -> None:
        self._runs[run.id] = run
        self._whole.add(run.id)
        if run.parent_id:
            self._child_ids(parent := self.run(run.parent_id)).append(run.id)
            parent.remember(children=True)

    def live_children(self, run: Run) -> Iterator[Run]:
        ids = self._child_ids(run)
        while ids and not self.run(ids[-1]).live:
            ids.pop()
        return (child for child in map(self.run, reversed(ids)) if child.live)

    def _child_ids(self, run: Run) -> list[UUID]:
        if run.id not in self._offspring:
            self._offspring[run.id] = (
                self._host.live_children(run) if "children" in run.memo else []
            )
        return self._offspring[run.id]

    def add(self, token: Token) -> Token:
        self._tokens[token.id] = token
        if token.parent_id and token.position is not None:
            self._items[token.parent_id][token.position] = token
        if token.stored is None and token.cluster == token.id:
            self._clusters.add(token.id)
        if token.live:
            self._children[token.parent_id or token.run.id][token.id] = token
        return token

    def remove(self, token: Token, status: TokenStatus) -> None:
        token.status, token.due_at = status, None
        self._children[token.parent_id or token.run.id].pop(token.id, None)

    def promote(self, token: Token, parent: Token) -> None:
        """Put a token in its parent's place."""
        self.remove(parent, TokenStatus.CONSUMED)
        self.reparent(token, parent.parent_id, parent.role)

    def reparent(self, token: Token, parent_id: UUID | None, role: Role) -> None:
        del self._children[token.parent_id or token.run.id][token.id]
        token.parent_id, token.role = parent_id, role
        self.add(token)

    def debtor(self, run: Run, number: int) -> Token | None:
        held = (t for t in self._tokens.values() if t.run is run and t.debt == number)
        stored = Where(debt=number, statuses=FINAL_TOKEN)
        return next(held, None) or next(iter(self.load(run, stored)), None)

    def debtors(self, run: Run) -> list[Token]:
        self.load(run, Where(in_debt=True, statuses=FINAL_TOKEN))
        return [token for token in self._tokens.values() if token.run is run and token.debt]

    def unstarted_item(self, parent: Token, position: int) -> Token:
        if position not in self._items[parent.id]:
            [item] = self.load(parent.run, Where(parent=parent.id, position=position))
            self._clusters.add(item.id)
        return self._items[parent.id][position]

    def finished_items(self, parent: Token) -> list[Token]:
        if parent.stored and parent.id not in self._whole:
            self.load(parent.run, Where(parent=parent.id, statuses=[TokenStatus.CONSUMED]))
            self._whole.add(parent.id)
        items = self._items[parent.id]
        return [items[i] for i in sorted(items) if items[i].status is TokenStatus.CONSUMED]

    def load(self, run: Run, where: Where) -> list[Token]:
        """Load tokens. One that the turn holds already is returned as the turn has it."""
        found = []
        for loaded in self._host.tokens(run, where):
            token = self._tokens.get(loaded.id) or self.add(loaded)
            if where.lock and token is not loaded:
                _catch_up(token, loaded)
            found.append(token)
        return found

    def load_clusters(self, run: Run, clusters: Iterable[UUID]) -> None:
        if run.id not in self._whole and (missing := set(clusters) - self._clusters):
            self.load(run, Where(clusters=missing))
            self._clusters |= missing

    def load_all(self, run: Run) -> list[Token]:
        if run.id not in self._whole:
            self.load(run, Where())
            self._whole.add(run.id)
        return list(self.under(run))

    def token(self, run: Run, id: UUID) -> Token | None:
        """Find a live token, loading its cluster with it."""
        if id not in self._tokens and run.id not in self._whole:
            self._clusters.update(token.cluster for token in self.load(run, Where(beside=id)))
        token = self._tokens.get(id)
        return token if token and token.live else None

    def parent(self, token: Token) -> Token | None:
        if token.parent_id is None:
            return None
        return self._tokens.get(token.parent_id) or self.token(token.run, token.parent_id)

    def scope(self, token: Token) -> Scope:
        while token.role is not Role.BRANCH and "inside" not in token.memo:
            if not (parent := self.parent(token)):
                break
            token = parent
        return self.parent(token) or token.run

    def children(self, parent: Scope, role: Role) -> Iterator[Token]:
        return (child for child in self._children[parent.id].values() if child.role is role)

    def under(self, parent: Scope) -> Iterator[Token]:
        """Yield the live tokens below `parent` that are loaded, each before its children."""
        stack = list(reversed(self._children[parent.id].values()))
        while stack:
            token = stack.pop()
            stack.extend(reversed(self._children[token.id].values()))
            yield token


def _catch_up(token: Token, locked: Token) -> None:
    """Take in a claim or a heartbeat that came between loading a token and locking it."""
    stored = token.stored
    if stored and (token.status, token.fence) == (stored.status, stored.fence):
        for name in ("status", "fence", "attempts", "due_at"):
            setattr(token, name, getattr(locked, name))
            setattr(stored, name, getattr(locked, name))
