"""Checks on a workflow's clocks and lane."""

from collections.abc import Iterator
from datetime import timedelta

from orchestra.core import expressions
from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.graph.problems import Problem
from orchestra.core.values.mistakes import Mistake, show
from orchestra.definition.options import Lane

SECOND = timedelta(seconds=1)


def allowance_fault(allowance: timedelta | None, *timeouts: timedelta | None) -> str | None:
    """Return a sentence on what is wrong with a `cleanup_allowance`, or None if it is valid.

    The allowance is the last part of each timeout, which is reserved for the workflow's cleanup.
    """
    if allowance is None:
        return None
    if allowance % SECOND or not SECOND <= allowance <= SECOND * 86_400:
        return "cleanup_allowance must be 1 to 86,400 whole seconds."
    if not any(timeouts):
        return "cleanup_allowance needs a timeout or a run_timeout."
    if any(timeout and allowance >= timeout for timeout in timeouts):
        return "cleanup_allowance must be shorter than each timeout."
    return None


def check_lane(lane: object) -> Iterator[Problem]:
    """Yield a problem for each mistake in a workflow's `lane=`: its limit, name or key."""
    if not isinstance(lane, Lane) or type(lane.limit) is not int or lane.limit < 1:
        yield Problem("", f"{show(lane)} is no lane.", "Give Lane(limit), with a limit above 0.")
        return
    # A lane with no name takes its workflow's, so any valid text will do for the check.
    name = lane.name or "lane"
    if not (isinstance(name, str) and name.isprintable() and len(name) <= MAX_NAME):
        yield Problem("", f"{show(name)} cannot name a lane.", "Give printable text.")
    if lane.key is not None and not callable(lane.key):
        try:
            expressions.checked(str(lane.key))
        except Mistake as mistake:
            yield Problem("", f"The lane has a bad key: {mistake}.", mistake.hint)
