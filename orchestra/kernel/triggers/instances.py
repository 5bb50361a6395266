"""Triggers that act on a whole instance."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta

from orchestra.exceptions import Conflict, NotFound
from orchestra.kernel import clocks, closing, incidents, loop, redrive, variables
from orchestra.kernel.host import Fault
from orchestra.kernel.state import LanePlace, Run
from orchestra.kernel.triggers.base import Trigger, name_of, overdue_in_line
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import CleanupOutcome, EventKind, IncidentKind, Role, RunStatus
from orchestra.values import Variables


@dataclass(frozen=True, kw_only=True)
class Start(Trigger):
    defer: bool = False

    def admit(self, turn: Turn, run: Run) -> None:
        """A new instance is past no deadline that its next turn or a sweep will not see to."""

    def apply(self, turn: Turn, run: Run) -> None:
        turn.tree.add_run(run)
        about = {"redrives": run.predecessor_id} if run.predecessor_id else {}
        turn.record(run, EventKind.STARTED, self.by, **about)
        if run.status is not RunStatus.QUEUED:
            _launch(turn, run, defer=self.defer)


@dataclass(frozen=True, kw_only=True)
class Admit(Trigger):
    """Let an instance out of its lane's queue. No user code runs under the lane's lock."""

    def apply(self, turn: Turn, run: Run) -> None:
        if run.status is not RunStatus.QUEUED:
            raise Conflict(f"{name_of(run)} has left the queue.")
        run.status = RunStatus.RUNNING
        turn.tree.add_run(run)
        turn.record(run, EventKind.ADMITTED)
        _launch(turn, run, defer=True)


@dataclass(frozen=True, kw_only=True)
class ChangeLane(Admit):
    """Put an instance in another lane, or with None take it out of any, and so out of the queue."""

    lane: LanePlace | None

    def apply(self, turn: Turn, run: Run) -> None:
        run.put_in_lane(self.lane)
        if self.lane is None and run.status is RunStatus.QUEUED:
            super().apply(turn, run)


def _launch(turn: Turn, run: Run, *, defer: bool) -> None:
    clocks.start(run, turn.now)
    try:
        tokens = redrive.restore(turn, run) if run.predecessor_id else [turn.spawn(run, run.entry)]
    except NotFound:
        message = "The instance that this one redrives has been deleted. Retry starts it afresh."
        fault = Fault(kind=IncidentKind.STALLED, message=message)
        incidents.halt(turn, turn.spawn(run, run.entry), fault)
        return
    for token in reversed(tokens):
        if defer:
            token.due_at = turn.now
        else:
            turn.push(token, token.waits_for)


@dataclass(frozen=True, kw_only=True)
class SetVariables(Trigger):
    variables: Variables

    def apply(self, turn: Turn, run: Run) -> None:
        variables.assign(turn, run, self.variables)
        turn.record(run, EventKind.VARIABLES_SET, self.by, variables=self.variables)


@dataclass(frozen=True, kw_only=True)
class Cancel(Trigger):
    within: timedelta | None = None
    only_at: Collection[str] | None = None

    def apply(self, turn: Turn, run: Run) -> None:
        if self.only_at is not None:
            places = {t.node for t in turn.tree.load_all(run) if t.role is not Role.WATCHER}
            if places.isdisjoint(self.only_at):
                raise Conflict(f"{name_of(run)} is at {sorted(places)}, not {list(self.only_at)}.")
        if run.was_stopped:
            turn.record(run, EventKind.CANCEL_REQUESTED, self.by, already_closing=run.closing_cause)
            return
        turn.record(run, EventKind.CANCEL_REQUESTED, self.by)
        limit = turn.now + self.within if self.within else None
        closing.stop(turn, run, RunStatus.CANCELLED, self.by, limit)


@dataclass(frozen=True, kw_only=True)
class Terminate(Trigger):
    def apply(self, turn: Turn, run: Run) -> None:
        closing.close(turn, run, RunStatus.TERMINATED, self.by, CleanupOutcome.PREEMPTED)


@dataclass(frozen=True, kw_only=True)
class Enforce(Trigger):
    """Make the deadlines that have passed take effect, on an instance and its ancestors."""

    def admit(self, turn: Turn, run: Run) -> None:
        if not overdue_in_line(turn, run):
            raise Conflict("No deadline has passed.")

    def apply(self, turn: Turn, run: Run) -> None:
        while late := overdue_in_line(turn, run):
            closing.enforce(turn, late[0])
            loop.drain(turn)
