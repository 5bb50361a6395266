"""A task: parked until a person completes it."""

from orchestra.core.graph.specs import TaskSpec
from orchestra.core.kernel import alerts, approvals, tasks
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn


def start(turn: Turn, token: TokenState, node: TaskSpec) -> None:
    if node.approval:
        approvals.ask(turn, token, node)
        return
    alerts.withdraw(turn, token)  # After a redrive, the token has the alert of its last task.
    candidates, assignee, fault = tasks.offer(turn, token, node)
    reminder = alerts.next_reminder(turn, token, node)
    tasks.open(turn, token, node, candidates, assignee, tasks.due_time(turn, token, node))
    if reminder:
        alerts.remind_at(turn, token, reminder)
    if fault:
        alerts.open(turn, token, fault)
