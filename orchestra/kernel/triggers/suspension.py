"""Suspending an instance, and resuming it."""

from dataclasses import dataclass

from orchestra.exceptions import Conflict
from orchestra.kernel.state import Run
from orchestra.kernel.triggers.base import Trigger, name_of
from orchestra.kernel.triggers.handover import handed_over, take_on
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, RunStatus, Wait


@dataclass(frozen=True, kw_only=True)
class Suspend(Trigger):
    def apply(self, turn: Turn, run: Run) -> None:
        if run.status is not RunStatus.RUNNING:
            raise Conflict(f"{name_of(run)} is {run.status}, not running.")
        turn.tree.load_all(run)  # Each is marked, as a worker's claim cannot look at the instance.
        run.status = RunStatus.SUSPENDED
        turn.record(run, EventKind.SUSPENDED, self.by)


@dataclass(frozen=True, kw_only=True)
class Resume(Trigger):
    def apply(self, turn: Turn, run: Run) -> None:
        if run.status is not RunStatus.SUSPENDED:
            raise Conflict(f"{name_of(run)} is {run.status}, not suspended.")
        run.status = RunStatus.RUNNING
        turn.record(run, EventKind.RESUMED, self.by)
        for scope in [token for token in turn.tree.load_all(run) if token.waits_for is Wait.SCOPE]:
            turn.stir(scope)
        turn.stir(run)
        turn.changed[run.id] = run
        take_on(turn, handed_over(turn, run))
