"""What the sweeps keep between runs: their records, and how far each schedule has been served."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from django.db import IntegrityError
from django.db.models import Model

from orchestra.models import Sweep
from orchestra.models.sweep import ScheduleMark
from orchestra.store.database import transact, write_alone
from orchestra.store.sql.table import Columns, table
from orchestra.store.transitions import StatusTransitions


def cursor(using: str, name: str) -> Any:
    """Return the position at which a sweep resumes. The first call inserts the sweep's row."""
    for record in table(Sweep, using).select(["cursor"], {"pk": name}):
        return record["cursor"]
    _insert_unless_there(using, Sweep, {"name": name})
    return None


def record_run(using: str, name: str, columns: Columns) -> None:
    write_alone(using, lambda: StatusTransitions(using).note(Sweep, name, columns))


def add_schedule(using: str, workflow: str, schedule: str, served_until: datetime) -> None:
    """Insert a workflow's schedule mark, unless it has one. Times up to `served_until` are done."""
    mark = {"workflow": workflow, "schedule": schedule, "served_until": served_until}
    _insert_unless_there(using, ScheduleMark, mark)


def mark_served(using: str, workflow: str, schedule: str, until: datetime) -> None:
    """Record that a workflow's schedule needs no more instances for times up to `until`."""
    changes = {"schedule": schedule, "served_until": until}
    write_alone(using, lambda: StatusTransitions(using).note(ScheduleMark, workflow, changes))


def forget_schedule(using: str, workflow: str) -> None:
    mark = ScheduleMark.objects.filter(pk=workflow)
    write_alone(using, lambda: StatusTransitions(using).erase(mark))


def _insert_unless_there(using: str, model: type[Model], row: Columns) -> None:
    # The error means that the row exists, as when another process has just inserted it.
    with suppress(IntegrityError):
        transact(using, lambda: StatusTransitions(using).insert(model, [row]))
