"""A workflow with its data taken out, so that whatever data decided becomes a free choice.

No step raises an error here. So an error boundary on a scope with such steps gets a twin: a timeout
that may fire at any moment and leads to the boundary. The twin's id is the boundary's plus "!".
"""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from orchestra.core.graph import outcomes, specs
from orchestra.core.graph.document import BEGIN, CLEANUP, Document, Flow, begin_of
from orchestra.core.graph.fields import Function
from orchestra.core.graph.graph import Graph, closure

STEP_OUTCOME = "on:"


def skeleton(graph: Graph, entry: str) -> Graph:
    """Return a graph with the same routes, whose nodes run no code and read no variables.

    It begins at `entry`, and has no cleanup branch unless that is the entry.
    """
    testers = {flow.source for flow in graph.document.flows if flow.on}
    tested = {origin.id for id in testers for origin in outcomes.origins(graph, id)}
    nodes = [bare for node in graph.nodes.values() for bare in _bare_nodes(graph, node, tested)]
    flows = [_bare_flow(graph, flow) for flow in graph.document.flows]
    # A node that the graph lacks is a twin, which leads to its error boundary.
    flows += [Flow(source=n.id, target=n.id[:-1]) for n in nodes if n.id not in graph.nodes]
    flows = [flow for flow in flows if flow.source == entry or flow.source not in graph.entries]
    # The boundaries that watch the whole workflow do not watch its cleanup.
    if entry == CLEANUP:
        nodes = [node for node in nodes if getattr(node, "host", None) != BEGIN]
    flows = [f.model_copy(update={"source": BEGIN}) if f.source == entry else f for f in flows]
    nodes = [node for node in nodes if node.id != CLEANUP]
    parts: dict[str, Any] = {"nodes": tuple(nodes), "flows": tuple(flows)}
    return Graph(Document.model_construct(format=1, name=graph.name, **parts))


def _bare_nodes(graph: Graph, node: specs.NodeSpec, tested: set[str]) -> Iterator[specs.NodeSpec]:
    """Yield the nodes that stand for one node in the skeleton.

    Instant work becomes a gateway, work that takes time a wait, and a boundary a timeout that may
    fire at any moment. `tested` has the nodes whose outcome some flow tests.
    """
    quorum = node.quorum
    # Whether a branch counts becomes a function, which the search answers both ways.
    if quorum and (quorum.when or quorum.outcome):
        quorum = quorum.model_copy(update={"outcome": None, "when": Function(role="counts")})
    shared: dict[str, Any] = {"id": node.id, "scope": node.scope, "quorum": quorum}
    shared |= {"join": node.join, "split": node.split}
    if isinstance(node, specs.BoundarySpec):
        # A compensation boundary never fires while its host runs, so it must not become a timeout.
        # As a gateway that no flow enters, it is never reached, and its flows still have a source.
        if isinstance(node, specs.CompensationSpec):
            yield specs.GatewaySpec.model_construct(kind="gateway", **shared)
            return
        if isinstance(node, specs.CatchSpec) and graph.nodes[node.host].traits.is_scope:
            # The boundary stays, to catch the scope's error ends. If a node inside can raise an
            # error too, the timeout below is added as the boundary's twin.
            yield node
            if not _may_raise(graph, node.host):
                return
            shared["id"] += "!"
        shared |= {"host": node.host, "interrupt": node.interrupt, "after": timedelta()}
        yield specs.TimeoutSpec.model_construct(kind="timeout", **shared)
    elif isinstance(node, specs.TimerSpec):
        yield specs.TimerSpec.model_construct(kind="timer", after=timedelta(), **shared)
    elif isinstance(node, specs.EndSpec):
        # Continuing as new ends this instance's branches, and the successor is not explored.
        ends_all = node.terminate or node.continue_as_new
        yield node.model_copy(update={"terminate": ends_all, "continue_as_new": False})
    elif isinstance(node, specs.StartSpec | specs.GatewaySpec | specs.RaceSpec | specs.ScopeSpec):
        shared["kind"] = node.kind
        yield type(node).model_construct(**shared)
    elif node.traits.is_instant or (
        isinstance(node, specs.StepSpec) and not _takes_time(graph, node)
    ):
        yield specs.GatewaySpec.model_construct(kind="gateway", **shared)
    else:
        # The search tries each outcome of a wait, so outcomes that no flow tests are left out.
        known = (node.id in tested and outcomes.declared(node)) or ()
        yield specs.WaitSpec.model_construct(kind="wait", outcomes=known, **shared)


def _takes_time(graph: Graph, step: specs.StepSpec) -> bool:
    """Say whether other things can happen while a token is at the step, so that it is a wait."""
    return bool(step.background or step.for_each or graph.boundaries[step.id])


def _may_raise(graph: Graph, scope: str) -> bool:
    """Say whether any node inside a scope, at any depth, can raise a business error."""
    inside = closure([begin_of(scope)], lambda id: [*graph.successors(id), *_begins(graph, id)])
    nodes = [graph.nodes[id] for id in inside]
    return any(node.traits.can_raise and not node.traits.is_scope for node in nodes)


def _begins(graph: Graph, id: str) -> list[str]:
    """Return the beginning of a node's subflow as a list, which is empty if it is no scope."""
    return [begin_of(id)] if graph.nodes[id].traits.is_scope else []


def _bare_flow(graph: Graph, flow: Flow) -> Flow:
    """Replace a condition with a free choice. `on=` stays if all the outcomes are declared."""
    if flow.when is not None:
        return flow.model_copy(update={"when": Function(role=flow.id)})
    if flow.on is not None:
        origins = outcomes.origins(graph, flow.source)
        # If only running a node can tell its outcome, the test of that outcome is a free choice
        # too.
        if not all(not node.traits.is_scope and outcomes.declared(node) for node in origins):
            return flow.model_copy(
                update={"on": None, "when": Function(role=STEP_OUTCOME + flow.on)}
            )
    return flow
