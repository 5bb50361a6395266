"""The Python that live instances can still reach, and that today's code does not bind."""

from collections.abc import Iterator
from contextlib import suppress

from django.db.models import Exists, OuterRef, Q, QuerySet

from orchestra.definition.bindings import binding, is_overruled, remedy
from orchestra.graph.document import CLEANUP
from orchestra.graph.functions import needed
from orchestra.graph.graph import Graph, closure
from orchestra.kernel.host import Fault
from orchestra.models import Instance, Token, WorkflowVersion
from orchestra.store import versions


def _versions_in_use(using: str) -> QuerySet[WorkflowVersion]:
    live = Instance.objects.live().filter(version=OuterRef("pk"))
    return WorkflowVersion.objects.using(using).filter(Exists(live)).order_by("name", "number")


def doubtful(using: str) -> Iterator[str]:
    """A handler for a number serves every version that has it, though it may be meant for one."""
    for version in _versions_in_use(using):
        with suppress(Fault):
            graph = versions.load(using, version.pk)
            for node, role in needed(version.document):
                if is_overruled(graph, node, role):
                    yield (
                        f"{version} gets its function for {node!r} from flow.handler, though the "
                        "node looks like one of today's. If it is that one, migrate its instances."
                    )


def missing(using: str) -> Iterator[str]:
    live = Instance.objects.using(using).live()
    for version in _versions_in_use(using):
        try:
            graph = versions.read(version)
        except Fault as fault:
            yield fault.message
            continue
        for node, role in needed(version.document):
            if binding(graph, node, role) is not None:
                continue
            before = Token.objects.live().filter(
                instance=OuterRef("pk"), node__in=_before(graph, node)
            )
            # Any instance may yet be cancelled, and so need its cleanup.
            in_cleanup = role == "compensate" or CLEANUP in _before(graph, node)
            # One that is still queued has no token yet.
            before_or_queued = Q(Exists(before)) | Q(status=Instance.Status.QUEUED)
            needy = live if in_cleanup else live.filter(before_or_queued)
            if count := needy.filter(version=version).count():
                yield (
                    f"{version} has no handler for {node!r}, which {count} live instance(s) need. "
                    f"{remedy(graph, node, role)}, or migrate them."
                )


def _before(graph: Graph, node: str) -> set[str]:
    """Find where a token can be that may yet come to `node`."""

    def earlier(id: str) -> list[str]:
        spec = graph.nodes[id]
        return graph.predecessors(id) + (
            [spec.scope] if spec.traits.is_beginning and spec.scope else []
        )

    return closure([node], earlier)
