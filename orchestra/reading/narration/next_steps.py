"""What follows a node, in the words of the people who wait for it.

The search goes into a scope that has no label, and out of a scope whose branch has ended.
"""

from collections.abc import Iterable

from django.utils.translation import gettext as _

from orchestra.core.graph import outcomes, specs
from orchestra.core.graph.document import Flow, begin_of
from orchestra.core.graph.graph import Graph, closure
from orchestra.models import Instance, Token, presentation
from orchestra.reading.narration import people
from orchestra.words import labelled, listed, quoted, spoken

NO_ANSWER = ""  # The outcome after a timeout. None stands for an outcome that is not known.


def next_steps(graph: Graph, token: Token, *, is_a_vote: bool) -> list[str]:
    """Return a sentence for each way on from a token's node, as in "If approved: “Pay”"."""
    conditions = {
        "approve": _("Once enough have approved") if is_a_vote else _("If approved"),
        "reject": _("If rejected"),
        "send_back": _("If sent back"),
        "accept": _("If accepted"),
        "decline": _("If declined"),
    }
    node = token.instance._node(token.node)
    declared = outcomes.declared(graph.nodes[token.node])
    sentences = []
    for flow in _flows_out(graph, token.node):
        if flow.on and declared is not None and flow.on not in declared:
            continue  # A scope's flow, for an outcome of another of its nodes.
        if flow.on:
            label = node.outcome_label(flow.on)
            when = _("If the answer is “%s”") % (label or spoken(flow.on))
            if not people.is_reworded(flow.on, label):
                when = conditions.get(flow.on, when)
        elif flow.when is not None or flow.default:
            when = _("Perhaps then")
        else:
            when = _("Then")
        if what := _first_labels_from(graph, [flow], flow.on, token.instance):
            sentences.append(labelled(when, what) + ".")
    return sentences


def first_labels_after(graph: Graph, timeout: str, instance: Instance) -> str:
    """Name what a timeout leads to."""
    return _first_labels_from(graph, _taken(graph, timeout, NO_ANSWER), NO_ANSWER, instance)


def label_of(graph: Graph, node: str) -> str:
    return spoken(presentation.labels(graph).get(node, node))


def _flows_out(graph: Graph, node: str) -> list[Flow]:
    """Return a node's flows, or if it ends a scope, those of the nearest scope that has some."""
    return next((list(flows) for id in graph.around(node) if (flows := graph.outgoing[id])), [])


def _taken(graph: Graph, node: str, outcome: str | None) -> list[Flow]:
    """Return the flows out of a node that a token with this outcome may take."""
    flows = _flows_out(graph, node)
    if outcome is None:
        return flows
    possible = [flow for flow in flows if flow.on in (None, outcome)]
    if any(flow.on for flow in possible):
        return [flow for flow in possible if not flow.default]
    return possible


def _first_labels_from(
    graph: Graph, flows: Iterable[Flow], outcome: str | None, instance: Instance
) -> str:
    """Name the first nodes along these flows that mean something to a person.

    Those are tasks, waits, ends and labelled work. The search passes through any other node.
    """
    labels = presentation.labels(graph)

    def after_an_end(end: specs.EndSpec) -> list[str]:
        """Return what follows an end's scope, or the boundary that catches the end's error."""
        if end.scope is None or end.continue_as_new:
            return []
        if end.error is None:
            return [flow.target for flow in _taken(graph, end.id, outcome)]
        catchers = [one for one in graph.boundaries[end.scope] if isinstance(one, specs.CatchSpec)]
        return [catcher.id for catcher in catchers if catcher.code == end.error]

    def matters(id: str) -> bool:
        node = graph.nodes[id]
        if isinstance(node, specs.EndSpec):
            return id in labels or not after_an_end(node)
        if isinstance(node, specs.TaskSpec | specs.WaitSpec):
            return True
        # A gateway (a diamond) only routes, and an instant node is no work that anyone waits for.
        return id in labels and node.traits.shape != "diamond" and not node.traits.is_instant

    def onward(id: str) -> list[str]:
        node = graph.nodes[id]
        if matters(id):
            return []
        if isinstance(node, specs.EndSpec):
            return after_an_end(node)
        if isinstance(node, specs.ScopeSpec):
            return [flow.target for flow in _flows_out(graph, begin_of(id))]
        # A quorum, a for-each or a child gives an outcome of its own.
        gives_an_outcome = node.quorum or isinstance(node, specs.ActivitySpec)
        return [flow.target for flow in _taken(graph, id, None if gives_an_outcome else outcome)]

    reached = closure([flow.target for flow in flows], onward)
    names = []
    for id, node in graph.nodes.items():
        if id in reached and matters(id):
            # After the end of a scope or of a child, the request goes on.
            is_the_end = isinstance(node, specs.EndSpec) and not (node.scope or instance.parent_id)
            name = quoted(label_of(graph, id))
            names.append(_("it ends as %s") % name if is_the_end else name)
    return listed(names, _("or"))
