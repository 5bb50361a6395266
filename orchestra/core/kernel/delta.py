"""All that one turn decided."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.vocabulary import EventKind


@dataclass(frozen=True, kw_only=True)
class Author:
    """Who asked for a change, and why. The name is kept because the user may be deleted."""

    key: Any = None
    name: str = ""
    reason: str = ""
    stands_in_for: "Author | None" = None


ENGINE = Author()


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """Who may act on a task. With nobody and nothing named, any active user may."""

    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    permission: str = ""
    exclude: tuple[str, ...] = ()
    anyone: bool = False


class Event(NamedTuple):
    """One entry for an instance's history."""

    instance: InstanceState
    sequence: int
    kind: EventKind
    node: str
    by: Author
    data: dict[str, Any]
    error: BaseException | None = None  # For the log. It is not stored.


class Listener(NamedTuple):
    """A token that waits for a message."""

    token_id: UUID
    address: str
    instance_id: UUID
    root_id: UUID


class Sent(NamedTuple):
    """A message that a turn has sent."""

    tenant: str
    name: str
    key: str | None  # None for a broadcast.
    variables: dict[str, Any]
    by: Author = ENGINE
    addressees: tuple[Listener, ...] = ()  # Those who get a broadcast after the commit.
    family_only: bool = False  # This broadcast is not for others, or is stored for them already.
    starts: bool = True  # It may start an instance.
    origins: tuple[str, ...] = ()  # The designs that have led to it.


class Notification(NamedTuple):
    """What a `notify` node has to say."""

    event: Event
    to: list[str]  # Users' keys.
    text: str
    variables: dict[str, Any]  # Those that the text names, as they were then.
    secret_items: list[str]


@dataclass(kw_only=True)
class Change:
    """A task or an incident that is opened or moved on."""

    id: UUID
    token: TokenState
    node: str
    status: str  # Empty if it stays as it is.
    new: bool
    fields: dict[str, Any]
    # For a task: its new candidates, and the rows to add that link it to users in other ways.
    candidates: Candidates | None = None
    named: list[tuple[str, str]] = field(default_factory=list)  # Each a kind, and a user's key.
    # On a change of hands, the store deletes the task's "held_for" row, and also its "claimant" row
    # unless `keeps_claim` is set.
    changed_hands: bool = False
    keeps_claim: bool = False  # It has only passed between its holder and their stand-in.


class Changes(dict[UUID, Change]):
    """A turn's changes to tasks, or to incidents, by the id of the row."""

    def open(self, id: UUID, token: TokenState, status: str, **fields: Any) -> Change:
        """Note that a new row is to be inserted for the token."""
        # The new row refers to the token, which must therefore be stored even if it ends now.
        token.keep = True
        change = Change(id=id, token=token, node=token.node, status=status, new=True, fields=fields)
        self[id] = change
        return change

    def move(self, id: UUID, token: TokenState, status: str, **fields: Any) -> Change:
        """Note a change to a row, merged with any earlier one. An empty `status` changes none."""
        blank = Change(id=id, token=token, node=token.node, status=status, new=False, fields={})
        change = self.setdefault(id, blank)
        change.status = status or change.status
        change.fields.update(fields)
        return change


@dataclass(kw_only=True)
class Delta:
    """What a turn decided. `instances` and `tokens` are all that it held, changed or not."""

    at: datetime
    instances: dict[UUID, InstanceState] = field(default_factory=dict)
    tokens: dict[UUID, TokenState] = field(default_factory=dict)
    events: list[Event] = field(default_factory=list)
    sent: list[Sent] = field(default_factory=list)
    notifications: list[Notification] = field(default_factory=list)
    messages: dict[UUID, str] = field(default_factory=dict)  # Addresses, by message id.
    ended: list[InstanceState] = field(default_factory=list)
    tasks: Changes = field(default_factory=Changes)
    incidents: Changes = field(default_factory=Changes)

    def variables(self) -> list[dict[str, Any]]:
        """Return the variables of its instances and of its tokens."""
        of_tokens = [token.locals for token in self.tokens.values()]
        return [instance.variables for instance in self.instances.values()] + of_tokens


def together(deltas: Sequence[Delta]) -> Delta:
    """Join the deltas of different families, which were decided at one time, to write as one."""
    if len(deltas) == 1:
        return deltas[0]
    whole = Delta(at=deltas[0].at)
    for delta in deltas:
        whole.instances |= delta.instances
        whole.tokens |= delta.tokens
        whole.events += delta.events
        whole.sent += delta.sent
        whole.notifications += delta.notifications
        whole.ended += delta.ended
        whole.tasks.update(delta.tasks)
        whole.incidents.update(delta.incidents)
    return whole
