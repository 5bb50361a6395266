"""The kernel's one way out: to stored rows and to user code."""

from collections import deque
from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.advances import Advance
from orchestra.core.kernel.delta import Author, Candidates, Listener
from orchestra.core.kernel.faults import Success
from orchestra.core.kernel.state import InstanceState, LanePlace, TokenState
from orchestra.core.kernel.vocabulary import LIVE_TOKEN, Role, TokenStatus, Wait
from orchestra.core.values import Variables
from orchestra.core.values.facts import Fact


class TokenFilter(NamedTuple):
    """Which of an instance's tokens to load. Those with `due_by` come in due order."""

    statuses: Collection[TokenStatus] = LIVE_TOKEN
    ids: Collection[UUID] | None = None
    clusters: Collection[UUID] | None = None
    cluster_of: UUID | None = None  # The cluster of this token.
    parent: UUID | None = None
    role: Role | None = None
    position: int | None = None
    from_position: int | None = None
    debt: int | None = None
    in_debt: bool = False
    waits_for: Collection[Wait] | None = None
    due_by: datetime | None = None
    limit: int | None = None
    lock: bool = False  # Keep a worker's lease or heartbeat from changing them in this turn.

    def apply_to(self, tokens: Collection[TokenState], instance: InstanceState) -> list[TokenState]:
        """Return copies of the tokens that match this filter, as a query would load them."""
        clusters = self.clusters
        if self.cluster_of:
            clusters = [token.cluster for token in tokens if token.id == self.cluster_of]
        found = [
            copy(token)
            for token in tokens
            if token.status in self.statuses
            and (self.ids is None or token.id in self.ids)
            and (clusters is None or token.cluster in clusters)
            and self.parent in (None, token.parent_id)
            and self.role in (None, token.role)
            and self.debt in (None, token.debt)
            and (token.debt or not self.in_debt)
            and self.position in (None, token.position)
            and (self.from_position is None or (token.position or 0) >= self.from_position)
            and (self.waits_for is None or token.waits_for in self.waits_for)
            and (self.due_by is None or (token.due_at and token.due_at <= self.due_by))
        ]
        for token in found:
            token.instance = instance
            token.mark_stored()
        found.sort(key=lambda token: (self.due_by and token.due_at, token.id))
        return found[: self.limit]


@dataclass(frozen=True)
class Person:
    """Someone whom a value names. A user or a number gives a key, and text is a login first."""

    name: str
    is_key: bool = False


class Call(NamedTuple):
    """One call of user code: the function that is bound to the token's node in this role."""

    token: TokenState
    role: str
    variables: Mapping[str, Any]
    # Runs before the call's writes are kept, so that a result that cannot be stored undoes them.
    accept: Callable[[Success], Success] = lambda success: success


# Gives a function's entries from a position on, or with None the rows of all its calls.
Reader = Callable[[int | None], list[TokenState]]


class Host(Protocol):
    """All that the kernel asks of the world. The engine's hosts answer from the database."""

    # Triggers from verbs that user code called on this family. The loop applies them in turn.
    deferred_verbs: deque[Callable[[Any], None]]

    @property
    def zone(self) -> tzinfo:
        """The zone of a time that is given without one."""

    @property
    def confines_to_tenants(self) -> bool:
        """Whether a task's people are looked for in its tenant alone."""

    def now(self) -> datetime:
        """Read the clock again, as inline steps may have taken long."""

    def new_id(self) -> UUID:
        """Make an id that sorts after every id that this process has made."""

    def instance(self, id: UUID) -> InstanceState:
        """Load an instance of the locked family."""

    def child(
        self, parent: InstanceState, workflow: str, subject: Any, inputs: Variables, now: datetime
    ) -> InstanceState:
        """Make an instance of a workflow's current version, or raise `Fault`. It may be queued."""

    def lane_place(self, name: str, key: str, limit: int) -> LanePlace:
        """Return the description of a lane, with the id under which the store knows it."""

    def successor(self, instance: InstanceState, now: datetime) -> InstanceState:
        """Make the instance that continues this one on the current version, or raise `Fault`."""

    def insert_when_needed(self, instance: InstanceState) -> None:
        """Have a new instance's row inserted before user code runs any SQL, or at the commit."""

    # Return the ids of the instance's stored children that have not ended.
    def live_children(self, instance: InstanceState) -> list[UUID]: ...

    # Load the instance's stored tokens that match, without this turn's changes.
    def tokens(self, instance: InstanceState, where: TokenFilter) -> list[TokenState]: ...

    def listeners(self, tenant: str, message: str) -> list[Listener]:
        """Find the stored tokens, of any family, that wait for a message of this name."""

    def graph(self, workflow: str, version: str) -> Graph:
        """Load a version, or raise `Fault` if this deployment cannot read it."""

    def is_for_another_engine(self, instance: InstanceState) -> bool:
        """Say whether the instance's workflow is from a file that orchestra did not export."""

    def has_older_code(self, token: TokenState) -> bool:
        """Say whether the token's version is newer than this process's code, as in a deploy."""

    def call(self, call: Call) -> Success:
        """Run user code. If it fails, undo its writes and raise `Fault`."""

    def resume(
        self, token: TokenState, variables: Mapping[str, Any], read: Reader
    ) -> Advance | None:
        """Let a function read its new entries, or return None if that is for a worker's job."""

    def facts(self, instance: InstanceState, variables: Mapping[str, Any] | None) -> list[Fact]:
        """Read the instance's present facts, or raise `Fault`. With None, only its subject's."""

    def text(self, token: TokenState) -> str:
        """Return the text of the token's `notify` node, with its placeholders unfilled."""

    def lists_facts(self, instance: InstanceState) -> bool:
        """Say whether the instance's workflow has `facts=`, and not just a start form."""

    def outcome_label(self, token: TokenState, outcome: str | None) -> str:
        """Return an outcome's label at the token's node, in the site's language, or ""."""

    def users(self, people: Collection[Person], tenant: str | None) -> list[Author]:
        """Find the people who are active users in the tenant. With no tenant, find any user."""

    def users_ever_in(self, people: Collection[Person], tenant: str) -> list[Author]:
        """Find the people who are or were users in the tenant, active or not."""

    def anyone_among(self, candidates: Candidates, tenant: str) -> bool:
        """Say whether any active user in the tenant is among the candidates."""

    # Say whether the object that the instance is about has been deleted.
    def subject_is_gone(self, instance: InstanceState) -> bool: ...
