"""Starting an instance."""

from collections.abc import Callable
from copy import deepcopy
from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from orchestra.definition.registry import Definition
from orchestra.engine.after_commit import queue
from orchestra.engine.turn import new_instances
from orchestra.engine.turn.host import DatabaseHost
from orchestra.engine.turn.locked import play
from orchestra.engine.turn.new_instances import enqueue
from orchestra.exceptions import AlreadyRunning
from orchestra.kernel import clocks
from orchestra.kernel.delta import Author
from orchestra.kernel.state import Run
from orchestra.kernel.triggers.instances import Start
from orchestra.models import Instance
from orchestra.store import locks, rows, versions
from orchestra.store.database import MAX_TRIES, alias, owns_transaction, transact
from orchestra.store.transitions import StatusTransitions


def begin(
    definition: Definition,
    who: Author,
    spans: list[timedelta | None],
    fields: dict[str, Any],
    *,
    defer: bool = False,
) -> Instance:
    using = alias()
    owned, fields = owns_transaction(using), {**fields, "started_by_id": who.key}

    def first_turn() -> Instance:
        run = new_instances.new_run(definition, timezone.now(), **fields)
        clocks.set_up(run, *spans)
        locks.begin(using)
        enqueue(using, run, definition.lane)
        if defer and run.lane:
            run.deferred = True
        locked = locks.lock_subject(
            using, locks.Family(run.id, run.subject_type_id, run.subject_id)
        )
        versions.store(using, definition.graph)
        return launch(DatabaseHost(using, run, locked, owned=owned), who, defer=defer)

    return commit_start(using, first_turn)


def launch(host: DatabaseHost, who: Author, *, defer: bool = False) -> Instance:
    run = host.root
    if not (run.unique_key or run.idempotency_key):
        host.adopt(run)  # Its row can wait until user code runs SQL, or else until the commit.
    elif earlier := _insert(host.using, run):
        return earlier
    else:
        run.mark_stored()
    play(host, Start(instance_id=run.id, by=who, defer=defer))
    instance = rows.instance_of(run, host.using)
    instance.variables = deepcopy(run.variables)
    return instance


def commit_start(using: str, first_turn: Callable[[], Instance]) -> Instance:
    turns = queue.turns_taken()
    instance = transact(using, first_turn)
    if queue.turns_taken() > turns + 1:  # A kept message, say, has moved it on since.
        queue.refresh(using, lambda: instance.refresh_from_db(using=using))
    return instance


def _insert(using: str, run: Run) -> Instance | None:
    """Take the run's keys before any user code runs. Returns an earlier start of the same one."""
    columns = rows.run_columns(run)
    for tries_left in reversed(range(MAX_TRIES)):
        try:
            with transaction.atomic(using=using):
                StatusTransitions(using).insert(Instance, [columns])
            break
        except IntegrityError:
            if not tries_left:
                raise
        # If neither is found, the holder has finished since, and the key is free again.
        if earlier := _holder(using, "start_claim", columns):
            return earlier
        if holder := _holder(using, "live_claim", columns):
            message = f"Instance {holder.id} of {run.workflow!r} has the key {run.unique_key!r}."
            raise AlreadyRunning(message, holder)
    return None


def _holder(using: str, claim: str, columns: rows.Columns) -> Instance | None:
    if columns[claim] is None:
        return None
    return Instance.objects.using(using).filter(**{claim: columns[claim]}).first()
