"""Giving a failed instance a successor that resumes where it stood."""

from dataclasses import replace

from django.utils import timezone

from orchestra.definition.registry import find
from orchestra.engine import aftermath
from orchestra.engine.arguments import By, Id, author
from orchestra.engine.host import DatabaseHost
from orchestra.engine.queueing import enqueue
from orchestra.engine.starting import commit_start, launch
from orchestra.engine.targets import locate
from orchestra.exceptions import Conflict
from orchestra.kernel import clocks
from orchestra.kernel.notes import InstanceNotes
from orchestra.kernel.state import Run
from orchestra.kernel.triggers.base import name_of
from orchestra.kernel.vocabulary import RunStatus
from orchestra.models import Instance
from orchestra.models.fields import new_id
from orchestra.store import locks
from orchestra.store.database import owns_transaction


def redrive(instance: Instance | Id, *, by: By = None, reason: str = "") -> Instance:
    """Start the one successor of a failed instance. It repeats no step that finished."""
    target, who = locate(Instance, instance), author(by, reason)
    using, owned = target.using, owns_transaction(target.using)
    if target.id != target.family.root_id:
        raise Conflict("A child is not redriven. Retry the incident on its parent.")

    def first_turn() -> Instance:
        old, subject = locks.lock_family(using, target.family, locks.Patience.FULL)
        if refusal := _refusal(using, old):
            raise Conflict(f"{name_of(old)} cannot be redriven: {refusal}.")
        new = _successor(old)
        enqueue(using, new, find(old.workflow).lane)
        return launch(DatabaseHost(using, new, subject, owned=owned), who)

    successor = commit_start(using, first_turn)
    aftermath.refresh(using, target.refresh)
    return successor


def _refusal(using: str, run: Run) -> str | None:
    if run.status is not RunStatus.FAILED:
        return f"it is {run.status}, not failed"
    children = Instance.objects.using(using).filter(root=run.id, status=RunStatus.CANCELLED)
    stopped = [(run.cleanup_outcome, InstanceNotes(run.memo))]
    for outcome, memo in children.values_list("cleanup_outcome", "memo"):
        if (notes := InstanceNotes(memo)).redrivable:  # It was stopped by this failure.
            stopped.append((outcome, notes))
    for outcome, notes in stopped:
        if outcome or notes.resource_lineage:
            return "it or a child has cleaned up after itself, or given up its resources"
        if notes.abandoned_a_step:
            return "it or a child left a step running"
    if (deadline := run.overall_deadline) and deadline <= timezone.now():
        return "its overall deadline has passed"
    if run.successor_purged or Instance.objects.using(using).filter(predecessor=run.id).exists():
        return "it has a successor already"
    return None


def _successor(old: Run) -> Run:
    id = new_id()
    new = replace(
        old,
        id=id,
        root_id=id,
        predecessor_id=old.id,
        stored=None,
        memo={},
        status=RunStatus.RUNNING,
        sequence=0,
        idempotency_key="",
        created_at=timezone.now(),
        ended_at=None,
        end_node=old.end_node if old.branch_ended else "",
    )
    clocks.inherit(new, old)
    return new
