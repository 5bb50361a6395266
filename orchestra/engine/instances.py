"""Verbs on a whole instance."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from django.db.models import Case, QuerySet, When

from orchestra.definition.options import Duration
from orchestra.definition.registry import find
from orchestra.definition.wiring import Node
from orchestra.definition.workflow import Workflow
from orchestra.engine.arguments import By, Id, author, key, period
from orchestra.engine.targets import locate
from orchestra.engine.turn import act
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.kernel.triggers.instances import Cancel, SetVariables, Terminate
from orchestra.kernel.triggers.suspension import Resume, Suspend
from orchestra.models import Instance, WorkflowVersion
from orchestra.store.database import alias
from orchestra.values import clean_variables


def set_variables(
    instance: Instance | Id, variables: Mapping[str, Any], *, by: By = None, reason: str = ""
) -> None:
    """Set these variables, and leave the others as they are."""
    target = locate(Instance, instance)
    trigger = SetVariables(
        instance_id=target.id, by=author(by, reason), variables=clean_variables(variables)
    )
    act(target, trigger)


def cancel(
    instance: Instance | Id,
    *,
    within: Duration | None = None,
    only_at: Iterable[Node[Any] | str] | None = None,
    by: By = None,
    reason: str = "",
) -> None:
    """Stop an instance and run its cleanup, within a time if given, and only if it is at a node."""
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


def cancel_all(workflow: Workflow[Any] | str, *, by: By = None, reason: str = "") -> int:
    """Cancel a workflow's instances, each in its own transaction, and count them."""
    name = key("workflow", workflow.name if isinstance(workflow, Workflow) else workflow)
    if not WorkflowVersion.objects.using(alias()).filter(name=name).exists():
        find(name)  # A workflow that has been removed can still be cancelled.
    instances = queued_first(Instance.objects.using(alias()).filter(workflow=name))
    count = 0
    for id in list(instances.values_list("pk", flat=True)):
        with suppress(Conflict, NotFound):
            cancel(id, by=by, reason=reason)
            count += 1
    return count


def queued_first(instances: QuerySet[Instance]) -> QuerySet[Instance]:
    """Order instances for cancelling, or each slot that came free would start another."""
    stoppable = instances.filter(status__in=["queued", "running", "suspended"])
    return stoppable.order_by(Case(When(status="queued", then=0), default=1), "pk")


def terminate(instance: Instance | Id, *, by: By = None, reason: str = "") -> None:
    """End an instance and its children at once, with no cleanup. Resources are still released."""
    target = locate(Instance, instance)
    act(target, Terminate(instance_id=target.id, by=author(by, reason)))


def suspend(instance: Instance | Id, *, by: By = None, reason: str = "") -> None:
    """Hold an instance: no step is claimed, no timer fires, and no answer is taken."""
    target = locate(Instance, instance)
    act(target, Suspend(instance_id=target.id, by=author(by, reason)), runs_code=False)


def resume(instance: Instance | Id, *, by: By = None, reason: str = "") -> None:
    """Let a suspended instance go on."""
    target = locate(Instance, instance)
    act(target, Resume(instance_id=target.id, by=author(by, reason)))
