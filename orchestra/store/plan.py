"""Turning a turn's delta into inserts and guarded updates, in an order that constraints accept."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Model

from orchestra import models
from orchestra.core.kernel.delta import Author, Change, Changes, Delta
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.vocabulary import (
    LIVE_TOKEN,
    IncidentStatus,
    InstanceStatus,
    Resolution,
    Role,
    TaskStatus,
    TokenStatus,
)
from orchestra.models.candidate import Candidate
from orchestra.models.notice import PendingNotice
from orchestra.store import legal_moves, news, rows
from orchestra.store.rows import Columns
from orchestra.store.sql.statements import Delete, Insert, Update, UpdateEach, Write, merged


def writes_for(delta: Delta) -> Iterator[Write]:
    """Yield all the writes that store a turn's delta, in the order in which they must run."""
    created = [t for t in delta.tokens.values() if not t.stored and _needs_row(delta, t)]
    moved = [(t, u) for t in delta.tokens.values() if (u := _token_update(t))]
    touched = {token.instance.id for token in created} | {token.instance.id for token, _ in moved}
    yield from _instances(delta, touched)
    yield from merged([update for _, update in moved])
    yield Insert(
        models.Token, [{**rows.token_columns(t), "instance_id": t.instance.id} for t in created]
    )
    yield from _resources(delta)
    yield from _tasks(delta)
    yield from _incidents(delta)
    yield Insert(models.Event, list(_events(delta)))
    if notices := list(news.rows_for(delta)):
        yield Insert(PendingNotice, notices)


def _needs_row(delta: Delta, token: TokenState) -> bool:
    """Say whether a token that this turn created must be stored. Most finished ones need not."""
    if token.role is Role.ITEM and token.parent_id:
        parent = delta.tokens[token.parent_id]
        if parent.live or parent.at_failure:
            return True  # It holds its result until all the items are in.
    return token.live or token.keep


def _instances(delta: Delta, touched: set[Any]) -> Iterator[Write]:
    """Yield the writes to instances. `touched` has the ids of those whose tokens changed.

    Each update is guarded on the sequence number that was read, and increments that number.
    """
    updates = []
    for instance in delta.instances.values():
        if stored := instance.stored:
            changes = rows.changed(instance)
            same_claim = stored.live == instance.live and stored.unique_key == instance.unique_key
            if instance.unique_key and not same_claim:
                changes["live_claim"] = rows.live_claim(instance)
            if changes or instance.id in touched:
                instance.sequence = max(instance.sequence, stored.sequence + 1)
                changes["sequence"] = instance.sequence
                guard = {"sequence": stored.sequence}
                updates.append(
                    Update(models.Instance, [instance.id], [stored.status], changes, guard)
                )
    yield from merged(updates)
    new = [
        rows.instance_columns(instance)
        for instance in delta.instances.values()
        if not instance.stored
    ]
    yield Insert(models.Instance, new)


def _token_update(token: TokenState) -> Update | None:
    """Return the update for a stored token that has changed, guarded as its change requires."""
    if not (stored := token.stored):
        return None
    if not (changes := rows.changed(token)):
        return None
    if not stored.live:  # A withdrawn job has reported.
        return Update(models.Token, [token.id], [stored.status], changes, {"fence": stored.fence})
    # A worker leases a token and renews the lease without the family's lock. That must not fail the
    # guard of a cancellation, or of a change that leaves the token where it is.
    if token.status is TokenStatus.CANCELLED:
        return Update(models.Token, [token.id], LIVE_TOKEN, changes | {"due_at": token.due_at})
    if changes.keys() <= {"memo", "locals", "paused", "line"}:
        return Update(models.Token, [token.id], LIVE_TOKEN, changes)
    guard: Columns = {}
    if stored.status in (TokenStatus.READY, TokenStatus.RUNNING):
        guard["fence"] = stored.fence
        changes["due_at"] = token.due_at
    elif stored.due_at:
        guard["due_at"] = stored.due_at
    return Update(models.Token, [token.id], [stored.status], changes, guard)


def _resources(delta: Delta) -> Iterator[Update]:
    """Hand an ended instance's resources to its last successor, or mark them for release."""
    status = models.Resource.Status
    # Only an instance that has acquired or inherited a resource has a lineage.
    holders = [instance for instance in delta.ended if instance.resource_lineage is not None]
    successors = {one.predecessor_id: one for one in delta.instances.values()} if holders else {}
    for holder in holders:
        # The successor may have ended in this turn too. A second update could not pass the rows on,
        # since the writes of one statement do not see each other's changes.
        last = holder
        while last.status is InstanceStatus.CONTINUED and last.id in successors:
            last = successors[last.id]
        changes: Columns = {"instance_id": last.id}
        if not last.live:
            changes |= {"status": status.RELEASING, "due_at": delta.at}
        held = [status.ACQUIRING, status.HELD]
        yield Update(models.Resource, [holder.id], held, changes, may_miss=True, key="instance_id")


def _events(delta: Delta) -> Iterator[Columns]:
    for instance, sequence, kind, node, by, data, _ in delta.events:
        yield {
            "instance_id": instance.id,
            "sequence": sequence,
            "kind": kind,
            "node": node,
            "at": delta.at,
            "actor_id": by.key,
            "actor_name": by.name,
            "data": _with_author(data, by),
        }


def _with_author(data: Columns, by: Author) -> Columns:
    """Add the author's reason, and the user they stood in for, to an event's data."""
    if by.reason:
        data = {**data, "reason": by.reason}
    if other := by.stands_in_for:
        data = {**data, "on_behalf_of": other.name, "on_behalf_of_id": other.key}
    return data


def _guarded_updates(model: type[Model], changes: Changes, **also: Any) -> list[UpdateEach]:
    """Return the updates of stored tasks or incidents. `also` is set with any change of status."""
    return merged(
        [
            Update(
                model,
                [c.id],
                legal_moves.sources(model, c.status) or tuple(legal_moves.LEGAL[model]),
                _columns(c) | (also if c.status else {}),
                {},
                _may_miss(c),
            )
            for c in changes.values()
            if not c.new and _columns(c)
        ]
    )


def _may_miss(change: Change) -> bool:
    """Say whether a change may match no row.

    A task or an incident that was closed by hand must not keep its token from being withdrawn.
    """
    withdrawn = change.fields.get("resolution") is Resolution.WITHDRAWN
    return withdrawn or change.status is TaskStatus.CANCELLED


def _columns(change: Change) -> Columns:
    """Return the columns that a change to a task or an incident sets, with any new status."""
    return {"status": change.status, **change.fields} if change.status else change.fields


def _new_row(delta: Delta, change: Change) -> Columns:
    """Return the row to insert for a task or an incident that the turn has created."""
    token = change.token
    place = {"instance_id": token.instance.id, "token_id": token.id, "node": change.node}
    return {"id": change.id, "created_at": delta.at, **place, **_columns(change)}


def _tasks(delta: Delta) -> Iterator[Write]:
    """Yield the writes to tasks, and to the `Candidate` rows that say who may act on them."""
    changes = delta.tasks.values()
    stored = [change for change in changes if not change.new]
    for change in stored:
        if change.candidates:  # A migration has changed them.
            yield Delete(Candidate, {"task_id": change.id, "kind__in": Candidate.OFFER_KINDS})
        if change.changed_hands:
            kinds = ["held_for"] if change.keeps_claim else ["held_for", "claimant"]
            yield Delete(Candidate, {"task_id": change.id, "kind__in": kinds})
    yield from _guarded_updates(models.Task, delta.tasks)
    if closed := [change.id for change in stored if _is_closed(change)]:
        yield Update(Candidate, closed, (), {"live": False}, may_miss=True, key="task_id")
    new = [_new_row(delta, c) | {"workflow": c.token.instance.workflow} for c in changes if c.new]
    yield Insert(models.Task, new)
    yield Insert(Candidate, [row for change in changes for row in _candidate_rows(change)])


def _is_closed(change: Change) -> bool:
    return change.status in (TaskStatus.COMPLETED, TaskStatus.CANCELLED)


def _candidate_rows(change: Change) -> Iterator[Columns]:
    """Yield the `Candidate` rows that say who may act on a task, or who has held it."""
    named = list(change.named)
    if candidates := change.candidates:
        named += [("users", key) for key in candidates.users]
        named += [("groups", name) for name in candidates.groups]
        named += [("exclude", key) for key in candidates.exclude]
        if candidates.permission:
            named.append(("permission", candidates.permission))
        if candidates.anyone:
            named.append(("anyone", ""))
    for kind, value in named:
        yield {"task_id": change.id, "kind": kind, "value": value, "live": not _is_closed(change)}


def _incidents(delta: Delta) -> Iterator[Write]:
    """Yield the writes to incidents.

    The unique column `open_claim` has the token's id while an incident is open, so that a token has
    at most one open incident.
    """
    yield from _guarded_updates(models.Incident, delta.incidents, open_claim=None)
    opened = [
        _new_row(delta, c) | {"open_claim": c.token.id if c.status is IncidentStatus.OPEN else None}
        for c in delta.incidents.values()
        if c.new
    ]
    yield Insert(models.Incident, opened)
