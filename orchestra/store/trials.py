"""The rows of saved trials, and those that a trial writes and rolls back."""

from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from orchestra.core.kernel.delta import Delta
from orchestra.definition.definitions import Definition
from orchestra.models import Design, WorkflowVersion
from orchestra.models.design import Trial
from orchestra.models.fields import new_id
from orchestra.store import versions
from orchestra.store.transitions import StatusTransitions


def of(using: str, design: Design) -> QuerySet[Trial]:
    return Trial.objects.using(using).filter(design=design.pk).order_by("name", "pk")


def insert(using: str, design: Design, name: str, script: str) -> None:
    row = {"id": new_id(), "design_id": design.pk, "name": name, "script": script}
    StatusTransitions(using).insert(Trial, [row | {"saved_at": timezone.now()}])


def erase(using: str, design: Design, id: UUID) -> None:
    StatusTransitions(using).erase(Trial.objects.filter(design=design.pk, pk=id))


def add_version(using: str, definition: Definition) -> None:
    """Insert the version of a trial, whose transaction must be rolled back."""
    row = versions.next_row(using, definition.graph, definition)
    # With the design's own tenant, the row would take the number that a publish is waiting for.
    StatusTransitions(using).insert(WorkflowVersion, [row | {"tenant": row["hash"]}])


def write_turn(using: str, delta: Delta) -> None:
    """Write a trial's turn. Unlike a real one, it sets no subject's stage and posts no message."""
    StatusTransitions(using).commit(delta)
