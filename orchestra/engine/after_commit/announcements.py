"""Telling the outside what a turn has committed: logs, workers and signal receivers."""

import logging
from collections import Counter
from collections.abc import Iterable
from uuid import UUID

from django.db.models import Model
from django.dispatch import Signal

from orchestra import log, signals
from orchestra.core.kernel import partitions
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.vocabulary import LIVE_TASK, EventKind, IncidentStatus, TokenStatus
from orchestra.engine import wake
from orchestra.engine.wake import endings
from orchestra.models import Incident, Instance, Task
from orchestra.store.database import chunks

_LEVELS = {
    EventKind.NODE_ENTERED: logging.DEBUG,
    EventKind.STEP_FAILED: logging.WARNING,
    EventKind.REQUEST_REFUSED: logging.WARNING,
    EventKind.INCIDENT_OPENED: logging.ERROR,
}


def wake_workers(using: str, delta: Delta) -> None:
    """Tell workers how many jobs a turn has made available on each queue.

    Also wake the callers of `engine.result` whose instances have ended.
    """
    due = Counter(
        token.queue
        for token in delta.tokens.values()
        if token.status is TokenStatus.READY and not token.paused
        if token.due_at and token.due_at <= delta.at and not partitions.is_external(token.line)
        # A job that was due before this turn has been announced already.
        if not token.stored or (token.stored.due_at, token.stored.paused) != (token.due_at, False)
    )
    # A step that has ended frees a place under its concurrency limit for another job.
    due.update(
        before.queue
        for token in delta.tokens.values()
        if (before := token.stored) and not before.topic
        if before.limit and before.limit["concurrency"]
        if before.status in (TokenStatus.RUNNING, TokenStatus.CANCELLED)
        if before.due_at != token.due_at
    )
    if due:
        wake.workers(due)
    if delta.ended:
        endings.announce(delta.ended)


def write_log(using: str, delta: Delta) -> None:
    """Log each event of a turn."""
    for instance, _, kind, node, _, data, error in delta.events:
        level = _LEVELS.get(kind, logging.INFO)
        if log.logger.isEnabledFor(level):
            # Handlers such as Sentry's group records by their template, so it names the place.
            template = "{}: {} %s {}%s".format(
                kind, instance.workflow.replace("%", "%%"), node.replace("%", "%%")
            )
            detail = f" {data['message']!r}" if "message" in data else ""
            extra = log.extra(kind, instance.id, instance.workflow, node)
            log.logger.log(level, template, instance.id, detail, exc_info=error, extra=extra)


def send_signals(using: str, delta: Delta) -> None:
    """Send the Django signals for the tasks, incidents and instances that a turn changed."""

    def send(signal: Signal, model: type[Model], ids: Iterable[UUID]) -> None:
        for chunk in chunks(ids):
            if not signal.has_listeners(model):
                return
            for row in model._base_manager.using(using).filter(pk__in=chunk).order_by("pk"):
                # A receiver's error is logged, and must not quote a secret from a task's data.
                log.hide(vars(row).get("data"))
                signal.send_robust(model, **{model.__name__.lower(): row})

    tasks = delta.tasks.values()
    incidents = delta.incidents.values()
    # A change has the status "" if the turn left the task's status as it was.
    closed = (c.id for c in tasks if not c.new and c.status not in ("", *LIVE_TASK))
    opened = (c.id for c in tasks if c.new and c.status in LIVE_TASK)
    resolved = (c.id for c in incidents if not c.new)
    still_open = (c.id for c in incidents if c.status is IncidentStatus.OPEN)
    ended = (event.instance.id for event in delta.events if event.kind is EventKind.FINISHED)
    with log.hiding(*delta.variables()):
        send(signals.task_closed, Task, closed)
        send(signals.task_opened, Task, opened)
        send(signals.incident_resolved, Incident, resolved)
        send(signals.incident_opened, Incident, still_open)
        send(signals.instance_finished, Instance, ended)
