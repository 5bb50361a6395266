"""Mistakes in the shape of a graph. Each rule yields all that it finds."""

from collections.abc import Iterator
from dataclasses import replace

from orchestra.core.graph import outcomes
from orchestra.core.graph.document import BEGIN, CLEANUP, begin_of
from orchestra.core.graph.graph import Graph, closure
from orchestra.core.graph.problems import Problem
from orchestra.core.graph.specs import (
    ActivitySpec,
    BoundarySpec,
    CatchSpec,
    ChangeSpec,
    CompensateSpec,
    CompensationSpec,
    EndSpec,
    GatewaySpec,
    RaceSpec,
    StartSpec,
    StepSpec,
)
from orchestra.core.values.mistakes import suggest


def check(graph: Graph) -> Iterator[Problem]:
    for rule in (_reachable, _flows, _outcomes, _quorums, _boundaries, _restarts, _races, _events):
        yield from rule(graph)


def of_a_drawing(graph: Graph, *, warnings: bool) -> list[Problem]:
    """List the errors of a workflow from a BPMN file, or with `warnings` its warnings instead.

    Where a problem has advice that speaks of the diagram, that replaces the advice about Python.
    """
    return [
        replace(problem, advice=problem.advice_in_a_drawing or problem.advice)
        for problem in check(graph)
        if problem.is_a_warning_in_a_drawing == warnings
    ]


def _reachable(graph: Graph) -> Iterator[Problem]:
    """Report beginnings that lead nowhere, and nodes that no beginning leads to."""

    def onward(id: str) -> list[str]:
        return graph.successors(id) + ([begin_of(id)] if graph.nodes[id].traits.is_scope else [])

    reached = closure(graph.entries, onward)
    for id, node in graph.nodes.items():
        starts_on_messages = id == BEGIN and graph.starts
        if node.traits.is_beginning and not graph.outgoing[id] and not starts_on_messages:
            if id == CLEANUP:
                yield Problem(id, "Nothing follows its cleanup.", "Write .cleanup.then(…).")
            else:
                whose = f"the beginning of {node.scope!r}" if node.scope else "its beginning"
                drawn = "Draw a flow from the start event."
                message = f"Nothing follows {whose}."
                scope = (node.scope,) if node.scope else ()
                yield Problem(id, message, "Write .begin.then(…).", drawn, other_nodes=scope)
        elif id not in reached and not (node.traits.is_origin or graph.can_be_called(id)):
            hints = ("Lead a flow to it with .then(…).", "Draw a flow to it, or delete it.")
            yield Problem(id, f"{id!r} is unreachable.", *hints, is_a_warning_in_a_drawing=True)


def _flows(graph: Graph) -> Iterator[Problem]:
    """Report flows that leave an end, enter a beginning or a boundary, or cross a scope's edge.

    A node that takes only its first open flow is also reported if it has several default flows.
    """
    for id, node in graph.nodes.items():
        if isinstance(node, EndSpec) and graph.outgoing[id]:
            yield Problem(id, f"A flow leaves the end {id!r}.", "Start it from an earlier node.")
        if node.traits.is_origin and graph.incoming[id]:
            yield Problem(id, f"A flow leads into {id!r}.", "Lead it to the node that follows.")
        if sum(flow.default for flow in graph.outgoing[id]) > 1 and node.split == "first":
            yield Problem(id, f"{id!r} has more than one otherwise().", "Keep one of them.")
        for flow in graph.outgoing[id]:
            if graph.nodes[flow.target].scope != node.scope:
                message = f"The flow from {id!r} to {flow.target!r} crosses the edge of a scope."
                hint = "Make both nodes in one scope, or wire the scope itself."
                drawn = "Draw it to or from the subprocess itself."
                yield Problem(id, message, hint, drawn, other_nodes=(flow.target,))


def _outcomes(graph: Graph) -> Iterator[Problem]:
    """Report flows that are taken on an outcome which their source never has."""
    for flow in graph.document.flows:
        if flow.on is not None:
            yield from _unknown(flow.source, flow.on, outcomes.possible(graph, flow.source))


def unrouted_outcomes(graph: Graph) -> Iterator[Problem]:
    """Report outcomes that no flow takes, and votes whose result makes no difference.

    Such a graph is valid, so these are only warnings.
    """
    for id, node in graph.nodes.items():
        for_each = node.for_each if isinstance(node, ActivitySpec) else None
        quorum = for_each.quorum if for_each else node.quorum
        flows = graph.outgoing[id]
        # A gateway that follows may test the outcome, so a flow to one gives no warning.
        ignores_outcome = not any(
            f.conditional or isinstance(graph.nodes[f.target], GatewaySpec) for f in flows
        )
        if getattr(node, "approval", None) and flows and ignores_outcome:
            message = f"{id!r} goes on the same way whether it is approved or rejected."
            yield Problem(id, message, "Wire .on('approve') and .on('reject').")
        elif quorum and (quorum.outcome or quorum.when) and flows and ignores_outcome:
            message = f"{id!r} goes on the same way whether its quorum is met or has failed."
            yield Problem(id, message, "Wire .on('met') and .on('failed').")
        # None stands for a flow with no `on`, which any outcome may take.
        routed = {flow.on for flow in graph.outgoing[id]}
        for outcome in outcomes.declared(node) or ():
            if routed and None not in routed and outcome not in routed:
                hint = f"Add .on({outcome!r}).then(…) or .otherwise().then(…)."
                yield Problem(id, f"No flow leaves {id!r} on {outcome!r}.", hint)


def _quorums(graph: Graph) -> Iterator[Problem]:
    """Report quorums that need more branches than there are, or count an impossible outcome."""
    for id, node in graph.nodes.items():
        for_each = node.for_each if isinstance(node, ActivitySpec) else None
        if for_each and for_each.quorum and for_each.quorum.outcome:
            declared = set(getattr(node, "outcomes", ()))
            yield from _unknown(id, for_each.quorum.outcome, declared or None)
        if not node.quorum:
            continue
        sources = graph.predecessors(id)
        if sources and isinstance(node.quorum.n, int) and node.quorum.n > len(sources):
            message = f"{id!r} needs {node.quorum.n} branches, but has {len(sources)}."
            yield Problem(id, message, "Lower the quorum. To count items, use ForEach(until=…).")
        known = [outcomes.possible(graph, source) for source in sources]
        if node.quorum.outcome and known and None not in known:
            arriving = {outcome for possible in known for outcome in possible or ()}
            yield from _unknown(id, node.quorum.outcome, arriving)


def _unknown(id: str, outcome: str, known: set[str] | None) -> Iterator[Problem]:
    """Report an outcome that is not among the `known` ones. With None, any outcome may occur."""
    if known is not None and outcome not in known:
        none = "List it in outcomes=[…]. After a join or a for-each, use a Quorum or collect."
        hint = suggest(outcome, known) if known else none
        yield Problem(id, f"{id!r} has no outcome {outcome!r}.", hint)


def _boundaries(graph: Graph) -> Iterator[Problem]:
    """Report boundaries on a host at which they could never fire."""
    for id, node in graph.nodes.items():
        if not isinstance(node, BoundarySpec):
            continue
        host = graph.nodes[node.host]
        if node.inside:
            if isinstance(node, CompensationSpec) and not node.scope:
                hints = ("Use flow.cleanup.", "Put the compensation on an activity.")
                yield Problem(id, "A whole workflow is not compensated.", *hints)
        elif not (host.traits.waits or isinstance(host, RaceSpec)):
            hint = "Put it on a step, or on a node that waits."
            message = f"{id!r} is on {host.id!r}, where no token stays."
            yield Problem(id, message, hint, other_nodes=(host.id,))
        elif isinstance(node, CatchSpec) and not host.traits.can_raise:
            hint = "Put on_error() on a step, a scope or a call."
            message = f"{host.id!r} raises no error for {id!r} to catch."
            drawn = "That way is never taken. Let a gateway after it choose the way."
            yield Problem(
                id, message, hint, drawn, is_a_warning_in_a_drawing=True, other_nodes=(host.id,)
            )


def _restarts(graph: Graph) -> Iterator[Problem]:
    """Report an `on_change` that could interrupt anything, and have finished work done again."""
    for id, node in graph.nodes.items():
        if isinstance(node, ChangeSpec) and node.inside and node.interrupt:
            repeated = graph.downstream([id]) & graph.main_path
            if work := sorted(one for one in repeated if not isinstance(graph.nodes[one], EndSpec)):
                message = (
                    f"{id!r} can fire at any time, and leads back to {work[0]!r}. An edit could "
                    "then repeat a step that is done, such as a payment."
                )
                hint = "Put what an edit must repeat in a scope, and call on_change on that scope."
                yield Problem(id, message, hint, other_nodes=(work[0],))


def _events(graph: Graph) -> Iterator[Problem]:
    """Report compensations of unknown nodes, and beginnings that take the same message."""
    for id, node in graph.nodes.items():
        if isinstance(node, CompensateSpec) and node.of and node.of not in graph.nodes:
            hint = suggest(node.of, graph.nodes)
            message = f"{id!r} compensates {node.of!r}, which is no node."
            yield Problem(id, message, hint, other_nodes=(node.of,))
        elif isinstance(node, StartSpec) and node.message and graph.starts[node.message] != id:
            yield Problem(id, f"Two beginnings take {node.message!r}.", "Keep one of them.")


def _races(graph: Graph) -> Iterator[Problem]:
    """Report nodes after a race that do not wait, or that join branches."""
    for flow in graph.document.flows:
        target = graph.nodes[flow.target]
        inline = isinstance(target, StepSpec) and not target.background
        unfit = not target.traits.waits or inline or target.join != "each"
        if isinstance(graph.nodes[flow.source], RaceSpec) and unfit:
            message = f"{target.id!r} cannot take part in the race {flow.source!r}."
            hint = "Follow a race with nodes that wait and do not join."
            yield Problem(target.id, message, hint, other_nodes=(flow.source,))
