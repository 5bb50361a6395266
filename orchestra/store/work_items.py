"""The writes for a delta's tasks and incidents."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Model

from orchestra import models
from orchestra.kernel.delta import Change, Changes, Delta
from orchestra.kernel.host import Candidates
from orchestra.kernel.vocabulary import (
    LIVE_TASK,
    IncidentStatus,
    Resolution,
    TaskStatus,
)
from orchestra.models.task import Candidate
from orchestra.store import legal_moves
from orchestra.store.rows import Columns
from orchestra.store.sql.statements import Delete, Insert, Update, Write, merged


def _moves(model: type[Model], changes: Changes, **also: Any) -> Iterator[Update]:
    return merged(
        [
            Update(
                model,
                [c.id],
                legal_moves.sources(model, c.status) or tuple(legal_moves.LEGAL[model]),
                _columns(c) | (also if c.status else {}),
                {},
                _moot(c),
            )
            for c in changes.values()
            if not c.new
        ]
    )


def _moot(change: Change) -> bool:
    """A task or an incident closed by hand must not keep its token from being withdrawn."""
    withdrawn = change.fields.get("resolution") is Resolution.WITHDRAWN
    return withdrawn or change.status is TaskStatus.CANCELLED


def _columns(change: Change) -> Columns:
    return {"status": change.status, **change.fields} if change.status else change.fields


def _new_row(delta: Delta, change: Change) -> Columns:
    token = change.token
    place = {"instance_id": token.run.id, "token_id": token.id, "node": change.node}
    return {"id": change.id, "created_at": delta.at, **place, **_columns(change)}


def tasks(delta: Delta) -> Iterator[Write]:
    for change in delta.tasks.values():
        if not change.new and "candidates" in change.fields:  # A migration has changed them.
            task = {"id": change.id, "status": change.status or TaskStatus.OPEN}
            yield Delete(Candidate, {"task_id": change.id})
            yield Insert(Candidate, list(_offers(task, change.fields.pop("candidates"))))
    yield from _moves(models.Task, delta.tasks)
    over = (TaskStatus.COMPLETED, TaskStatus.CANCELLED)
    if closed := [c.id for c in delta.tasks.values() if not c.new and c.status in over]:
        yield Update(Candidate, closed, (), {"live": False}, may_miss=True, key="task_id")
    opened = [change for change in delta.tasks.values() if change.new]
    new: list[Columns] = [_new_row(delta, c) | {"workflow": c.token.run.workflow} for c in opened]
    offers = [row for task in new for row in _offers(task, task.pop("candidates"))]
    yield Insert(models.Task, new)
    yield Insert(Candidate, offers)


def _offers(task: Columns, candidates: Candidates) -> Iterator[Columns]:
    named = {
        "anyone": [""] if candidates.anyone else [],
        "users": candidates.users,
        "groups": candidates.groups,
        "permission": [candidates.permission] if candidates.permission else [],
        "exclude": candidates.exclude,
    }
    for kind, values in named.items():
        for value in values:
            yield {
                "task_id": task["id"],
                "kind": kind,
                "value": value,
                "live": task["status"] in LIVE_TASK,
            }


def incidents(delta: Delta) -> Iterator[Write]:
    yield from _moves(models.Incident, delta.incidents, open_claim=None)
    opened = [
        _new_row(delta, c) | {"open_claim": c.token.id if c.status is IncidentStatus.OPEN else None}
        for c in delta.incidents.values()
        if c.new
    ]
    yield Insert(models.Incident, opened)
