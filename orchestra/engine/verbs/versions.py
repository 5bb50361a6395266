"""Moving an instance to another version."""

from collections.abc import Mapping
from contextlib import suppress
from uuid import UUID

from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.host import Fault
from orchestra.core.kernel.triggers.migration import DryRunPassed, Migrate
from orchestra.core.kernel.triggers.refreshing import Holder
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition.catalogue import catalogue
from orchestra.engine.acting import act
from orchestra.engine.arguments import By, Id, author
from orchestra.engine.turn.deferred import collector_for
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import InvalidInput, NotFound
from orchestra.models import Event, Instance, Task, WorkflowVersion
from orchestra.store import versions
from orchestra.tracing import traced


@traced
def migrate(
    instance: Instance | Id,
    *,
    to: WorkflowVersion | int | None = None,
    mapping: Mapping[str, str] | None = None,
    dry_run: bool = False,
    by: By = None,
    reason: str = "",
) -> None:
    """Move an instance to a version, by default the current one. `mapping` renames nodes."""
    target = locate(Instance, instance)
    who = author(by, reason)
    using = target.using
    workflow = Instance.objects.using(using).values_list("workflow", flat=True).get(pk=target.id)
    graph = catalogue.find(workflow).graph if to is None else _stored(using, workflow, to)
    if collector_for(target.family.root_id):
        raise InvalidInput("A step cannot migrate its own family.")
    renames = {} if mapping is None else mapping
    if not isinstance(renames, Mapping) or not all(
        isinstance(id, str) for pair in renames.items() for id in pair
    ):
        raise InvalidInput("mapping is a dict of old node ids to new ones.")
    for node in renames.values():
        if node not in graph.nodes:
            raise InvalidInput(f"The target has no node {show(node)}. {suggest(node, graph.nodes)}")

    def prepare() -> Migrate:
        versions.store(using, graph)
        number = WorkflowVersion.objects.using(using).get(pk=graph.version).number
        return Migrate(
            instance_id=target.id,
            by=who,
            to=graph,
            number=number,
            mapping=renames,
            holders=_holders(using, target.id),
            dry_run=dry_run,
        )

    # A dry run that finds no fault raises `DryRunPassed`, so that the turn is rolled back.
    with suppress(DryRunPassed):
        act(target, prepare)


def _holders(using: str, instance_id: UUID) -> dict[UUID, Holder]:
    """Return who holds each claimed task of an instance, and whether by claim or by assignment."""
    held = Task.objects.using(using).filter(instance=instance_id, status=Task.Status.CLAIMED)
    if not (users := dict(held.values_list("pk", "assignee"))):
        return {}
    kinds = [Event.Kind.TASK_CLAIMED, Event.Kind.TASK_ASSIGNED]
    events = Event.objects.using(using).filter(instance=instance_id, kind__in=kinds)
    last = {data["task"]: kind for kind, data in events.values_list("kind", "data")}
    return {
        id: Holder(str(user), claimed=last.get(id) == Event.Kind.TASK_CLAIMED)
        for id, user in users.items()
    }


def _stored(using: str, workflow: str, to: object) -> Graph:
    """Read the version that a `WorkflowVersion` or a number names."""
    stored = WorkflowVersion.objects.using(using).filter(name=workflow)
    version = None
    if isinstance(to, WorkflowVersion):
        version = stored.filter(pk=to.pk).first()
    elif isinstance(to, int):
        version = stored.filter(number=to).first()
    if version is None:
        raise NotFound(f"{workflow!r} has no version {show(to)}.")
    try:
        return versions.read(version)
    except Fault as fault:
        raise InvalidInput(fault.message) from None
