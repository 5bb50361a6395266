"""Verbs on a whole instance."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from django.db.models import Case, QuerySet, When
from django.utils import timezone

from orchestra.core.kernel.notes import InstanceNotes
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.triggers.base import Blocked, name_of
from orchestra.core.kernel.triggers.instances import Cancel, SetVariables, Terminate, UnsetVariables
from orchestra.core.kernel.triggers.suspension import Suspend
from orchestra.core.kernel.vocabulary import STOPPABLE_INSTANCE, InstanceStatus
from orchestra.core.values import MAX_BYTES, clean_variables
from orchestra.core.values.mistakes import show
from orchestra.definition.catalogue import catalogue
from orchestra.definition.options import Duration
from orchestra.definition.wiring import Node
from orchestra.definition.workflow import Workflow
from orchestra.engine.acting import act, refresh
from orchestra.engine.arguments import By, Id, author, key, period, text
from orchestra.engine.turn import first, new_instances
from orchestra.engine.turn.first import Started
from orchestra.engine.turn.held_messages import ResumeWithMessages
from orchestra.engine.turn.host import LockedHost
from orchestra.engine.turn.targets import locate
from orchestra.engine.verbs.starts import commit_start
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.models import Design, Instance, WorkflowVersion
from orchestra.store import locks
from orchestra.store.database import alias, owns_transaction
from orchestra.tracing import traced


@traced
def set_variables(
    instance: Instance | Id, variables: Mapping[str, Any], *, by: By = None, reason: str = ""
) -> None:
    """Set these variables, and leave the others as they are."""
    target = locate(Instance, instance)
    trigger = SetVariables(
        instance_id=target.id, by=author(by, reason), variables=clean_variables(variables)
    )
    act(target, trigger)


@traced
def unset_variables(
    instance: Instance | Id, names: Iterable[str], *, by: By = None, reason: str = ""
) -> None:
    """Remove these variables. A name that the instance does not have is passed over."""
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InvalidInput(f"names is a list. Write [{show(names)}].")
    wanted = {text("A variable's name", name, MAX_BYTES) for name in names}
    target = locate(Instance, instance)
    act(target, UnsetVariables(instance_id=target.id, by=author(by, reason), names=wanted))


@traced
def cancel(
    instance: Instance | Id,
    *,
    within: Duration | None = None,
    only_at: Iterable[Node[Any] | str] | None = None,
    by: By = None,
    reason: str = "",
) -> None:
    """Stop an instance and run its cleanup.

    `within` limits the time for the cleanup. With `only_at`, the cancellation is refused unless a
    token is at one of those nodes.
    """
    if isinstance(only_at, str | Node):
        raise InvalidInput(f"only_at is a list. Write [{only_at!r}].")
    target = locate(Instance, instance)
    trigger = Cancel(
        instance_id=target.id,
        by=author(by, reason),
        within=None if within is None else period("within", within),
        only_at=None if only_at is None else [n.id if isinstance(n, Node) else n for n in only_at],
    )
    act(target, trigger)


@traced
def cancel_all(
    workflow: Workflow[Any] | Design | str,
    *,
    tenant: str | None = None,
    by: By = None,
    reason: str = "",
) -> int:
    """Cancel a workflow's instances, each in its own transaction, and count them.

    With `tenant`, only that tenant's are cancelled. Given a design, only those on its releases are.
    """
    name = key("workflow", getattr(workflow, "name", workflow))
    if not WorkflowVersion.objects.using(alias()).filter(name=name).exists():
        # With no stored version the name may be a typo, for which `find` raises.
        catalogue.find(name)  # A workflow that has been removed can still be cancelled.
    instances = Instance.objects.using(alias()).filter(workflow=name)
    if tenant is not None:
        instances = instances.filter(tenant=key("tenant", tenant))
    if isinstance(workflow, Design):
        instances = instances.filter(version__in=workflow.releases.values("version"))
    count = 0
    for id in list(queued_first(instances).values_list("pk", flat=True)):
        # An instance may have ended or been purged since it was listed, as a child does with its
        # parent.
        with suppress(Conflict, NotFound):
            cancel(id, by=by, reason=reason)
            count += 1
    return count


def queued_first(instances: QuerySet[Instance]) -> QuerySet[Instance]:
    """List the stoppable instances, queued ones first, so that cancelling admits no others."""
    stoppable = instances.filter(status__in=STOPPABLE_INSTANCE)
    return stoppable.order_by(Case(When(status="queued", then=0), default=1), "pk")


@traced
def terminate(instance: Instance | Id, *, by: By = None, reason: str = "") -> None:
    """End an instance and its children at once, with no cleanup. Resources are still released."""
    target = locate(Instance, instance)
    act(target, Terminate(instance_id=target.id, by=author(by, reason)))


@traced
def suspend(instance: Instance | Id, *, by: By = None, reason: str = "") -> None:
    """Hold an instance: no step is claimed, no timer fires, and no answer is taken."""
    target = locate(Instance, instance)
    act(target, Suspend(instance_id=target.id, by=author(by, reason)), runs_code=False)


@traced
def resume(instance: Instance | Id, *, by: By = None, reason: str = "") -> None:
    """Let a suspended instance go on."""
    target = locate(Instance, instance)
    act(target, ResumeWithMessages(instance_id=target.id, by=author(by, reason)))


@traced
def redrive(instance: Instance | Id, *, by: By = None, reason: str = "") -> Instance:
    """Start a new instance that goes on from where a failed one stopped, and return it.

    No step that finished is repeated. An instance can be redriven only once.
    """
    target = locate(Instance, instance)
    who = author(by, reason)
    using = target.using
    owned = owns_transaction(target.using)
    if target.id != target.family.root_id:
        raise Blocked("A child is not redriven. Retry the incident on its parent.")

    def first_turn() -> Started:
        old, subject, _ = locks.lock_family(using, target.family, locks.LockWait.FULL)
        successors = Instance.objects.using(using).filter(predecessor=old.id)
        if old.status is InstanceStatus.FAILED and (old.successor_purged or successors.exists()):
            raise Conflict(f"{name_of(old)} cannot be redriven: it has a successor already.")
        if refusal := why_not_redrivable(using, old):
            raise Blocked(f"{name_of(old)} cannot be redriven: {refusal}.")
        new = new_instances.new_redrive(old)
        definition = catalogue.for_instance(old) or catalogue.find(old.workflow, old.tenant)
        new_instances.enqueue(using, new, definition.lane)
        return first.launch(LockedHost(using, new, subject, owned=owned), who)

    successor = commit_start(using, first_turn)
    refresh(using, target.given)
    return successor


def why_not_redrivable(using: str, instance: InstanceState) -> str | None:
    """Return the reason that an instance cannot be redriven, or None if it can."""
    if instance.status is not InstanceStatus.FAILED:
        return f"it is {instance.status}, not failed"
    children = Instance.objects.using(using).filter(
        root=instance.id, status=InstanceStatus.CANCELLED
    )
    stopped = [(instance.cleanup_outcome, InstanceNotes(instance.memo))]
    for outcome, memo in children.values_list("cleanup_outcome", "memo"):
        notes = InstanceNotes(memo)
        if notes.redrivable:  # It was stopped by this failure.
            stopped.append((outcome, notes))
    for outcome, notes in stopped:
        # A redrive repeats no finished step, so it could not restore what was undone or released.
        if outcome or notes.resource_lineage:
            return "it or a child has cleaned up after itself, or given up its resources"
        if notes.abandoned_a_step:
            return "it or a child left a step running"
    if (deadline := instance.overall_deadline) and deadline <= timezone.now():
        return "its overall deadline has passed"
    if instance.successor_purged:
        return "it has had a successor already"
    return None
