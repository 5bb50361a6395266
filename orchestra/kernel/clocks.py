"""An instance's two hard deadlines, and the work deadline that comes before the earlier of them."""

from datetime import datetime, timedelta

from orchestra.kernel.state import Run


def set_up(
    run: Run, timeout: timedelta | None, run_timeout: timedelta | None, allowance: timedelta | None
) -> None:
    """Give a new instance its clocks. The run clock waits for `start`."""
    overall = run.created_at + timeout if timeout else None
    reset(run, overall, run_timeout, allowance, run_ends=None)


def reset(
    run: Run,
    overall: datetime | None,
    run_timeout: timedelta | None,
    allowance: timedelta | None,
    run_ends: datetime | None,
) -> None:
    """Replace an instance's clocks. `run_ends` is when a run clock that has started ends."""
    del run.clocks
    if overall or run_timeout:
        run.overall_deadline = overall
        run.run_timeout = run_timeout
        run.cleanup_allowance = allowance
    if run_ends:
        run.run_deadline = run_ends
    _set_deadline(run, earliest(overall, run_ends))


def inherit(run: Run, predecessor: Run) -> None:
    """Keep the overall deadline and the allowance. The run clock starts again."""
    del run.clocks
    run.copy_from(predecessor, Run.clocks)
    del run.run_deadline
    _set_deadline(run, run.overall_deadline)


def start(run: Run, now: datetime) -> None:
    """Start the run clock, as the instance leaves the queue."""
    if run.run_timeout:
        run.run_deadline = now + run.run_timeout
        _set_deadline(run, earliest(run.deadline, run.run_deadline))


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)


def overdue(run: Run, now: datetime) -> bool:
    return run.check_at is not None and run.check_at <= now


def _set_deadline(run: Run, deadline: datetime | None) -> None:
    run.deadline = deadline
    run.check_at = deadline - (run.cleanup_allowance or timedelta()) if deadline else None
