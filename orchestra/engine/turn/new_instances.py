"""Making a new instance of a workflow's current version."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Model
from django.utils import timezone

from orchestra.core.expressions import EvaluationError, Reading, parse
from orchestra.core.graph.document import BEGIN, is_release
from orchestra.core.kernel import clocks
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.host import Call
from orchestra.core.kernel.state import InstanceState, LanePlace, TokenState
from orchestra.core.kernel.vocabulary import IncidentKind, InstanceStatus
from orchestra.core.values import Variables, clean_variables
from orchestra.core.values.facts import values_of
from orchestra.core.values.keys import plain_number
from orchestra.core.values.mistakes import show
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.definition.limits import allowance_fault
from orchestra.definition.options import Lane
from orchestra.engine import arguments
from orchestra.engine.facts.showing import facts_in_a_turn
from orchestra.engine.steps.context import StepContext
from orchestra.exceptions import InvalidInput, OrchestraError
from orchestra.models.fields import new_id
from orchestra.models.instance import subject_key
from orchestra.store import lanes, locks, versions
from orchestra.store.database import transient_error


def new_instance(
    definition: Definition, now: datetime, entry: str = "", priority: int = 0, **fields: Any
) -> InstanceState:
    """Build an instance's state in memory. `entry` is its first node, if not the default one."""
    graph = definition.graph
    if graph.needs_a_message and not entry:
        messages = " and ".join(map(repr, graph.starts))
        raise InvalidInput(
            f"{graph.name!r} begins only on the messages {messages}. Send one of them, or give "
            "the workflow a plain beginning too."
        )
    id = new_id()
    fields.setdefault("root_id", id)
    if defaults := definition.initial_variables:
        fields["variables"] = clean_variables(defaults | fields.get("variables", {}))
    instance = InstanceState(
        id=id, workflow=graph.name, version_id=graph.version, created_at=now, **fields
    )
    if entry or graph.first != BEGIN:
        instance.entry = entry or graph.first
    if priority:
        instance.priority = priority
    return instance


class TimeLimits(NamedTuple):
    timeout: timedelta | None
    run_timeout: timedelta | None
    cleanup_allowance: timedelta | None


def time_limits(definition: Definition, **given: Any) -> TimeLimits:
    """Return a start's time limits: those given, or else the workflow's own."""
    options = definition.graph.document.options
    timeout, run_timeout, allowance = (
        getattr(options, name) if given.get(name) is None else arguments.period(name, given[name])
        for name in TimeLimits._fields
    )
    if fault := allowance_fault(allowance, timeout, run_timeout):
        raise InvalidInput(f"{definition.name}: {fault}")
    return TimeLimits(timeout, run_timeout, allowance)


@contextmanager
def _needing_a_deploy() -> Iterator[None]:
    """Raise a `deployment` fault if the block finds a workflow missing, or unfit to be started."""
    try:
        yield
    except OrchestraError as error:
        raise Fault(kind=IncidentKind.DEPLOYMENT, message=str(error)) from None


def _current_definition(using: str, workflow: str, tenant: str) -> Definition:
    """Return a workflow's definition and store its version, or raise a `deployment` fault."""
    with _needing_a_deploy():
        definition = catalogue.find(workflow, tenant)
        versions.store(using, definition.graph)
    return definition


def new_successor(using: str, instance: InstanceState, now: datetime) -> InstanceState:
    """Build the successor of an instance that continues as new, on the current version.

    A root's successor is a new family, and a child's successor stays in the child's family.
    """
    same = ["subject_type_id", "subject_id", "tenant", "started_by_id", "parent_id"]
    if instance.parent_id:
        same.append("root_id")
    kept = {name: getattr(instance, name) for name in same}
    definition = _current_definition(using, instance.workflow, instance.tenant)
    graph = definition.graph
    if graph.needs_a_message and instance.entry in graph.starts.values():
        kept["entry"] = instance.entry
    with _needing_a_deploy():
        return new_instance(definition, now, **kept)


def new_redrive(old: InstanceState) -> InstanceState:
    """Build the instance that takes over from the failed instance `old`, on the same version."""
    id = new_id()
    new = replace(
        old,
        id=id,
        root_id=id,
        predecessor_id=old.id,
        stored=None,
        memo={},
        status=InstanceStatus.RUNNING,
        sequence=0,
        idempotency_key="",
        created_at=timezone.now(),
        ended_at=None,
        end_node=old.end_node if old.branch_ended else "",
    )
    new.first_predecessor_id = old.first_predecessor_id or old.id
    new.inherit_from(old)
    clocks.inherit(new, old)
    return new


def new_child(
    using: str, parent: InstanceState, workflow: str, subject: Any, inputs: Variables, now: datetime
) -> InstanceState:
    """Build the state of a called workflow's instance, queued if that workflow has a lane."""
    definition = _current_definition(using, workflow, parent.tenant)
    try:
        times = time_limits(definition)
        columns = _child_subject(using, definition, parent, subject)
    except InvalidInput as error:
        raise Fault(kind=IncidentKind.BAD_VALUE, message=str(error)) from None
    family: dict[str, Any] = {
        "root_id": parent.root_id,
        "parent_id": parent.id,
        "tenant": parent.tenant,
        "started_by_id": parent.started_by_id,
    }
    with _needing_a_deploy():
        child = new_instance(definition, now, **family, **columns)
    child.variables = {**child.variables, **inputs, **_withheld(parent, definition, inputs)}
    clocks.set_up(child, *times)
    if definition.lane:
        child.put_in_lane(place_or_fault(using, child, definition.lane))
        child.status = InstanceStatus.QUEUED
    return child


def _withheld(parent: InstanceState, called: Definition, inputs: Variables) -> Variables:
    """Return a null for each private fact that a design would pass to a workflow that shows it.

    Which facts are private is no part of a release, so its graph cannot leave them out.
    """
    if not is_release(parent.version_id):
        return {}
    if (caller := catalogue.for_instance(parent)) is None:
        message = f"The toolbox of {parent.workflow!r} is not in this code."
        raise Fault(kind=IncidentKind.DEPLOYMENT, message=message)
    exposed = set(caller.facts.private) - set(called.facts.private)
    return dict.fromkeys(sorted(exposed & inputs.keys()))


def place_or_fault(using: str, instance: InstanceState, lane: Lane) -> LanePlace:
    """Compute an instance's lane within a turn, where an error in its key must be a `Fault`."""
    try:
        # The savepoint keeps a failed query in the site's function from spoiling the turn.
        with transaction.atomic(using=using) if callable(lane.key) else nullcontext():
            return _place(using, instance, lane)
    except InvalidInput as error:
        raise Fault(kind=IncidentKind.BAD_VALUE, message=str(error)) from None
    except Exception as error:
        # A deadlock or a lock timeout is no fault of the key's, and the turn may be repeated.
        if transient_error(error):
            raise
        message = f"The key of the lane of {instance.workflow!r} raised {show(error)}."
        raise Fault(kind=IncidentKind.BAD_EXPRESSION, message=message, error=error) from None


def subject_fields(using: str, definition: Definition, subject: object) -> dict[str, Any]:
    """Validate a start's subject, and return the instance's columns that refer to it."""
    if subject is None and definition.subject is None:
        return {}
    if not isinstance(subject, Model) or not isinstance(subject, definition.subject or Model):
        wanted = definition.subject.__name__ if definition.subject else "a model object"
        raise InvalidInput(f"The subject of {definition.name!r} is {wanted}, not {show(subject)}.")
    if subject._state.adding or subject.pk is None:
        raise InvalidInput(f"Save the subject before starting {definition.name!r} on it.")
    return {
        "subject_type_id": ContentType.objects.db_manager(using).get_for_model(subject).pk,
        "subject_id": arguments.key("The subject's key", subject_key(subject)),
    }


def subject_by_key(using: str, definition: Definition, key: object) -> Model:
    if (model := definition.subject) is None:
        raise InvalidInput(f"{definition.name!r} names no subject model to look {show(key)} up in.")
    try:
        subject: Model = model._default_manager.using(using).get(pk=key)
    except (model.DoesNotExist, ValidationError, ValueError, TypeError, OverflowError):
        raise InvalidInput(f"There is no {model.__name__} with the key {show(key)}.") from None
    return subject


def _child_subject(
    using: str, definition: Definition, parent: InstanceState, given: Any
) -> dict[str, Any]:
    """Return a child's subject columns: for the given object or key, or else the parent's."""
    if given is not None:
        subject = given if isinstance(given, Model) else subject_by_key(using, definition, given)
        return subject_fields(using, definition, subject)
    model = locks.subject_model(using, parent.subject_type_id)
    wanted = definition.subject
    if wanted and not (model and issubclass(model, wanted._meta.concrete_model or wanted)):
        raise InvalidInput(
            f"The subject of {definition.name!r} is {wanted.__name__}. Give the call subject=."
        )
    return {"subject_type_id": parent.subject_type_id, "subject_id": parent.subject_id}


def enqueue(using: str, instance: InstanceState, lane: Lane | None) -> None:
    """Put a new instance in its lane's queue, with no lock. Admission follows the commit."""
    if lane:
        instance.put_in_lane(_place(using, instance, lane))
        instance.status = InstanceStatus.QUEUED


def _place(using: str, instance: InstanceState, lane: Lane) -> LanePlace:
    """Compute an instance's key for a lane, and return the lane that has that key."""
    key = arguments.key("The lane's key", plain_number(_lane_key(using, instance, lane)))
    return lanes.place(lane.name or instance.workflow, key, lane.limit)


def _lane_key(using: str, instance: InstanceState, lane: Lane) -> object:
    """Evaluate a lane's key, which is a function or an expression, for an instance."""
    if callable(lane.key):
        # A `Context` needs a token, so the function gets a stand-in that is never stored.
        token = TokenState(id=instance.id, instance=instance, node="", cluster=instance.id)
        return lane.key(
            StepContext(using, Call(token=token, role="lane", variables=instance.variables))
        )
    variables = instance.variables
    try:
        if "facts" in (lane.key or "") and "facts" not in variables:
            variables = {
                **variables,
                "facts": values_of(facts_in_a_turn(using, instance, variables)),
            }
        reading = Reading(variables, instance.created_at, timezone.get_default_timezone())
        return lane.key and reading.evaluate(parse(lane.key))
    except Fault as fault:
        raise InvalidInput(fault.message) from None
    except EvaluationError as error:
        raise InvalidInput(
            f"{instance.workflow}: the lane's key `{lane.key}` failed: {error}."
        ) from None
