"""Mistakes in the shape of a graph. Each rule yields all that it finds."""

from collections.abc import Iterator

from orchestra.graph.document import BEGIN
from orchestra.graph.graph import Graph, closure
from orchestra.graph.problems import Problem, suggest
from orchestra.graph.specs import BoundarySpec, CatchSpec, TaskSpec, WaitSpec


def check(graph: Graph) -> Iterator[Problem]:
    for rule in (_reachable, _flows, _outcomes, _boundaries):
        yield from rule(graph)


def _reachable(graph: Graph) -> Iterator[Problem]:
    if not graph.outgoing[BEGIN]:
        yield Problem(BEGIN, "Nothing follows its beginning.", "Write flow.begin.then(…).")
        return
    reached = graph.downstream([BEGIN])
    for id, node in graph.nodes.items():
        if id not in reached and not isinstance(node, BoundarySpec):
            yield Problem(id, f"{id!r} is unreachable.", "Lead a flow to it with .then(…).")


def _flows(graph: Graph) -> Iterator[Problem]:
    for id, node in graph.nodes.items():
        if node.kind == "end" and graph.outgoing[id]:
            yield Problem(id, f"A flow leaves the end {id!r}.", "Start it from an earlier node.")
        if (node.kind == "begin" or isinstance(node, BoundarySpec)) and graph.incoming[id]:
            yield Problem(id, f"A flow leads into {id!r}.", "Lead it to the node that follows.")
        if sum(flow.default for flow in graph.outgoing[id]) > 1 and node.split == "first":
            yield Problem(id, f"{id!r} has more than one otherwise().", "Keep one of them.")


def _outcomes(graph: Graph) -> Iterator[Problem]:
    for flow in graph.document.flows:
        if flow.on is None or (known := possible_outcomes(graph, flow.source)) is None:
            continue
        if flow.on not in known:
            message = f"{flow.source!r} has no outcome {flow.on!r}."
            hint = suggest(flow.on, known) if known else "List it in outcomes=[…]."
            yield Problem(flow.source, message, hint)


def possible_outcomes(graph: Graph, node: str) -> set[str] | None:
    """Find the outcomes that a token can have as it leaves `node`, if all are declared."""

    def passes_on(id: str) -> bool:
        return graph.nodes[id].kind in ("gateway", "timer")

    outcomes: set[str] = set()
    for id in closure([node], lambda id: graph.predecessors(id) if passes_on(id) else []):
        origin = graph.nodes[id]
        if isinstance(origin, TaskSpec | WaitSpec) and (origin.outcomes or origin.kind == "task"):
            outcomes.update(origin.outcomes)
        elif not passes_on(id):
            return None
    return outcomes


def _boundaries(graph: Graph) -> Iterator[Problem]:
    for id, node in graph.nodes.items():
        if not isinstance(node, BoundarySpec):
            continue
        host = graph.nodes[node.host]
        if host.kind in ("begin", "end", "gateway") or isinstance(host, BoundarySpec):
            hint = "Put it on a step, or on a node that waits."
            yield Problem(id, f"{id!r} is on {host.id!r}, where no token stays.", hint)
        elif isinstance(node, CatchSpec) and host.kind != "step":
            hint = "Put on_error() on a step."
            yield Problem(id, f"{host.id!r} raises no error for {id!r} to catch.", hint)
