"""A task: parked until a person completes it."""

from orchestra.graph.specs import TaskSpec
from orchestra.kernel import approvals, tasks
from orchestra.kernel.state import TokenState
from orchestra.kernel.turn import Turn


def start(turn: Turn, token: TokenState, node: TaskSpec) -> None:
    if node.approval:
        approvals.ask(turn, token, node)
    else:
        candidates, assignee = tasks.offer(turn, token, node)
        tasks.open(turn, token, node, candidates, assignee, tasks.due_time(turn, token, node))
