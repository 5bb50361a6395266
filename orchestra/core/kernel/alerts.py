"""The incident of a task that nobody can do.

The incident is on a watcher under the task's token, whose `duty` is "alert". The task itself stays
open, so that an operator has only to assign it.
"""

from datetime import datetime

from orchestra.core.graph.specs import TaskSpec
from orchestra.core.kernel import incidents, teardown, times
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import Role, TokenStatus, Wait


def open(turn: Turn, task: TokenState, fault: Fault) -> None:
    """Open an incident beside a task, unless one about who is to do the task is open already."""
    if not _watchers(turn, task):
        incidents.halt(turn, add_watcher(turn, task, "alert"), fault)


def resolve(turn: Turn, task: TokenState) -> None:
    """Resolve a task's incidents about who is to do it, including that of a failed escalation."""
    teardown.withdraw(turn, _watchers(turn, task))


def withdraw(turn: Turn, task: TokenState) -> None:
    """Withdraw a task's alert, and leave the incident of a failed escalation open."""
    teardown.withdraw(turn, [one for one in _watchers(turn, task) if one.duty == "alert"])


def task_of(turn: Turn, token: TokenState) -> TokenState | None:
    """Return the token of the task that `token` is the alert for, or None if it is no alert."""
    return turn.tree.parent(token) if token.duty == "alert" else None


def add_watcher(
    turn: Turn, task: TokenState, duty: str, due_at: datetime | None = None
) -> TokenState:
    """Park a new watcher under a task's token, to do `duty` at `due_at`."""
    watcher = turn.spawn(task, task.node, role=Role.WATCHER)
    watcher.duty = duty
    watcher.watched_task_id = task.task_id
    watcher.wait(TokenStatus.PARKED, Wait.TIMER, due_at)
    return watcher


def _watchers(turn: Turn, task: TokenState) -> list[TokenState]:
    """Return a task's alert, and its escalation if that has failed."""
    if turn.tree.is_leaf(task):
        return []
    return [
        watcher
        for watcher in turn.tree.children(task, Role.WATCHER)
        if watcher.duty == "alert"
        or (watcher.duty == "escalate" and watcher.status is TokenStatus.ERROR)
    ]


def next_reminder(turn: Turn, token: TokenState, node: TaskSpec) -> datetime | None:
    """Return when a task that opens now is first due a reminder, or None if it gets none."""
    return times.later(turn, token, node, "remind", turn.now) if node.remind else None


def remind_at(turn: Turn, task: TokenState, due_at: datetime | None) -> None:
    """Give a task a reminder, or with None no reminder, in place of any that it has."""
    watchers = turn.tree.children(task, Role.WATCHER)
    teardown.withdraw(turn, [watcher for watcher in watchers if watcher.duty == "remind"])
    if due_at:
        add_watcher(turn, task, "remind", due_at)
