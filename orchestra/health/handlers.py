"""The Python that live instances can still reach, and that today's code does not bind."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Exists, OuterRef

from orchestra.graph.document import CLEANUP
from orchestra.graph.graph import Graph, closure
from orchestra.graph.workflow import binding
from orchestra.kernel.host import Fault
from orchestra.models import Instance, Token, WorkflowVersion
from orchestra.store import versions


def missing(using: str) -> Iterator[str]:
    live = Instance.objects.using(using).live()
    in_use = WorkflowVersion.objects.using(using).filter(
        Exists(live.filter(version=OuterRef("pk")))
    )
    for version in in_use.order_by("name", "number"):
        try:
            graph = versions.read(version)
        except Fault as fault:
            yield fault.message
            continue
        for node, role in _functions(version.document):
            if binding(version.name, node, role) is not None:
                continue
            before = Token.objects.live().filter(
                instance=OuterRef("pk"), node__in=_before(graph, node)
            )
            # Any instance may yet be cancelled, and so need its cleanup.
            in_cleanup = role == "compensate" or CLEANUP in _before(graph, node)
            needy = live if in_cleanup else live.filter(Exists(before))
            if count := needy.filter(version=version).count():
                what = f"{node!r}" if role == "run" else f"{node!r} (role {role!r})"
                yield f"{version} has no handler for {what}, which {count} live instance(s) need."


def _functions(document: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for node in document["nodes"]:
        if node["kind"] == "step":
            yield node["id"], "run"
        yield from ((node["id"], role) for role in _roles(node))
    for flow in document["flows"]:
        yield from ((flow["source"], role) for role in _roles(flow))


def _roles(part: dict[str, Any]) -> Iterator[str]:
    for option, value in part.items():
        if isinstance(value, dict):
            is_function = value.keys() == {"role"} and option not in (
                "inputs",
                "outputs",
                "collect",
            )
            yield from [value["role"]] if is_function else _roles(value)


def _before(graph: Graph, node: str) -> set[str]:
    """Find where a token can be that may yet come to `node`."""

    def earlier(id: str) -> list[str]:
        spec = graph.nodes[id]
        return graph.predecessors(id) + (
            [spec.scope] if spec.kind == "begin" and spec.scope else []
        )

    return closure([node], earlier)
