"""Which outcomes a token can have as it leaves a node."""

from orchestra.core.graph.graph import Graph, closure
from orchestra.core.graph.specs import ActivitySpec, GatewaySpec, NodeSpec, TaskSpec, WaitSpec

VERDICTS = ("met", "failed")


def origins(graph: Graph, node: str) -> list[NodeSpec]:
    """Find the nodes that may have set the outcome with which a token leaves `node`."""

    def passes_on(id: str) -> bool:
        spec = graph.nodes[id]
        return spec.traits.keeps_outcome and not (spec.quorum or graph.merges(id))

    reached = closure([node], lambda id: graph.predecessors(id) if passes_on(id) else [])
    return [graph.nodes[id] for id in reached if not passes_on(id)]


def declared(node: NodeSpec) -> tuple[str, ...] | None:
    """Return the outcomes that the node itself can give, or None if only running it can tell."""
    if isinstance(node, TaskSpec) and node.approval:
        return node.outcomes
    if isinstance(node, ActivitySpec) and node.for_each:
        return VERDICTS if node.for_each.quorum else ()
    if isinstance(node, TaskSpec) or (isinstance(node, WaitSpec) and node.outcomes):
        return node.outcomes
    if isinstance(node, GatewaySpec):
        return VERDICTS if node.quorum else ()  # Branch variables end at a join.
    return None


def possible(graph: Graph, node: str) -> set[str] | None:
    """Return the outcomes that a token can have on leaving a node, or None if they are unknown."""
    declarations = [declared(origin) for origin in origins(graph, node)]
    if None in declarations:
        return None
    return {outcome for outcomes in declarations for outcome in outcomes or ()}
