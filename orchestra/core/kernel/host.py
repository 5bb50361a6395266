"""The kernel's one way out: to stored rows and to user code."""

from collections import deque
from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple, Protocol
from uuid import UUID

from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.delta import Author, Candidates, Listener
from orchestra.core.kernel.state import InstanceState, LanePlace, TokenState
from orchestra.core.kernel.vocabulary import LIVE_TOKEN, IncidentKind, Role, TokenStatus, Wait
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


@dataclass(frozen=True, kw_only=True)
class Success:
    """What a call of user code returned."""

    result: Any = None
    locals: Variables | None = None  # None if the step did not touch them.
    history: Variables = field(default_factory=dict)  # More for the step's event to say.
    is_a_copy: bool = False  # It is made of plain values that no user code holds.
    keeps_outcome: bool = False  # The outcome in `locals` is the one with which the step began.


@dataclass(kw_only=True, eq=False)
class Fault(Exception):
    """Why a token cannot go on. Raised within a visit, it becomes an incident on that token."""

    kind: IncidentKind
    message: str
    traceback: str = ""
    error: BaseException | None = None  # What user code raised, for the log.
    cause: str = ""  # What like incidents have in common, such as the type of the exception.
    code: str | None = None  # Of a business error.
    secrets: Collection[str] = ()  # Those in a business error's message that no variable holds.
    retryable: bool = False
    transient: bool = False  # A deadlock or the like. It costs no attempt.
    # When the step has asked to run again, which costs no attempt either.
    again_at: datetime | None = None
    # With `again_at`: the branch variables as the step left them, if it touched them.
    progress: Success | None = None
    # The step did not simply fail, so a compensation is due if its node is given up.
    may_have_had_an_effect: bool = False
    # How long an external worker wants to wait for its next attempt, whatever the policy says.
    backoff: timedelta | None = None
    history: Variables = field(default_factory=dict)  # More for a failed attempt's event to say.


class Call(NamedTuple):
    """One call of user code: the function that is bound to the token's node in this role."""

    token: TokenState
    role: str
    variables: Mapping[str, Any]
    # Runs before the call's writes are kept, so that a result that cannot be stored undoes them.
    accept: Callable[[Success], Success] = lambda success: success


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

    def graph(self, instance: InstanceState) -> Graph:
        """Load the instance's version, or raise `Fault` if this deployment cannot read it."""

    def is_for_another_engine(self, instance: InstanceState) -> bool:
        """Say whether the instance's workflow is from a file that orchestra did not export."""

    def has_older_code(self, instance: InstanceState) -> bool:
        """Say whether the instance's version is newer than this process's code, as in a deploy."""

    def call(self, call: Call) -> Success:
        """Run user code. If it fails, undo its writes and raise `Fault`."""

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
