"""Moving an instance to another version."""

from collections.abc import Mapping
from contextlib import suppress
from uuid import UUID

from orchestra.core.graph.document import BEGIN
from orchestra.core.graph.graph import Graph
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.triggers.migration import DryRunPassed, Migrate
from orchestra.core.kernel.triggers.refreshing import Holder
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition.catalogue import catalogue
from orchestra.engine.acting import act
from orchestra.engine.arguments import By, Id, author
from orchestra.engine.turn.deferred import collector_for
from orchestra.engine.turn.targets import locate
from orchestra.exceptions import InvalidInput, NotFound
from orchestra.models import Event, Instance, Release, Task, Token, WorkflowVersion
from orchestra.store import locks, versions
from orchestra.tracing import traced


@traced
def migrate(
    instance: Instance | Id,
    *,
    to: WorkflowVersion | Release | int | None = None,
    mapping: Mapping[str, str] | None = None,
    dry_run: bool = False,
    by: By = None,
    reason: str = "",
) -> None:
    """Move an instance to a version, by default the current one. `mapping` renames nodes."""
    target = locate(Instance, instance)
    who = author(by, reason)
    using = target.using
    stored = Instance.objects.using(using).defer("variables", "memo").get(pk=target.id)
    if to is None:
        graph = catalogue.find(stored.workflow, stored.tenant).graph
    else:
        graph = _stored(using, stored, to)
    _check_subject(stored, graph)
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
        if graph.document.release:
            _check_values(using, target.id, graph, renames)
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


def _check_subject(instance: Instance, graph: Graph) -> None:
    """Refuse a release whose toolbox is missing, or is for another kind of subject."""
    if not graph.document.release:
        return
    if (definition := catalogue.for_graph(graph)) is None:
        raise InvalidInput("The toolbox of that release is not in this code.")
    model = locks.subject_model(instance._state.db or "", instance.subject_type_id)
    wanted = definition.subject
    if wanted and not (model and issubclass(model, wanted._meta.concrete_model)):
        raise InvalidInput(f"That release is about a {wanted.__name__}, and the instance is not.")


def _check_values(using: str, id: UUID, graph: Graph, renames: Mapping[str, str]) -> None:
    """Refuse a release that relies on a value which the instance lacks and can no longer get."""
    # A site that designs nothing never loads these.
    from orchestra.designs import migrating  # noqa: PLC0415
    from orchestra.designs.setting import Setting  # noqa: PLC0415

    instance = Instance.objects.using(using).defer("memo").get(pk=id)
    tokens = Token.objects.using(using).filter(instance=id).live().only("node", "locals")
    nodes = {token.node for token in tokens}
    if instance.status == Instance.Status.QUEUED:
        nodes.add(BEGIN)
    if not nodes or instance.version_id == graph.version:
        return  # The kernel says why it cannot be moved.
    moves = Event.objects.using(using).filter(instance=id, kind=Event.Kind.MIGRATED)
    earlier = [
        instance.version_id,
        *(data.get("former") for data in moves.values_list("data", flat=True)),
    ]
    stored = Release.objects.using(using).select_related("design").defer("design__draft")
    releases = {one.version_id: one for one in stored.filter(version__in=[graph.version, *earlier])}

    def position(version: str, at: set[str]) -> migrating.Position:
        setting = Setting.of_release(releases[version])
        return migrating.Position(setting, versions.load(using, version), at)

    are_known = all(one in releases and catalogue.designs.definition(one) for one in earlier)
    history = [position(version, nodes) for version in earlier] if are_known else []
    target = position(graph.version, {renames.get(node, node) for node in nodes})
    names = {*instance.variables, *(name for token in tokens for name in token.locals)}
    if cause := migrating.why_not(target, history, names):
        raise InvalidInput(cause)


def _stored(using: str, instance: Instance, to: object) -> Graph:
    """Read the version that a `WorkflowVersion`, a `Release` or a number names.

    A tenant's own design counts its releases apart from the shared one. A number names a version
    among those that the instance is on now.
    """
    workflow = instance.workflow
    stored = versions.open_to(using, workflow, instance.tenant)
    version = None
    if isinstance(to, WorkflowVersion | Release):
        version = stored.filter(pk=to.version_id if isinstance(to, Release) else to.pk).first()
    elif isinstance(to, int):
        version = stored.filter(number=to, tenant=instance.version.tenant).first()
    if version is None:
        raise NotFound(f"{workflow!r} has no version {show(to)}.")
    try:
        return versions.read(version)
    except Fault as fault:
        raise InvalidInput(fault.message) from None
