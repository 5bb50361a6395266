"""Which column each node of one scope stands in."""

from orchestra.core.graph.document import Flow
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.specs import BoundarySpec


def tail_of(graph: Graph, flow: Flow) -> str:
    """Return the node at which a flow starts in the layout. For a boundary, that is its host."""
    source = graph.nodes[flow.source]
    return source.host if isinstance(source, BoundarySpec) else source.id


def flows_from(graph: Graph, node: str) -> list[Flow]:
    """Return the flows to draw from a node and from its boundaries."""
    sources = [node, *(boundary.id for boundary in graph.boundaries[node])]
    flows = [flow for source in sources for flow in graph.outgoing[source]]
    # A faulty workflow is drawn too, less the flows that could not be taken.
    scope = graph.nodes[node].scope
    nodes = graph.nodes
    return [
        f
        for f in flows
        if nodes[f.target].scope == scope and not isinstance(nodes[f.target], BoundarySpec)
    ]


def rank(graph: Graph, nodes: list[str]) -> tuple[dict[str, int], set[Flow]]:
    """Give each node's longest distance from a start, and the flows that close a loop."""
    # A depth-first search with no recursion: `path` is its stack, and a flow to a node on the stack
    # closes a loop. Reversed, `finished` is a topological order of the other flows.
    finished: list[str] = []
    seen: set[str] = set()
    loops: set[Flow] = set()
    for start in sorted(nodes, key=lambda id: bool(graph.incoming[id])):
        path = {} if start in seen else {start: iter(flows_from(graph, start))}
        seen.add(start)
        while path:
            node = next(reversed(path))
            if (flow := next(path[node], None)) is None:
                finished.append(path.popitem()[0])
            elif flow.target in path:
                loops.add(flow)
            elif flow.target not in seen:
                seen.add(flow.target)
                path[flow.target] = iter(flows_from(graph, flow.target))
    ranks = dict.fromkeys(nodes, 0)
    for node in reversed(finished):
        for flow in flows_from(graph, node):
            if flow not in loops:
                ranks[flow.target] = max(ranks[flow.target], ranks[node] + 1)
    return ranks, loops
