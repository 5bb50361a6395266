"""Triggers that act on a whole instance."""

from dataclasses import dataclass

from orchestra.graph.document import BEGIN
from orchestra.graph.values import Variables
from orchestra.kernel import closing, variables
from orchestra.kernel.state import Run
from orchestra.kernel.triggers.base import Trigger
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, RunStatus


@dataclass(frozen=True, kw_only=True)
class Start(Trigger):
    defer: bool = False

    def apply(self, turn: Turn, run: Run) -> None:
        turn.tree.add_run(run)
        turn.record(run, EventKind.STARTED, self.by)
        token = turn.spawn(run, BEGIN)
        if self.defer:
            token.due_at = turn.now
        else:
            turn.push(token)


@dataclass(frozen=True, kw_only=True)
class SetVariables(Trigger):
    variables: Variables

    def apply(self, turn: Turn, run: Run) -> None:
        variables.assign(turn, run, self.variables)
        turn.record(run, EventKind.VARIABLES_SET, self.by, variables=self.variables)


@dataclass(frozen=True, kw_only=True)
class Cancel(Trigger):
    def apply(self, turn: Turn, run: Run) -> None:
        turn.record(run, EventKind.CANCEL_REQUESTED, self.by)
        closing.close(turn, run, RunStatus.CANCELLED, self.by)


@dataclass(frozen=True, kw_only=True)
class Terminate(Trigger):
    def apply(self, turn: Turn, run: Run) -> None:
        closing.close(turn, run, RunStatus.TERMINATED, self.by)
