"""Keeping a subject's `StageField` up to date, in the commit of the turn that changes the stage."""

from collections import defaultdict
from typing import NamedTuple

from orchestra.core.kernel.delta import Delta, Event
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.vocabulary import EventKind, InstanceStatus
from orchestra.definition import bindings
from orchestra.store import subjects, versions


class NewStage(NamedTuple):
    root: InstanceState
    stage: str


def note(using: str, delta: Delta) -> list[NewStage]:
    """Note its latest stage on each root, and return those whose subjects must be written.

    A subject with no `StageField` is left out, so that its turns pay nothing.
    """
    about_subjects = (one for one in delta.instances.values() if one.subject_type_id)
    roots = [one for one in about_subjects if not one.parent_id]
    if not (roots := [root for root in roots if subjects.stage_fields_of(using, root)]):
        return []
    events = defaultdict(list)
    for event in delta.events:
        events[event.instance.root_id].append(event)
    noted = (_note_on(using, delta, root, events[root.id]) for root in roots)
    return list(filter(None, noted))


def write(using: str, delta: Delta, *, holds_the_subjects: bool = True) -> None:
    """Write the stages that a turn changes, before its delta. A subject is locked before a root."""
    # In one order of subjects, and for each with its newest root last.
    for root, stage in sorted(note(using, delta), key=lambda new: _order(new.root)):
        if not holds_the_subjects:
            # Only the subject's lock keeps a newer instance from starting meanwhile.
            subjects.lock_or_read(using, root.subject_type_id, root.subject_id)
        subjects.set_stage(using, root, stage)


def _order(root: InstanceState) -> tuple[object, ...]:
    return root.subject_type_id, root.subject_id, root.created_at, root.id


def _note_on(using: str, delta: Delta, root: InstanceState, events: list[Event]) -> NewStage | None:
    """Follow a family's events, and return the root's stage if the subject must be told of it."""
    is_new = any(event.instance is root and event.sequence == 1 for event in events)
    stage = root.stage
    if is_new:
        predecessor = delta.instances.get(root.predecessor_id) if root.predecessor_id else None
        stage = _stage_at(using, root, root.entry) or (predecessor or root).stage
    for event in events:
        if event.kind is EventKind.NODE_ENTERED and event.instance.has_the_subject_of(root):
            stage = _stage_at(using, event.instance, event.node) or stage
    if has_moved := stage != root.stage:
        root.stage = stage
    if root.live:
        return NewStage(root, stage) if is_new or has_moved else None
    return NewStage(root, _final_stage(using, root)) if root in delta.ended else None


def _final_stage(using: str, root: InstanceState) -> str:
    """Return the stage of the end that a root has reached, or else its status."""
    # One branch may have reached an end before another failed, or before a cancellation.
    has_failed_there = root.status is InstanceStatus.FAILED and root.error_code
    ended_there = root.status is InstanceStatus.COMPLETED or has_failed_there
    return (_stage_at(using, root, root.end_node) if ended_there else "") or root.status.value


def _stage_at(using: str, instance: InstanceState, node: str) -> str:
    return bindings.stage(versions.load(using, instance.version_id), node)
