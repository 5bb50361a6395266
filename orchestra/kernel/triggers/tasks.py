"""Triggers that act on a task. The engine has checked, under the lock, that their author may."""

from dataclasses import dataclass
from uuid import UUID

from orchestra.exceptions import Conflict
from orchestra.kernel import incidents, teardown, variables
from orchestra.kernel.delta import Author
from orchestra.kernel.host import Candidates
from orchestra.kernel.nodes import task, wait
from orchestra.kernel.state import InstanceState, TokenState
from orchestra.kernel.triggers.base import TokenTrigger
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, TaskStatus, TokenStatus, Wait
from orchestra.values import Variables


@dataclass(frozen=True, kw_only=True)
class TaskTrigger(TokenTrigger):
    task_id: UUID

    def token(self, turn: Turn, instance: InstanceState) -> TokenState:
        token = super().token(turn, instance)
        waiting = (token.status, token.waits_for) == (TokenStatus.PARKED, Wait.TASK)
        if not waiting or token.task_id != self.task_id:
            raise Conflict(f"The task {token.node!r} is no longer open.")
        return token


@dataclass(frozen=True, kw_only=True)
class HandTask(TaskTrigger):
    """Give a task to one user, or with None, back to its candidates."""

    to: Author | None

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        task.give(turn, self.token(turn, instance), self.to, self.by)


@dataclass(frozen=True, kw_only=True)
class SaveDraft(TaskTrigger):
    data: Variables

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        turn.delta.tasks.move(self.task_id, self.token(turn, instance), "", draft=self.data)


@dataclass(frozen=True, kw_only=True)
class OfferAgain(TaskTrigger):
    """Nobody can act on a task any more: its holder, or its last candidate, has gone."""

    candidates: Candidates

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if turn.host.anyone_among(self.candidates):
            task.give(turn, token, None)
        else:
            teardown.close_task(turn, token)
            incidents.halt(turn, token, task.nobody(token, self.candidates))


@dataclass(frozen=True, kw_only=True)
class LoseSubject(TaskTrigger):
    """The subject that a task's form edits has been deleted."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        teardown.close_task(turn, token)
        incidents.halt(turn, token, task.no_subject(token.node))


@dataclass(frozen=True, kw_only=True)
class CompleteTask(TaskTrigger):
    while_suspended = False

    outcome: str | None
    data: Variables

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        variables.check(turn, instance, self.data)
        turn.delta.tasks.move(
            self.task_id,
            token,
            TaskStatus.COMPLETED,
            outcome=self.outcome or "",
            data=self.data,
            draft={},
            completed_by_id=self.by.key,
            completed_at=turn.now,
        )
        turn.record(
            token, EventKind.TASK_COMPLETED, self.by, task=self.task_id, outcome=self.outcome
        )
        result = {"outcome": self.outcome, "by": self.by.key, "at": turn.now, "data": self.data}
        wait.answer(turn, token, self.outcome, result)
