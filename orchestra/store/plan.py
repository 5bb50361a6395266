"""A delta as a list of inserts and guarded updates, in an order that constraints accept."""

from collections.abc import Iterator
from typing import Any

from orchestra import models
from orchestra.kernel.delta import Delta
from orchestra.kernel.state import Token
from orchestra.kernel.vocabulary import (
    LIVE_TOKEN,
    Role,
    RunStatus,
    TokenStatus,
)
from orchestra.store import rows, work_items
from orchestra.store.rows import Columns
from orchestra.store.sql.statements import Insert, Update, Write, merged


def plan(delta: Delta) -> Iterator[Write]:
    born = [t for t in delta.tokens.values() if not t.stored and _needs_row(delta, t)]
    moved = [(t, u) for t in delta.tokens.values() if (u := _token_update(t))]
    touched = {token.run.id for token in born} | {token.run.id for token, _ in moved}
    yield from _runs(delta, touched)
    yield from merged([update for _, update in moved])
    yield Insert(models.Token, [{**rows.token_columns(t), "instance_id": t.run.id} for t in born])
    yield from _resources(delta)
    yield from work_items.tasks(delta)
    yield from work_items.incidents(delta)
    yield Insert(models.Event, list(_events(delta)))


def _needs_row(delta: Delta, token: Token) -> bool:
    if token.role is Role.ITEM and token.parent_id:
        parent = delta.tokens[token.parent_id]
        if parent.live or parent.at_failure:
            return True  # It holds its result until all the items are in.
    return token.live or token.keep


def _runs(delta: Delta, touched: set[Any]) -> Iterator[Write]:
    for run in delta.runs.values():
        if stored := run.stored:
            changes = rows.changed(run)
            if (stored.live, stored.unique_key) != (run.live, run.unique_key) and run.unique_key:
                changes["live_claim"] = rows.live_claim(run)
            if changes or run.id in touched:
                changes["sequence"] = run.sequence = max(run.sequence, stored.sequence + 1)
                guard = {"sequence": stored.sequence}
                yield Update(models.Instance, [run.id], [stored.status], changes, guard)
    new = [rows.run_columns(run) for run in delta.runs.values() if not run.stored]
    yield Insert(models.Instance, new)


def _token_update(token: Token) -> Update | None:
    if not (stored := token.stored):
        return None
    if not (changes := rows.changed(token)):
        return None
    if not stored.live:  # A withdrawn job has reported.
        return Update(models.Token, [token.id], [stored.status], changes, {"fence": stored.fence})
    # A worker claims a token and extends its lease without the lock. That must not make a
    # teardown miss, nor a note that leaves the token where it is.
    if token.status is TokenStatus.CANCELLED:
        return Update(models.Token, [token.id], LIVE_TOKEN, changes | {"due_at": token.due_at})
    if changes.keys() <= {"memo", "locals", "paused"}:
        return Update(models.Token, [token.id], LIVE_TOKEN, changes)
    guard: Columns = {}
    if stored.status in (TokenStatus.READY, TokenStatus.RUNNING):
        guard["fence"] = stored.fence
        changes["due_at"] = token.due_at
    elif stored.due_at:
        guard["due_at"] = stored.due_at
    return Update(models.Token, [token.id], [stored.status], changes, guard)


def _resources(delta: Delta) -> Iterator[Update]:
    """Hand an ended instance's resources to its successor, or mark them for release."""
    status = models.Resource.Status
    successors = {run.predecessor_id: run.id for run in delta.runs.values()}
    for run in delta.ended:
        if run.resource_lineage is not None:
            changes: Columns = {"status": status.RELEASING, "due_at": delta.at}
            if run.status is RunStatus.CONTINUED and run.id in successors:
                changes = {"instance_id": successors[run.id]}
            held = [status.ACQUIRING, status.HELD]
            yield Update(models.Resource, [run.id], held, changes, may_miss=True, key="instance_id")


def _events(delta: Delta) -> Iterator[Columns]:
    for run, sequence, kind, node, by, data in delta.events:
        yield {
            "instance_id": run.id,
            "sequence": sequence,
            "kind": kind,
            "node": node,
            "at": delta.at,
            "actor_id": by.key,
            "actor_name": by.name,
            "data": {**data, "reason": by.reason} if by.reason else data,
        }
