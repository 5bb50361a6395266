"""What a seal covers: an event, with its task if the event is an answer.

Stored seals depend on which events are sealed and on what goes into each digest, so neither may
change. JSON is digested as it is stored. Decoding would fail on damaged data, and would make a
digest depend on this machine's time zone rules.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from orchestra.core.kernel.vocabulary import EventKind
from orchestra.core.values.masking import MASK
from orchestra.models import Event, Task
from orchestra.store.database import chunks
from orchestra.store.seals.keys import Key

# An operator's command, a signed link or the site's code may cause these with no actor.
_ALWAYS_SEALED = (
    EventKind.STARTED,
    EventKind.FINISHED,
    EventKind.CANCEL_REQUESTED,
    EventKind.SUSPENDED,
    EventKind.RESUMED,
    EventKind.MIGRATED,
    EventKind.VARIABLES_SET,
    EventKind.TOKEN_MOVED,
    EventKind.CALLS_SET_ASIDE,
    EventKind.TASK_ASSIGNED,
    EventKind.TASK_CLAIMED,
    EventKind.TASK_UNCLAIMED,
    EventKind.TASK_COMPLETED,
    EventKind.APPROVER_ADDED,
    EventKind.ROUND_RESTARTED,
    EventKind.FACTS_CHANGED,
    EventKind.COMMENTED,
    EventKind.RESCHEDULED,
    EventKind.RELEASE_REQUESTED,
    EventKind.SIGNALLED,
    EventKind.INCIDENT_RESOLVED,
)
_IS_SEALABLE = (
    Q(kind__in=[kind.value for kind in _ALWAYS_SEALED]) | Q(actor__isnull=False) | ~Q(actor_name="")
)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


class Digests(NamedTuple):
    event_digest: str = ""
    actor_digest: str = ""
    task_digest: str = ""


@dataclass(slots=True)
class AnsweredTask:
    id: UUID
    instance_id: UUID
    node: str
    status: str
    outcome: str
    completed_by: Any
    completed_at: datetime | None
    data: Any
    seen_record: Any


@dataclass(slots=True)
class Entry:
    """An event, with the columns of its instance and task that are sealed with it."""

    id: int
    instance_id: UUID
    sequence: int
    kind: str
    node: str
    at: datetime
    actor_id: Any
    actor_name: str
    root_id: UUID
    workflow: str
    tenant: str
    subject_id: str
    status: str
    ended_at: datetime | None
    data: Any
    task: AnsweredTask | None = None

    @property
    def is_answer(self) -> bool:
        return self.kind == EventKind.TASK_COMPLETED

    def digests(self, key: Key) -> Digests:
        # `forget` clears an event's actor, but leaves the task's while the instance is live.
        actor = self.actor_id
        if actor is None and self.task:
            actor = self.task.completed_by
        return Digests(self.event_digest(key), self.actor_digest(key, actor), self.task_digest(key))

    def event_digest(self, key: Key) -> str:
        instance: list[object] = []
        if self.kind == EventKind.STARTED:
            instance = [self.workflow, self.tenant, self.subject_id]
            if self.root_id != self.instance_id:  # A child's answers are told in its root's story.
                instance.append(self.root_id.hex)
        elif self.kind == EventKind.FINISHED:
            instance = [self.status, milliseconds(self.ended_at)]
        return key.digest(
            "event",
            self.instance_id.hex,
            self.sequence,
            self.kind,
            self.node,
            milliseconds(self.at),
            self.actor_name.strip(),  # As `loaddata` does with XML.
            self.data,
            instance,
        )

    def actor_digest(self, key: Key, actor: Any) -> str:
        """Digest a user's key. The result differs for each event, so the chain links no two."""
        if actor is None:
            return ""
        return key.digest("actor", self.instance_id.hex, self.sequence, str(actor))

    def task_digest(self, key: Key) -> str:
        if (task := self.task) is None:
            return ""
        return key.digest(
            "task",
            task.id.hex,
            task.instance_id.hex,
            task.node,
            task.status,
            task.outcome,
            milliseconds(task.completed_at),
            task.data,
            task.seen_record,
        )

    def event_matches(self, key: Key, sealed: Digests) -> bool:
        return self.event_digest(key) == sealed.event_digest and self.actor_digest(
            key, self.actor_id
        ) in ("", sealed.actor_digest)

    def task_matches(self, key: Key, sealed: Digests) -> bool:
        completed_by = self.task.completed_by if self.task else None
        return self.task_digest(key) == sealed.task_digest and self.actor_digest(
            key, completed_by
        ) in ("", sealed.actor_digest)

    def task_agrees(self) -> bool:
        """Say whether an answer's task says what its event says. This needs no seal."""
        if not self.is_answer:
            return True
        if (task := self.task) is None:
            return False
        return (
            task.instance_id == self.instance_id
            and task.status == Task.Status.COMPLETED
            and task.outcome == (self.data.get("outcome") or "")
            and (None in (self.actor_id, task.completed_by) or task.completed_by == self.actor_id)
            and _is_masked_copy(self.data.get("seen"), task.seen_record)
        )


def milliseconds(moment: datetime | None) -> int | None:
    """Count the milliseconds since 1970. `dumpdata` keeps no more of a time than that."""
    return None if moment is None else (moment - _EPOCH) // _MILLISECOND


def sealable(using: str) -> QuerySet[Event]:
    """Find the events that get a seal: starts, ends, and what people and operators did."""
    return Event.objects.using(using).filter(_IS_SEALABLE).order_by()


def load(events: QuerySet[Event]) -> list[Entry]:
    """Read some events as entries, in no order."""
    rows = events.order_by().values_list(
        "pk",
        "instance_id",
        "sequence",
        "kind",
        "node",
        "at",
        "actor",
        "actor_name",
        "instance__root",
        "instance__workflow",
        "instance__tenant",
        "instance__subject_id",
        "instance__status",
        "instance__ended_at",
        Cast("data", TextField()),
    )
    entries = [Entry(*row[:-1], parsed(row[-1])) for row in rows]  # type: ignore[call-arg]
    answers = [
        (entry, task_id(entry.data.get("task")))
        for entry in entries
        if entry.is_answer and isinstance(entry.data, dict)
    ]
    tasks = {task.id: task for task in _tasks(events.db, {id for _, id in answers if id})}
    for entry, id in answers:
        entry.task = tasks.get(id) if id else None
    return entries


def task_id(stored: object) -> UUID | None:
    """Read the id in an event's `task`, or return None if it is none."""
    with suppress(ValueError):
        return UUID(str(stored.get("$uuid") if isinstance(stored, dict) else stored))
    return None


def _tasks(using: str, ids: Iterable[UUID]) -> Iterable[AnsweredTask]:
    columns = ("pk", "instance_id", "node", "status", "outcome", "completed_by", "completed_at")
    texts = (Cast("data", TextField()), Cast("seen_record", TextField()))
    for chunk in chunks(ids):
        rows = Task.objects.using(using).filter(pk__in=chunk).values_list(*columns, *texts)
        for *row, data, seen in rows:
            yield AnsweredTask(*row, parsed(data), parsed(seen))  # type: ignore[call-arg]


def parsed(text: str | None) -> Any:
    """Parse stored JSON. Text that cannot be parsed stands for itself."""
    try:
        return text and json.loads(text)
    except (ValueError, RecursionError):
        return text


def _is_masked_copy(copy: Any, whole: Any) -> bool:
    """Say whether `copy` is `whole` with some parts masked, whatever `MASK` was at the time."""
    if isinstance(copy, dict) and isinstance(whole, dict):
        # A masked fact also loses its text.
        return whole.keys() - {"text"} <= copy.keys() <= whole.keys() and all(
            _is_masked_copy(item, whole[name]) for name, item in copy.items()
        )
    if isinstance(copy, list) and isinstance(whole, list):
        return len(copy) == len(whole) and all(map(_is_masked_copy, copy, whole))
    return copy in (whole, MASK)
