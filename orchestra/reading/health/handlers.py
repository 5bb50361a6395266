"""Finds the functions that live instances may still need, and that today's code lacks.

An instance on an old version runs today's functions. Here a handler is such a function, which the
site can bind to an old node's id with `@flow.handler(id)`.
"""

from collections.abc import Iterator
from contextlib import suppress

from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from orchestra.core.graph import facts_used
from orchestra.core.graph.document import BEGIN, CLEANUP
from orchestra.core.graph.functions import needed
from orchestra.core.graph.graph import Graph, closure
from orchestra.core.graph.specs import BoundarySpec, CallSpec, CompensationSpec, NodeSpec
from orchestra.core.kernel.faults import Fault
from orchestra.definition.bindings import binding, is_overruled, remedy
from orchestra.definition.catalogue import catalogue
from orchestra.models import Instance, Token, WorkflowVersion
from orchestra.reading.health import designs
from orchestra.store import versions


def versions_in_use(using: str) -> QuerySet[WorkflowVersion]:
    live = Instance.objects.live().filter(version=OuterRef("pk"))
    return WorkflowVersion.objects.using(using).filter(Exists(live)).order_by("name", "number")


def doubtful(using: str) -> Iterator[str]:
    """Yield a warning for each old node that may get the wrong function from a `flow.handler`.

    A boundary with no `id=` is numbered by its position, as in "review:after:1". A handler for that
    id serves every version that has the id, though it may have been meant for only one. The warning
    is given if the old node also matches a node of today's code that has another function.
    """
    for version in versions_in_use(using):
        with suppress(Fault):
            graph = versions.load(using, version.pk)
            for node, role in needed(version.document):
                if is_overruled(graph, node, role):
                    yield (
                        f"{version} gets its function for {node!r} from flow.handler, though the "
                        "node looks like one of today's. If it is that one, migrate its instances."
                    )


def missing(using: str) -> Iterator[str]:
    """Yield an error for each handler, or called workflow, that live instances need and lack."""
    for version in versions_in_use(using):
        try:
            graph = versions.read(version)
        except Fault as fault:
            # A newer release stored the version, and this release cannot read it.
            yield fault.message
            continue
        live = Instance.objects.using(using).live().filter(version=version)
        if graph.document.release and catalogue.for_graph(graph) is None:
            yield _needed_by_a_release(version, designs.why_undefined(version), live.count())
            continue
        for node, role, affected in _unbound(live, version, graph):
            if not (count := affected.count()):
                continue
            if graph.document.release:
                yield _needed_by_a_release(version, designs.function_at(version, node, role), count)
            else:
                yield (
                    f"{version} has no handler for {node!r}, which {count} live instance(s) need. "
                    f"{remedy(graph, node, role)}, or migrate them."
                )
        yield from _missing_facts(live, version, graph)
        for call in (node for node in graph.nodes.values() if isinstance(node, CallSpec)):
            # A call with `chooses` gets its workflow's name at run time, so it cannot be checked.
            if call.chooses or catalogue.in_code(call.workflow):
                continue
            callers = _yet_to_pass(live, graph, call.id).order_by()
            by_tenant = callers.values_list("tenant").annotate(Count("pk"))
            if count := sum(n for own, n in by_tenant if not catalogue.current(call.workflow, own)):
                yield (
                    f"{version} calls {call.workflow!r} at {call.id!r}, which {count} live "
                    "instance(s) need. Define that workflow, or migrate them."
                )


def _needed_by_a_release(version: WorkflowVersion, lack: str, count: int) -> str:
    name = designs.name_of(version)
    return f"{count} live instance(s) of {name} need {lack}. Put it back, or migrate them."


def _missing_facts(
    live: QuerySet[Instance], version: WorkflowVersion, graph: Graph
) -> Iterator[str]:
    """Yield an error for each fact that a version watches or reads, and today's code lacks."""
    definition = catalogue.for_graph(graph)
    declared = definition.facts.declared if definition else ()
    # `facts.name` may also read a variable, or in a child, the facts of its root.
    without_the_variable = live.exclude(variables__has_key="facts").filter(parent=None)
    for node, name in facts_used.everywhere(version.document):
        is_watched = graph.nodes[node].kind == "change"
        affected = _yet_to_pass(live if is_watched else without_the_variable, graph, node)
        if name not in declared and (count := affected.count()):
            yield (
                f"{version} uses the fact {name!r} at {node!r}, which {count} live instance(s) "
                "need. List it in facts= or private_facts=, or migrate them."
            )


def _unbound(
    live: QuerySet[Instance], version: WorkflowVersion, graph: Graph
) -> Iterator[tuple[str, str, QuerySet[Instance]]]:
    """Yield each node and role that today's code does not bind, and the instances that need it."""
    for node, role in needed(version.document):
        if role != "form" and binding(graph, node, role) is None:
            # A compensation is needed by the instances that have passed its node too.
            yield node, role, live if role == "compensate" else _yet_to_pass(live, graph, node)
    for node in graph.nodes:
        is_bound = binding(graph, node, "form") is not None
        # Only the instances that started before `until` still need the task's form.
        if not is_bound and (until := versions.form_needed_until(live.db, graph, node)):
            yield node, "form", _yet_to_pass(live.filter(created_at__lt=until), graph, node)


def _yet_to_pass(live: QuerySet[Instance], graph: Graph, node: str) -> QuerySet[Instance]:
    """Keep the instances that are at a node, or may yet come to it."""
    before = _before(graph, node)
    if any(_begins_at_any_time(graph.nodes[id]) for id in before):
        return live
    tokens = Token.objects.live().filter(instance=OuterRef("pk"), node__in=before)
    # An instance that is still queued has no token yet.
    return live.filter(Q(Exists(tokens)) | Q(status=Instance.Status.QUEUED))


def _begins_at_any_time(node: NodeSpec) -> bool:
    """Say whether a branch can begin at the node, wherever the instance's tokens are.

    That is so for the workflow's `cleanup`, a compensation, and a boundary on the whole workflow.
    """
    watches_everything = isinstance(node, BoundarySpec) and node.host == BEGIN
    return node.id == CLEANUP or isinstance(node, CompensationSpec) or watches_everything


def _before(graph: Graph, node: str) -> set[str]:
    """Return the ids of the nodes from which a token can reach `node`, including itself."""

    def earlier(id: str) -> list[str]:
        spec = graph.nodes[id]
        scope = [spec.scope] if spec.traits.is_beginning and spec.scope else []
        return graph.predecessors(id) + scope

    return closure([node], earlier)
