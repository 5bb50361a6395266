"""Triggers that act on a whole instance."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from orchestra.core.kernel import (
    clocks,
    closing,
    facts,
    incidents,
    lending,
    loop,
    redrive,
    variables,
)
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.nodes import change
from orchestra.core.kernel.state import InstanceState, LanePlace
from orchestra.core.kernel.triggers.base import Blocked, Trigger, name_of, overdue_with_ancestors
from orchestra.core.kernel.turn import StopChild, Turn
from orchestra.core.kernel.vocabulary import (
    CleanupOutcome,
    EventKind,
    IncidentKind,
    InstanceStatus,
    Role,
    Wait,
)
from orchestra.core.values import Variables
from orchestra.exceptions import Conflict, NotFound


@dataclass(frozen=True, kw_only=True)
class Start(Trigger):
    """Begin a new root instance, unless it must queue. With `defer`, a worker moves its tokens."""

    defer: bool = False
    form: Variables = field(default_factory=dict)  # What the history keeps of a start form.

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        """Never refuse. If a deadline has passed already, the next turn or a sweep enforces it."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        turn.tree.add_instance(instance)
        details = {"redrives": instance.predecessor_id} if instance.predecessor_id else {}
        turn.record(instance, EventKind.STARTED, self.by, **details, **self.form)
        if not (self.defer or instance.predecessor_id):
            facts.note_start(turn, instance)
        if instance.status is not InstanceStatus.QUEUED:
            _launch(turn, instance, defer=self.defer)


@dataclass(frozen=True, kw_only=True)
class Admit(Trigger):
    """Let an instance out of its lane's queue, and leave its first tokens ready as jobs.

    The tokens do not move in this turn, so that no user code runs under the lane's lock.
    """

    detects_changes = False

    borrows_a_seat: bool = False

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        if instance.status is not InstanceStatus.QUEUED:
            raise Conflict(f"{name_of(instance)} has left the queue.")
        instance.status = InstanceStatus.RUNNING
        if self.borrows_a_seat:
            instance.borrows_a_seat = True
        # A queued instance has no tokens yet, which saves a query.
        turn.tree.note_empty(instance)
        turn.record(instance, EventKind.ADMITTED)
        _launch(turn, instance, defer=True)


@dataclass(frozen=True, kw_only=True)
class ChangeLane(Admit):
    """Put an instance in another lane, or with None take it out of any, and so out of the queue."""

    lane: LanePlace | None

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        instance.put_in_lane(self.lane)
        if self.lane and instance.parent_id:
            lending.note_lender(turn, instance)
        # With no lane, there is nothing left to queue for.
        if self.lane is None and instance.status is InstanceStatus.QUEUED:
            super().apply(turn, instance)


@dataclass(frozen=True, kw_only=True)
class BreakLaneCircle(Trigger):
    """Break a deadlock between lanes: cancel a queued child, and open an incident on its call."""

    lane_names: Sequence[str]

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        assert instance.parent_id
        caller = turn.tree.token(turn.tree.instance(instance.parent_id), instance.caller_id)
        if caller is None or instance.status is not InstanceStatus.QUEUED:
            raise Conflict(f"{name_of(instance)} has left the queue.")
        message = (
            f"The child {instance.workflow!r} could never start. Every place in "
            f"{' and '.join(map(repr, self.lane_names))} is held by an instance that waits for a "
            "child in the same queues. Cancel one of those instances, or raise a lane's limit. "
            "Retry then starts a new child."
        )
        turn.agenda.append(StopChild(caller.instance, instance.id))
        # A retry then starts a new child.
        caller.waits_for = Wait.START
        fault = Fault(kind=IncidentKind.STALLED, message=message, cause="lanes")
        incidents.halt(turn, caller, fault)


def _launch(turn: Turn, instance: InstanceState, *, defer: bool) -> None:
    """Make an instance's first tokens, for this turn, or with `defer` for a worker."""
    clocks.start(instance, turn.now)
    try:
        tokens = (
            redrive.restore(turn, instance)
            if instance.predecessor_id
            else [turn.spawn(instance, instance.entry)]
        )
    except NotFound:
        message = "The instance that this one redrives has been deleted. Retry starts it afresh."
        fault = Fault(kind=IncidentKind.STALLED, message=message)
        incidents.halt(turn, turn.spawn(instance, instance.entry), fault)
        return
    for token in reversed(tokens):
        if defer:
            # A ready token with a due time is a job, which a worker leases.
            token.due_at = turn.now
        else:
            turn.push(token, token.waits_for)
    # The facts may have changed since the instance that this one redrives failed.
    if instance.watches_facts and not defer:
        restored = [t for t in turn.delta.tokens.values() if t.waits_for is Wait.CHANGE]
        for owner in dict.fromkeys(watcher.instance for watcher in restored):
            change.detect(turn, [watcher for watcher in restored if watcher.instance is owner])


@dataclass(frozen=True, kw_only=True)
class SetVariables(Trigger):
    variables: Variables

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        variables.set_for_everyone(turn, instance, self.variables)
        turn.record(instance, EventKind.VARIABLES_SET, self.by, variables=self.variables)


@dataclass(frozen=True, kw_only=True)
class UnsetVariables(Trigger):
    names: Collection[str]

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        if removed := sorted(instance.variables.keys() & self.names):
            variables.remove(turn, instance, removed)
            turn.record(instance, EventKind.VARIABLES_SET, self.by, variables={}, removed=removed)


@dataclass(frozen=True, kw_only=True)
class AddToHistory(Trigger):
    """Record what moves no token, such as a comment."""

    kind: EventKind
    details: Variables

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        """Never refuse, so that people can still comment on an instance that has ended."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        turn.record(instance, self.kind, self.by, **self.details)


@dataclass(frozen=True, kw_only=True)
class Cancel(Trigger):
    """Stop an instance and begin its cleanup, which may take as long as `within`.

    With `only_at`, it is refused unless a token is at one of those nodes.
    """

    detects_changes = False

    within: timedelta | None = None
    only_at: Collection[str] | None = None

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        if self.only_at is not None:
            places = {t.node for t in turn.tree.load_all(instance) if t.role is not Role.WATCHER}
            if places.isdisjoint(self.only_at):
                raise Blocked(
                    f"{name_of(instance)} is at {sorted(places)}, not {list(self.only_at)}."
                )
        details = {"already_closing": instance.closing_cause} if instance.was_stopped else {}
        turn.record(instance, EventKind.CANCEL_REQUESTED, self.by, **details)
        if not instance.was_stopped:
            limit = turn.now + self.within if self.within else None
            closing.stop(turn, instance, InstanceStatus.CANCELLED, self.by, limit)


@dataclass(frozen=True, kw_only=True)
class Terminate(Trigger):
    """End an instance at once, with no cleanup."""

    detects_changes = False

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        closing.close(turn, instance, InstanceStatus.TERMINATED, self.by, CleanupOutcome.PREEMPTED)


@dataclass(frozen=True, kw_only=True)
class EnforceDeadlines(Trigger):
    """Make the deadlines that have passed take effect, on an instance and its ancestors."""

    detects_changes = False

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        if not overdue_with_ancestors(turn, instance):
            raise Conflict("No deadline has passed.")

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        while late := overdue_with_ancestors(turn, instance):
            closing.enforce_deadline(turn, late[0])
            loop.drain(turn)
