"""Adding a node's durations to times. Any of them may count working time."""

from datetime import datetime, timedelta
from typing import Any

from orchestra.core.graph.specs import NodeSpec, TaskSpec, TimeoutSpec, TimerSpec
from orchestra.core.kernel.evaluation import evaluate
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.values.calendars import WorkingTime

Timed = TaskSpec | TimeoutSpec | TimerSpec


def later(turn: Turn, token: TokenState, node: NodeSpec, option: str, since: datetime) -> datetime:
    """Return `since` plus the duration in the node's field `option`, which may be working time."""
    assert isinstance(node, Timed)
    span: timedelta = getattr(node, option) or timedelta()
    if (working := node.working.get(option)) is None:
        return since + span

    def add(calendar: Any) -> datetime:
        return WorkingTime(calendar, span, working.unit).after(since, turn.host.zone)

    moment: datetime = evaluate(turn, token, working.calendar, add)
    return moment


def next_repeat(
    turn: Turn, token: TokenState, node: NodeSpec, option: str, last: datetime
) -> tuple[int, datetime]:
    """Return how many periods after `last` the next future repeat is, and its time.

    The period is in the node's field `option`, and may be working time.
    """
    assert isinstance(node, Timed)
    if option not in node.working:
        return next_elapsed(turn, getattr(node, option), last)
    count = 1
    due = later(turn, token, node, option, last)
    while due <= turn.now:
        count += 1
        due = later(turn, token, node, option, due)
    return count, due


def next_elapsed(turn: Turn, period: timedelta, last: datetime) -> tuple[int, datetime]:
    """Return how many plain periods after `last` the next future repeat is, and its time."""
    count = max(0, (turn.now - last) // period) + 1
    return count, last + count * period
