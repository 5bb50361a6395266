"""An instance and its tokens, as the kernel holds them.

Their dicts are replaced, never changed in place, so that a comparison with `stored` finds every
change, and a new token can share the dicts of the token that it follows.
"""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, Self
from uuid import UUID

from orchestra.core.graph.document import is_release
from orchestra.core.kernel.notes import InstanceNotes, TokenNotes
from orchestra.core.kernel.vocabulary import (
    FINAL_TOKEN,
    LIVE_INSTANCE,
    InstanceStatus,
    Role,
    TokenStatus,
    Wait,
)
from orchestra.core.values import Variables


@dataclass(kw_only=True, eq=False)
class Row:
    """What instances and tokens share: an id, a memo and a snapshot of the stored row."""

    id: UUID
    memo: dict[str, Any] = field(default_factory=dict)  # Read and set through `notes`.
    stored: Self | None = field(default=None, repr=False)  # As it was loaded; None if it is new.

    def mark_stored(self) -> Self:
        """Take the snapshot with which the row is later compared, to find what must be written."""
        # Cleared first, so that the snapshot does not hold a chain of older snapshots.
        self.stored = None
        self.stored = copy(self)
        return self

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))  # Several times faster than the default way.
        vars(twin).update(vars(self))
        return twin


class LanePlace(NamedTuple):
    """The lane that an instance belongs in, and how many instances may run there at once."""

    id: str  # A digest of the name and the key.
    name: str
    key: str
    limit: int


@dataclass(kw_only=True, eq=False)
class InstanceState(Row, InstanceNotes):
    """An instance. It is also the scope of its top-level tokens."""

    workflow: str
    version_id: str
    root_id: UUID
    created_at: datetime
    parent_id: UUID | None = None
    status: InstanceStatus = InstanceStatus.RUNNING
    variables: Variables = field(default_factory=dict)
    sequence: int = 0
    tenant: str = ""
    subject_type_id: int | None = None
    subject_id: str = ""
    started_by_id: Any = None
    unique_key: str = ""
    idempotency_key: str = ""
    end_node: str = ""
    ended_at: datetime | None = None
    deadline: datetime | None = None
    check_at: datetime | None = None  # When a deadline next takes effect.
    cleanup_outcome: str = ""
    predecessor_id: UUID | None = None
    lane: str | None = None  # The lane in which it waits or holds a seat.

    @property
    def live(self) -> bool:
        return self.status in LIVE_INSTANCE

    def has_the_subject_of(self, other: InstanceState) -> bool:
        return (self.subject_type_id, self.subject_id) == (other.subject_type_id, other.subject_id)

    @property
    def passed_on_origins(self) -> tuple[str, ...]:
        """The names of the designs that have led to whatever this instance starts or sends."""
        is_a_new_one = is_release(self.version_id) and self.workflow not in self.origins
        return (*self.origins, self.workflow) if is_a_new_one else tuple(self.origins)

    def inherit_from(self, other: InstanceState) -> None:
        """Copy the notes that are handed down from a parent or a predecessor."""
        notes = InstanceNotes
        self.copy_from(other, notes.priority, notes.trace, notes.is_part_of_an_undo)
        if origins := other.passed_on_origins:
            self.origins = list(origins)
        if self.has_the_subject_of(other):
            self.copy_from(other, notes.seen, notes.seen_is_approved)
        if self.predecessor_id == other.id:
            self.copy_from(other, notes.seen_at, notes.known_facts, notes.stage)

    def put_in_lane(self, place: LanePlace | None) -> None:
        """Note the lane that the instance belongs in, or with None that it is in no lane."""
        self.lane = place.id if place else None
        if place:
            self.lane_name = place.name
            self.lane_key = place.key
            self.lane_limit = place.limit

    @property
    def may_use_resources(self) -> bool:
        """Whether it holds resources, or may have been given the handles of an ancestor's."""
        return self.resource_lineage is not None or self.borrows_resources

    @property
    def instance(self) -> InstanceState:
        """Itself. With `cluster` and `locals`, this lets an instance serve as a `Scope`."""
        return self

    @property
    def cluster(self) -> UUID:
        """The id of the cluster of its top-level tokens, which is its own id."""
        return self.id

    @property
    def locals(self) -> Variables:
        """No branch variables, which is what a top-level token inherits from its scope."""
        return {}


class Shared(NamedTuple):
    """A large branch variable that many tokens have, and that is stored once."""

    holder_id: UUID  # A finished token, whose row never changes.
    value: Any


@dataclass(kw_only=True, eq=False)
class TokenState(Row, TokenNotes):
    """A place in the graph where an instance is."""

    instance: InstanceState = field(repr=False)
    node: str
    cluster: UUID  # Tokens of one cluster are loaded together.
    flow: str = ""
    parent_id: UUID | None = None
    role: Role = Role.BRANCH
    position: int | None = None  # Of a for-each item in its list, or of an entry in its record.
    debt: int | None = None  # Its place among the visits that a cleanup must compensate.
    address: str = ""  # Of the message that it waits for.
    paused: bool = False  # `is_paused`, as it is stored for claims and for matching.
    status: TokenStatus = TokenStatus.READY
    waits_for: Wait = Wait.ARRIVAL
    locals: Variables = field(default_factory=dict)
    due_at: datetime | None = None
    queue: str = "default"
    line: str | None = None  # Where a job waits to be leased: see `partitions`.
    attempts: int = 0
    fence: int = 0  # Raised by each lease, so that a late worker's report is refused.
    claimed_at: datetime | None = None  # When its latest lease began.
    visits: int = 0  # How often it has moved on to another node in the same row.
    keep: bool = False  # It needs a row even if it ends in the turn that made it.
    shared: dict[str, Shared] = field(default_factory=dict)
    # What it read from its owners, when its variables were last asked for. It has no column.
    from_owners: Variables = field(default_factory=dict)

    def holder_of(self, name: str, value: Any) -> UUID | None:
        """Return the id of the token that stores this branch variable, if it is unchanged."""
        if (shared := self.shared.get(name)) is None:
            return None
        # A step works on a copy, and equality cannot tell 1 from True.
        same = value is shared.value or repr(value) == repr(shared.value)
        return shared.holder_id if same else None

    @property
    def live(self) -> bool:
        return self.status not in FINAL_TOKEN

    @property
    def is_paused(self) -> bool:
        """Whether the token is held back from workers and from messages.

        All the live tokens of a suspended instance are. So are the listeners that watch a whole
        instance, while it waits to continue as new, and some of a function's: see `record`.
        """
        if self.instance.status is InstanceStatus.SUSPENDED:
            return self.live
        listens = self.waits_for is Wait.MESSAGE and self.status is TokenStatus.PARKED
        if listens and self.is_held_back:
            return True
        is_the_instances = listens and self.watches_scope and self.parent_id is None
        return is_the_instances and self.instance.continues_at is not None

    @property
    def version_id(self) -> str:
        """The version that has the token's node."""
        return (self.version if self.memo else None) or self.instance.version_id

    @property
    def vote(self) -> Any:
        """The token's outcome, or None at a join if it was given before the join's fork."""
        return None if self.node in self.no_vote_at else self.locals.get("outcome")

    def set_locals(self, variables: Variables) -> None:
        self.locals = {**self.locals, **variables}
        # `no_vote_at` lists the joins at which the old outcome was no vote. A new outcome counts.
        if "outcome" in variables:
            del self.no_vote_at

    @property
    def idempotency_key(self) -> str:
        """A key that is the same for every attempt of one visit, even after a redrive."""
        return str(self.inherited_key or f"{self.id}-{self.visits}")

    def wait(self, status: TokenStatus, reason: Wait, due_at: datetime | None = None) -> None:
        """Set the token's status, what it waits for, and when it is next due."""
        self.status = status
        self.waits_for = reason
        self.due_at = due_at


Scope = InstanceState | TokenState
