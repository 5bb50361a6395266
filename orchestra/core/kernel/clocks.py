"""An instance's deadlines.

There are two hard deadlines: the overall one counts from creation, and the run deadline from
leaving the queue. `instance.deadline` is the earlier. Work stops before it, at `check_at`, which
leaves the cleanup its allowance of time.
"""

from datetime import datetime, timedelta

from orchestra.core.kernel.state import InstanceState


def set_up(
    instance: InstanceState,
    timeout: timedelta | None,
    run_timeout: timedelta | None,
    allowance: timedelta | None,
) -> None:
    """Give a new instance its time limits. The run timeout begins to count only at `start`."""
    overall = instance.created_at + timeout if timeout else None
    reset(instance, overall, run_timeout, allowance, run_ends=None)


def reset(
    instance: InstanceState,
    overall: datetime | None,
    run_timeout: timedelta | None,
    allowance: timedelta | None,
    run_ends: datetime | None,
) -> None:
    """Replace an instance's clocks. `run_ends` is when a run clock that has started ends."""
    # `clocks` is one note that holds `overall_deadline`, `run_timeout`, `run_deadline` and
    # `cleanup_allowance`, so this clears all four.
    del instance.clocks
    if overall or run_timeout:
        instance.overall_deadline = overall
        instance.run_timeout = run_timeout
        instance.cleanup_allowance = allowance
    if run_ends:
        instance.run_deadline = run_ends
    _set_deadline(instance, earliest(overall, run_ends))


def inherit(instance: InstanceState, predecessor: InstanceState) -> None:
    """Give a successor its predecessor's time limits and overall deadline, but no run deadline.

    `instance` is the successor: the instance that continues or redrives `predecessor`.
    """
    # `clocks` is one note that holds both deadlines, the run timeout and the cleanup's allowance.
    del instance.clocks
    instance.copy_from(predecessor, InstanceState.clocks)
    del instance.run_deadline
    _set_deadline(instance, instance.overall_deadline)


def start(instance: InstanceState, now: datetime) -> None:
    """Start the run clock, as the instance leaves the queue."""
    if instance.run_timeout:
        instance.run_deadline = now + instance.run_timeout
        _set_deadline(instance, earliest(instance.deadline, instance.run_deadline))


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)


def overdue(instance: InstanceState, now: datetime) -> bool:
    """Say whether the time for the instance's work, or for its cleanup, is up."""
    return instance.check_at is not None and instance.check_at <= now


def _set_deadline(instance: InstanceState, deadline: datetime | None) -> None:
    """Set the hard deadline, and set `check_at` earlier than that by the cleanup's allowance."""
    instance.deadline = deadline
    instance.check_at = deadline - (instance.cleanup_allowance or timedelta()) if deadline else None
