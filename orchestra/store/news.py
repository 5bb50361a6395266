"""The notices that a turn's delta calls for, as rows to insert with the rest of that delta."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, TypedDict
from uuid import UUID

from orchestra import conf
from orchestra.core.kernel import causes
from orchestra.core.kernel.delta import Delta, Event, Notification
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.vocabulary import EventKind, IncidentStatus, InstanceStatus, TaskStatus
from orchestra.core.values import Variables, storable_text
from orchestra.core.values.masking import MASK, masked
from orchestra.definition.catalogue import catalogue
from orchestra.models.fields import digest, new_id
from orchestra.models.notice import NoticeKind
from orchestra.models.presentation import shown_node
from orchestra.models.secret_items import secret_items_at
from orchestra.store.database import alias
from orchestra.store.sql.table import Columns
from orchestra.words import as_the_site

# A workflow asks for these itself, so they are mailed even if the site has no notifier.
ASKED_FOR = (NoticeKind.TASK_REMINDER, NoticeKind.NOTIFY)
MAX_TEXT = 100_000


class Details(TypedDict, total=False):
    """What a notice needs besides its instance, its task and its event."""

    actor: str  # The key of the user who caused it, and need not be told.
    delegation: UUID
    incident: UUID
    # Of `flow.notify`: the recipients' keys, the text in the site's language, and what it reads.
    to: list[str]
    text: str
    variables: Variables


def row(kind: NoticeKind, at: datetime, **columns: Any) -> Columns:
    id = new_id()
    return {"id": id, "news_id": id, "kind": kind.value, "created_at": at, "due_at": at, **columns}


def rows_for(delta: Delta) -> Iterator[Columns]:
    """Yield one row for each piece of news in a delta, however many people are to hear it."""
    for notification in delta.notifications:
        yield _about(notification.event, NoticeKind.NOTIFY, delta, data=snapshot(notification))
    for event in delta.events:
        if event.kind is EventKind.TASK_REMINDED:
            yield _about(event, NoticeKind.TASK_REMINDER, delta, task_id=event.data["task"])
    if not conf.notifiers():
        return
    if delta.tasks:
        yield from _withdrawals(delta)
        yield from _offers(delta)
    for event in delta.events:
        if event.kind is EventKind.COMMENTED:
            yield _about(event, NoticeKind.COMMENT, delta)
        elif event.kind is EventKind.FINISHED and _was_asked_for_by_form(event.instance):
            yield _about(event, NoticeKind.REQUEST_ENDED, delta)
    if conf.get("OPERATORS"):
        yield from _incidents(delta)
        yield from _failures(delta)


def _about(event: Event, kind: NoticeKind, delta: Delta, **columns: Any) -> Columns:
    return row(kind, delta.at, instance_id=event.instance.id, sequence=event.sequence, **columns)


def _offers(delta: Delta) -> Iterator[Columns]:
    """Yield a row for each task that is open after the turn, and has come to other people."""
    kinds = (EventKind.TASK_OPENED, EventKind.TASK_ASSIGNED, EventKind.TASK_UNCLAIMED)
    last_moves = {event.data["task"]: event for event in delta.events if event.kind in kinds}
    for id, event in last_moves.items():
        if delta.tasks[id].status in (TaskStatus.COMPLETED, TaskStatus.CANCELLED):
            continue
        kind = NoticeKind.TASK_OFFERED
        details: Details = {}
        if event.kind is EventKind.TASK_ASSIGNED:
            is_escalated = event.data.get("escalated")
            kind = NoticeKind.TASK_ESCALATED if is_escalated else NoticeKind.TASK_ASSIGNED
        elif event.kind is EventKind.TASK_UNCLAIMED and event.by.key is not None:
            details["actor"] = str(event.by.key)
        yield _about(event, kind, delta, task_id=id, data=details)


def _withdrawals(delta: Delta) -> Iterator[Columns]:
    """Yield a row for each task from an earlier turn that this turn has cancelled."""
    actors = {e.instance.root_id: str(e.by.key) for e in delta.events if e.by.key is not None}
    for change in delta.tasks.values():
        if change.status is TaskStatus.CANCELLED and not change.new:
            instance = change.token.instance
            details = {"actor": actors[instance.root_id]} if instance.root_id in actors else {}
            about = {"instance_id": instance.id, "task_id": change.id, "data": details}
            yield row(NoticeKind.TASK_WITHDRAWN, delta.at, **about)


def _was_asked_for_by_form(instance: InstanceState) -> bool:
    """Say whether an instance that has ended is a request, whose starter waits for the result."""
    if instance.parent_id or instance.status is InstanceStatus.CONTINUED:
        return False
    definition = catalogue.for_instance(instance)
    return definition is not None and definition.requests.start_form is not None


def _incidents(delta: Delta) -> Iterator[Columns]:
    """Yield one row, with a count, for each cause of the incidents that the turn has opened."""
    by_cause: dict[str, Columns] = {}
    for change in delta.incidents.values():
        if change.new and change.status is IncidentStatus.OPEN:
            instance = change.token.instance
            # Messages that differ, as by a customer's name, must not each send a notice.
            cause = digest(instance.tenant, change.fields["fingerprint"][: causes.ERROR_TYPE])
            if cause in by_cause:
                by_cause[cause]["count"] += 1
                continue
            about = {"instance_id": instance.id, "data": {"incident": change.id}}
            by_cause[cause] = row(
                NoticeKind.INCIDENT_OPENED, delta.at, cause=cause, count=1, **about
            )
    yield from by_cause.values()


def _failures(delta: Delta) -> Iterator[Columns]:
    """Yield a row for each root that has failed. A child's failure is its parent's to deal with."""
    for event in delta.events:
        instance = event.instance
        has_failed = event.kind is EventKind.FINISHED and instance.status is InstanceStatus.FAILED
        if has_failed and instance.parent_id is None:
            cause = digest(instance.tenant, instance.workflow, event.data.get("at", ""))
            yield _about(event, NoticeKind.INSTANCE_FAILED, delta, cause=cause)


def text_of(workflow: str, version: str, node: str) -> str:
    """Return the text of a `notify` node in the site's language, with its placeholders unfilled."""
    with as_the_site():
        return storable_text(shown_node(workflow, version, node).description, MAX_TEXT)


def snapshot(notification: Notification) -> Details:
    """Return what a `notify` node has to say. Secrets are masked here, so the row holds none."""
    event, to, text, variables, known_secrets = notification
    items = secret_items_at(alias(), event.instance.version_id, event.node, lambda: known_secrets)
    hidden = dict.fromkeys(items & variables.keys(), MASK)
    return {"to": to, "text": text, "variables": masked(variables) | hidden}
