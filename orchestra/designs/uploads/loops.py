"""The loops of a file's graph that a request could go round with no wait at all."""

from collections import defaultdict
from datetime import timedelta

from orchestra.core.graph import specs
from orchestra.core.graph.document import begin_of
from orchestra.core.graph.graph import Graph, closure

SHORTEST_WAIT = timedelta(minutes=1)


def without_a_wait(graph: Graph) -> list[str]:
    """Find one node of each such loop. A node counts as a wait only if it is sure to be one."""
    onward = {id: _at_once(graph, node) for id, node in graph.nodes.items()}
    chosen: list[str] = []
    covered: set[str] = set()
    for id in sorted(graph.nodes, key=lambda id: graph.nodes[id].traits.shape != "box"):
        if id not in covered and id in closure(onward[id], onward.__getitem__):
            reached = _reached(graph, onward, id)
            if id in reached:
                chosen.append(id)
                covered |= reached
    return chosen


def _reached(graph: Graph, onward: dict[str, list[str]], first: str) -> set[str]:
    """Find where a token can come to at once. A parallel join needs all of its branches."""
    reached: set[str] = set()
    come_from: dict[str, set[str]] = defaultdict(set)
    frontier = [first]
    while frontier:
        here = frontier.pop()
        for id in onward[here]:
            come_from[id].update(graph.around(here))  # A scope is left from one of its nodes.
            needed = graph.predecessors(id) if graph.nodes[id].join == "all" else ()
            if id not in reached and come_from[id].issuperset(needed):
                reached.add(id)
                frontier.append(id)
    return reached


def _at_once(graph: Graph, node: specs.NodeSpec) -> list[str]:
    """List where a token that has come to a node can be next, with no wait."""
    found = [one.id for one in graph.boundaries[node.id] if _fires_at_once(one)]
    if node.traits.is_scope:
        found.append(begin_of(node.id))
    if isinstance(node, specs.SendSpec):
        listeners = (one for one in graph.nodes.values() if isinstance(one, specs.ListenerSpec))
        found += [one.id for one in listeners if one.message == node.message]
    if getattr(node, "error", None) or node.kind in ("step", "call", "escalate"):
        hosts = [host for id in graph.around(node.id) for host in (id, begin_of(id))]
        watchers = (one for host in (*hosts, begin_of(None)) for one in _watchers(graph, host))
        found += [one.id for one in watchers if one.kind in ("error", "escalation")]
    may_be_empty = getattr(node, "for_each", None) is not None
    if may_be_empty or not (node.traits.is_scope or _waits(graph, node)):
        found += _after(graph, node)
    return found


def _watchers(graph: Graph, host: str) -> list[specs.BoundarySpec]:
    return list(graph.boundaries[host]) if host in graph.nodes else []


def _after(graph: Graph, node: specs.NodeSpec) -> list[str]:
    """List the targets of a node's flows. With none, those of the scope that may end with it."""
    while not graph.outgoing[node.id] and node.scope and not getattr(node, "error", None):
        node = graph.nodes[node.scope]
    return [flow.target for flow in graph.outgoing[node.id]]


def _waits(graph: Graph, node: specs.NodeSpec) -> bool:
    if isinstance(node, specs.TimerSpec):
        return node.after is not None and node.after >= SHORTEST_WAIT
    if isinstance(node, specs.ReceiveSpec):
        senders = (one for one in graph.nodes.values() if isinstance(one, specs.SendSpec))
        return all(one.message != node.message for one in senders)
    return isinstance(node, specs.TaskSpec)


def _fires_at_once(boundary: specs.BoundarySpec) -> bool:
    if isinstance(boundary, specs.TimeoutSpec):
        time = boundary.after or boundary.every
        return time is None or time < SHORTEST_WAIT or boundary.anchor != "park"
    return isinstance(boundary, specs.ConditionalSpec)
