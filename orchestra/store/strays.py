"""Closing tasks and incidents that have lost their token. The caller holds the family's lock."""

from uuid import UUID

from django.utils import timezone

from orchestra.core.kernel.vocabulary import LIVE_TASK, IncidentStatus, Resolution, TaskStatus
from orchestra.models import Incident, Task
from orchestra.store import invariants
from orchestra.store.transitions import StatusTransitions


def close(using: str, instance_id: UUID) -> None:
    """Cancel an instance's stray tasks, and resolve its stray incidents."""
    transitions = StatusTransitions(using)
    tasks = invariants.stray_tasks(using).filter(instance=instance_id)
    cancelled = {"status": TaskStatus.CANCELLED}
    transitions.move(Task, list(tasks.values_list("pk", flat=True)), LIVE_TASK, cancelled)
    incidents = invariants.stray_incidents(using).filter(instance=instance_id)
    resolved = {"status": IncidentStatus.RESOLVED, "resolution": Resolution.WITHDRAWN}
    transitions.move(
        Incident,
        list(incidents.values_list("pk", flat=True)),
        [IncidentStatus.OPEN],
        {**resolved, "resolved_at": timezone.now(), "open_claim": None},
    )
