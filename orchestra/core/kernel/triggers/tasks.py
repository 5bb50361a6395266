"""Triggers that act on a task. The engine has checked, under the lock, that their author may."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from orchestra.core.kernel import (
    alerts,
    approvals,
    ballots,
    facts,
    incidents,
    reapproval,
    tasks,
    teardown,
    variables,
)
from orchestra.core.kernel.delta import Author, Candidates
from orchestra.core.kernel.nodes import wait
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import TokenTrigger
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, TaskStatus
from orchestra.core.values import Variables
from orchestra.core.values.facts import SeenRecord, masked_record
from orchestra.exceptions import Conflict


@dataclass(frozen=True, kw_only=True)
class TaskTrigger(TokenTrigger):
    task_id: UUID

    def token(self, turn: Turn, instance: InstanceState) -> TokenState:
        """Return the task's token, or raise `Conflict` if the task is no longer open."""
        token = super().token(turn, instance)
        if not tasks.is_open(token) or token.task_id != self.task_id:
            raise Conflict(f"The task {token.node!r} is no longer open.")
        return token


@dataclass(frozen=True, kw_only=True)
class ClaimTask(TaskTrigger):
    # A task that passes between its holder and their stand-in stays a claim, or an assignment.
    was_held: bool = False

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        tasks.claim(turn, token, self.by)
        alerts.withdraw(turn, token)
        if self.was_held:
            turn.delta.tasks[self.task_id].keeps_claim = True
        else:
            _note_claimant(turn, token)


def _note_claimant(turn: Turn, token: TokenState) -> None:
    """Mark the task's holder as having claimed it, and not as having been assigned it.

    Such a holder keeps the task only while still one of its candidates.
    """
    turn.delta.tasks[token.task_id].named.append(("claimant", str(token.holder)))


@dataclass(frozen=True, kw_only=True)
class UnclaimTask(TaskTrigger):
    """Take a task from its holder, and offer it again."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        # An approval's task that another holder gives up goes back to its own approver.
        was_handed_on = token.asks_an_approver and token.holder != str(token.locals["approver"])
        tasks.give_back(turn, token, self.by)
        if was_handed_on and token.holder is None:
            approvals.find_a_holder(turn, token)


@dataclass(frozen=True, kw_only=True)
class AssignTask(TaskTrigger):
    to: Author
    # A user has assigned the task to themselves with no right to reassign, as good as a claim.
    is_claim: bool = False

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        tasks.assign(turn, token, self.to, self.by)
        if self.is_claim:
            _note_claimant(turn, token)
        alerts.resolve(turn, token)


@dataclass(frozen=True, kw_only=True)
class AddApprover(TaskTrigger):
    while_suspended = False

    user: Author

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        approvals.add(turn, self.token(turn, instance), self.user, self.by)


@dataclass(frozen=True, kw_only=True)
class MoveDueTime(TaskTrigger):
    """Change when a task is due, to `at`. `was` is the old due time, for the history."""

    was: datetime | None
    at: datetime

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        turn.delta.tasks.move(self.task_id, token, "", due_at=self.at)
        turn.record(
            token, EventKind.RESCHEDULED, self.by, task=self.task_id, was=self.was, at=self.at
        )
        if token.asks_an_approver:
            approvals.move_due_time(turn, token, self.at)


@dataclass(frozen=True, kw_only=True)
class SaveDraft(TaskTrigger):
    """Keep a task's unfinished form data, without completing the task."""

    data: Variables
    private: bool = False  # Only its author gets it back.

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if not self.private:
            turn.delta.tasks.move(self.task_id, token, "", draft=self.data)
        if self.by.key is not None:  # The draft on the task's row is lost when it changes hands.
            token.drafts = {**token.drafts, str(self.by.key): self.data}


@dataclass(frozen=True, kw_only=True)
class OfferAgain(TaskTrigger):
    """Reopen a task whose holder can no longer act, or open an incident if no candidate is left."""

    candidates: Candidates

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if token.asks_an_approver:
            approvals.find_a_holder(turn, token)
        elif turn.host.anyone_among(self.candidates, instance.tenant):
            tasks.give_back(turn, token)
        else:
            # A holder who has left keeps the task, so that a hand-over of their tasks finds it.
            if token.holder and tasks.find_user(turn, token, token.holder):
                tasks.give_back(turn, token)
                if token.holder:  # A stand-in has left, and the task is their user's again.
                    return
            alerts.open(turn, token, tasks.nobody(turn, token, self.candidates))


@dataclass(frozen=True, kw_only=True)
class LoseSubject(TaskTrigger):
    """Cancel a task and open an incident, because the subject that it needs has been deleted."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        alerts.withdraw(turn, token)
        teardown.close_task(turn, token)
        incidents.halt(turn, token, tasks.no_subject(token.node))


@dataclass(frozen=True, kw_only=True)
class CompleteTask(TaskTrigger):
    """Answer a task with an outcome and form data, and let its token leave the node."""

    while_suspended = False

    outcome: str | None
    data: Variables
    for_the_story: Variables  # What the history keeps of its form.
    seen: SeenRecord
    facts: facts.Answered

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        # Data that is too large is refused now, before anything has changed.
        variables.check(turn, instance, self.data)
        if token.asks_an_approver and turn.host.subject_is_gone(instance):
            raise tasks.no_subject(token.node)
        ballots.cast(turn, token, self.by)
        facts.note_answer(turn, token, self.facts, self.outcome or None)
        del token.drafts
        seen = self.seen.copy()
        if label := turn.host.outcome_label(token, self.outcome):
            seen["outcome_label"] = label
        change = turn.delta.tasks.move(
            self.task_id,
            token,
            TaskStatus.COMPLETED,
            outcome=self.outcome or "",
            data=self.data,
            draft={},
            seen_record=seen,
            completed_by_id=self.by.key,
            completed_at=turn.now,
        )
        details = {"task": self.task_id, "outcome": self.outcome, **self.for_the_story}
        details["seen"] = masked_record(seen)
        if token.asks_an_approver:
            # The story shows an approver's answer to all participants.
            details["shared"] = True
        turn.record(token, EventKind.TASK_COMPLETED, self.by, **details)
        result = {"outcome": self.outcome, "by": self.by.key, "at": turn.now, "data": self.data}
        if self.by.stands_in_for:
            result["on_behalf_of"] = self.by.stands_in_for.key
            # The absent user is listed among those who have held the task.
            change.named.append(("held", str(self.by.stands_in_for.key)))
        tasks.note_who_answered(turn, token, self.by)
        if not (
            token.asks_an_approver and reapproval.begins_again(turn, token, result, self.facts)
        ):
            wait.answer(turn, token, self.outcome, result)
