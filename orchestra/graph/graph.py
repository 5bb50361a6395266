"""A document, indexed for walking."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property

from orchestra.graph.document import Document, Flow
from orchestra.graph.specs import BoundarySpec, NodeSpec


class Graph:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.name = document.name
        self.nodes: dict[str, NodeSpec] = {node.id: node for node in document.nodes}
        self.outgoing: dict[str, list[Flow]] = defaultdict(list)
        self.incoming: dict[str, list[Flow]] = defaultdict(list)
        self.boundaries: dict[str, list[BoundarySpec]] = defaultdict(list)
        for flow in document.flows:
            self.outgoing[flow.source].append(flow)
            self.incoming[flow.target].append(flow)
        for node in document.nodes:
            if isinstance(node, BoundarySpec):
                self.boundaries[node.host].append(node)

    @cached_property
    def version(self) -> str:
        return self.document.hash()

    def successors(self, node: str) -> list[str]:
        """List where a token at `node` can be next, by a flow or through a boundary."""
        return [flow.target for flow in self.outgoing[node]] + [b.id for b in self.boundaries[node]]

    def predecessors(self, node: str) -> list[str]:
        spec = self.nodes[node]
        if isinstance(spec, BoundarySpec):
            return [spec.host]
        return [flow.source for flow in self.incoming[node]]

    def downstream(self, nodes: Iterable[str], *, avoiding: Iterable[str] = ()) -> set[str]:
        """Find `nodes` and all that they lead to, never entering those to avoid."""
        return closure(nodes, self.successors, avoiding)

    def upstream(self, nodes: Iterable[str], *, avoiding: Iterable[str] = ()) -> set[str]:
        return closure(nodes, self.predecessors, avoiding)


def closure(
    nodes: Iterable[str], neighbours: Callable[[str], Iterable[str]], avoiding: Iterable[str] = ()
) -> set[str]:
    barred = set(avoiding)
    found = set(nodes) - barred
    frontier = list(found)
    while frontier:
        for node in neighbours(frontier.pop()):
            if node not in found and node not in barred:
                found.add(node)
                frontier.append(node)
    return found
