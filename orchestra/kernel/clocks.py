"""An instance's two hard clocks, and the work deadline that comes before them."""

from datetime import datetime, timedelta

from orchestra.kernel.state import Run


def set_up(
    run: Run, timeout: timedelta | None, run_timeout: timedelta | None, allowance: timedelta | None
) -> None:
    if timeout or run_timeout:
        overall = run.created_at + timeout if timeout else None
        run.remember(clocks={"overall": overall, "run": run_timeout, "allowance": allowance})
        _point(run, overall)


def reset(
    run: Run,
    overall: datetime | None,
    span: timedelta | None,
    allowance: timedelta | None,
    run_ends: datetime | None,
) -> None:
    """Give a live instance other clocks. `run_ends` is when its run clock of `span` runs out."""
    run.forget("clocks")
    if overall or span:
        run.remember(clocks={"overall": overall, "run": span, "allowance": allowance})
    _point(run, earliest(overall, run_ends))


def inherit(run: Run, predecessor: Run) -> None:
    """Keep the overall deadline and the allowance. The run clock starts again."""
    run.forget("clocks")
    if clocks := predecessor.memo.get("clocks"):
        run.remember(clocks=clocks)
    _point(run, overall_deadline(run))


def start(run: Run, now: datetime) -> None:
    """Start the run clock, as the instance leaves the queue."""
    if span := run.memo.get("clocks", {}).get("run"):
        _point(run, earliest(run.deadline, now + span))


def overall_deadline(run: Run) -> datetime | None:
    deadline: datetime | None = run.memo.get("clocks", {}).get("overall")
    return deadline


def allowance(run: Run) -> timedelta:
    return run.memo.get("clocks", {}).get("allowance") or timedelta()


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)


def overdue(run: Run, now: datetime) -> bool:
    return run.check_at is not None and run.check_at <= now


def _point(run: Run, deadline: datetime | None) -> None:
    run.deadline, run.check_at = deadline, deadline and deadline - allowance(run)
