"""Starting an instance."""

from collections.abc import Mapping
from contextlib import nullcontext
from copy import deepcopy
from typing import Any
from uuid import UUID

from django.contrib.contenttypes.models import ContentType
from django.db import IntegrityError, transaction
from django.db.models import Model
from django.utils import timezone

from orchestra.engine import arguments
from orchestra.engine.arguments import By
from orchestra.engine.host import DatabaseHost
from orchestra.engine.turn import play
from orchestra.exceptions import AlreadyRunning, InvalidInput
from orchestra.graph.problems import show
from orchestra.graph.values import clean_variables
from orchestra.graph.workflow import Workflow, find
from orchestra.kernel.state import Run
from orchestra.kernel.triggers import Start
from orchestra.models import Instance
from orchestra.models.fields import new_id
from orchestra.models.instance import subject_key
from orchestra.store import locks, rows, versions
from orchestra.store.database import MAX_TRIES, alias, owns_transaction, transact
from orchestra.store.transitions import StatusTransitions

Key = str | int | UUID | None


def start(
    workflow: Workflow[Any] | str,
    *,
    subject: Model | None = None,
    variables: Mapping[str, Any] | None = None,
    unique_key: Key = None,
    idempotency_key: Key = None,
    tenant: str = "",
    defer: bool = False,
    by: By = None,
    reason: str = "",
) -> Instance:
    """Start an instance and run it until it waits. With `defer`, a worker does that."""
    definition, using, id = find(workflow), alias(), new_id()
    graph = definition.graph
    trigger = Start(instance_id=id, by=arguments.author(by, reason), defer=defer)
    given = clean_variables(variables)
    defaults = graph.document.options.initial_variables()
    fields: dict[str, Any] = {
        "workflow": graph.name,
        "version_id": graph.version,
        "variables": clean_variables(defaults | given) if defaults else given,
        "unique_key": arguments.key("unique_key", unique_key),
        "idempotency_key": arguments.key("idempotency_key", idempotency_key),
        "tenant": arguments.key("tenant", tenant, 200),
        "started_by_id": trigger.by.key,
        **subject_fields(using, definition.workflow, subject),
    }
    owned = owns_transaction(using)

    def first_turn() -> Instance:
        run = Run(id=id, root_id=id, created_at=timezone.now(), **fields)
        locks.begin(using)
        locked = locks.lock_subject(using, locks.Family(id, run.subject_type_id, run.subject_id))
        versions.store(using, graph)
        if earlier := _insert(using, run):
            return earlier
        play(DatabaseHost(using, run.mark_stored(), locked, owned=owned), trigger)
        instance = rows.instance_of(run, using)
        instance.variables = deepcopy(run.variables)
        return instance

    return transact(using, first_turn)


def subject_fields(using: str, workflow: Workflow[Any], subject: object) -> dict[str, Any]:
    expected = workflow.subject or Model
    if subject is None and workflow.subject is None:
        return {}
    if not isinstance(subject, Model) or not isinstance(subject, expected):
        wanted = workflow.subject.__name__ if workflow.subject else "a model object"
        raise InvalidInput(f"The subject of {workflow.name!r} is {wanted}, not {show(subject)}.")
    if subject._state.adding or subject.pk is None:
        raise InvalidInput(f"Save the subject before starting {workflow.name!r} on it.")
    return {
        "subject_type_id": ContentType.objects.db_manager(using).get_for_model(subject).pk,
        "subject_id": arguments.key("The subject's key", subject_key(subject)),
    }


def _insert(using: str, run: Run) -> Instance | None:
    """Take the run's keys before any user code runs. Returns an earlier start of the same one."""
    columns = rows.run_columns(run)
    keyed = run.unique_key or run.idempotency_key
    for tries_left in reversed(range(MAX_TRIES)):
        try:
            with transaction.atomic(using=using) if keyed else nullcontext():
                StatusTransitions(using).insert(Instance, [columns])
            break
        except IntegrityError:
            if not keyed or not tries_left:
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
