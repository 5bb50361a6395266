"""Triggers that act on a task. The engine has checked, under the lock, that their author may."""

from dataclasses import dataclass
from uuid import UUID

from orchestra.exceptions import Conflict
from orchestra.graph.values import Variables
from orchestra.kernel import variables
from orchestra.kernel.delta import Author
from orchestra.kernel.nodes import wait
from orchestra.kernel.state import Run, Token
from orchestra.kernel.triggers.base import TokenTrigger
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, TaskStatus, Wait


@dataclass(frozen=True, kw_only=True)
class TaskTrigger(TokenTrigger):
    task_id: UUID

    def token(self, turn: Turn, run: Run) -> Token:
        token = super().token(turn, run)
        if token.waits_for is not Wait.TASK or token.memo["task"] != self.task_id:
            raise Conflict(f"The task {token.node!r} is no longer open.")
        return token


@dataclass(frozen=True, kw_only=True)
class HandTask(TaskTrigger):
    """Give a task to one user, or with None, back to its candidates."""

    to: Author | None

    def apply(self, turn: Turn, run: Run) -> None:
        token = self.token(turn, run)
        if self.to is None:
            turn.delta.tasks.move(self.task_id, token, TaskStatus.OPEN, assignee_id=None)
            turn.record(token, EventKind.TASK_UNCLAIMED, self.by, task=self.task_id)
        else:
            turn.delta.tasks.move(self.task_id, token, TaskStatus.CLAIMED, assignee_id=self.to.key)
            kind = EventKind.TASK_CLAIMED if self.to is self.by else EventKind.TASK_ASSIGNED
            turn.record(token, kind, self.by, task=self.task_id, assignee=self.to.name)


@dataclass(frozen=True, kw_only=True)
class CompleteTask(TaskTrigger):
    while_suspended = False

    outcome: str | None
    data: Variables

    def apply(self, turn: Turn, run: Run) -> None:
        token = self.token(turn, run)
        variables.check(turn, run, self.data)
        turn.delta.tasks.move(
            self.task_id,
            token,
            TaskStatus.COMPLETED,
            outcome=self.outcome or "",
            data=self.data,
            completed_by_id=self.by.key,
            completed_at=turn.now,
        )
        turn.record(
            token, EventKind.TASK_COMPLETED, self.by, task=self.task_id, outcome=self.outcome
        )
        result = {"outcome": self.outcome, "by": self.by.key, "at": turn.now, "data": self.data}
        wait.answer(turn, token, self.outcome, result)
