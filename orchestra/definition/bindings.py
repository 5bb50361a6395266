"""Finding, in today's code, the Python that a node of any version was written with.

A version stores no code, so an instance on an old version runs the functions of today's code: the
code that this process has loaded. A design's release supplies its own, which never change. A
function is bound to a node's id and a role, such as "run".

A boundary that was given no `id=` is numbered by its position, as in "review:after:1". After an
edit, that id may belong to another boundary, and the same goes for a flow's id. The functions of
both are called positional. A node's counterpart is the node of today's graph that matches it.

A fingerprint is what a version stores of a function in order to recognise it later.
"""

from functools import lru_cache
from typing import Any

from orchestra.core.graph.fields import Function
from orchestra.core.graph.fingerprints import class_name
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.picture import Picture
from orchestra.core.graph.renaming import Renaming, is_numbered
from orchestra.core.graph.specs import NodeSpec
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition


def binding(graph: Graph, node: str, role: str) -> Any:
    """Return today's function, form or exception classes for a node of any version, or None.

    A node with an `id=` is found by that id. A numbered boundary or a flow's condition may have
    moved, so it is found by comparing the old graph with today's.
    """
    if (definition := catalogue.for_graph(graph)) is None:
        return None
    bound = definition.bindings
    if definition.is_version(graph):
        return bound.get((node, role))
    # One role serves a timer's time, a for-each's condition and a quorum's test. A function that
    # was written for one of those must not be called for another.
    if role == "until" and _until_has_another_meaning(definition, graph, node):
        return None
    if not _is_positional(graph, node, role):
        return bound.get((node, role))
    # An `id=` or a `flow.handler` names this very node, which overrides any comparison.
    if _is_bound_by_name(definition, node, role):
        return bound[node, role]
    # What today's code merely has in the same position is another function.
    return _recognised(definition, graph, node, role)


def _until_has_another_meaning(definition: Definition, graph: Graph, node: str) -> bool:
    """Say whether today's node uses the role "until" for another purpose than the old node did.

    That one role serves a timer's time, a for-each's condition, and the test of a quorum's votes.
    """
    today = definition.graph_as_written.nodes.get(node)
    return _use_of_until(today) not in (None, _use_of_until(graph.nodes.get(node)))


def _use_of_until(node: NodeSpec | None) -> str | None:
    """Name the purpose for which a node has a function in the role "until", or return None."""
    each = getattr(node, "for_each", None)
    uses = {
        "time": getattr(node, "until", None),
        "condition": each and each.until,
        "vote": each and each.quorum and each.quorum.when,
    }
    return next((use for use, value in uses.items() if isinstance(value, Function)), None)


def is_retried(graph: Graph, node: str, error: BaseException) -> bool:
    """Say whether a step's `Retry(on=)` covers an error. With no `Retry`, any error is covered.

    Today's exception classes are used if the step has any, or else the names that its version
    stored.
    """
    if kinds := binding(graph, node, "retry_on"):
        return isinstance(error, kinds)
    # For this role, the fingerprint is the names of the exception classes.
    if names := graph.fingerprint(node, "retry_on"):
        return any(class_name(kind) in names.split() for kind in type(error).__mro__)
    return True


def has_other_code(graph: Graph, node: str, role: str) -> bool:
    """Say whether `graph` was stored with another function for this node and role than today's.

    That includes the case where today's code has none. The answer is False if `graph` is today's
    version, or if it stored no fingerprint to compare.
    """
    definition = catalogue.for_graph(graph)
    if definition is None or definition.is_version(graph):
        return False
    today = definition.graph_as_written
    place = (node, role)
    if _is_positional(graph, node, role):
        place = _counterpart(_renaming(graph, today), node, role) or place
    return graph.fingerprint(node, role) not in (None, today.fingerprint(*place))


def is_overruled(graph: Graph, node: str, role: str) -> bool:
    """Say whether an old node gets its function from a `flow.handler`, despite a counterpart.

    `binding` prefers a function that is bound to the old node's very id. This is true if the node's
    counterpart in today's graph has a different function, which is therefore not used.
    """
    definition = catalogue.for_graph(graph)
    if definition is None or definition.is_version(graph) or not _is_positional(graph, node, role):
        return False
    return _recognised(definition, graph, node, role) not in (None, binding(graph, node, role))


def _is_bound_by_name(definition: Definition, node: str, role: str) -> bool:
    """Say whether today's code names this very node, with an `id=` or in a `flow.handler`."""
    return (node, role) in definition.bindings and (
        node,
        role,
    ) not in definition.positional_bindings


def _recognised(definition: Definition, graph: Graph, node: str, role: str) -> Any:
    """Return the function that today's graph has for the counterpart of an old node, or None."""
    counterpart = _counterpart(_renaming(graph, definition.graph_as_written), node, role)
    return definition.bindings.get(counterpart) if counterpart else None


def stage(graph: Graph, node: str) -> str:
    """Return the `stage=` that today's code gives a node of any version, or else empty text."""
    definition = catalogue.for_graph(graph)
    if definition is None or not definition.stages:
        return ""
    if is_numbered(graph.nodes.get(node)) and not definition.is_version(graph):
        node = _renaming(graph, definition.graph_as_written)(node)
    return definition.stages.get(node, "")


def picture(graph: Graph) -> Picture | None:
    """Give the drawing from today's BPMN file, if that is a drawing of this version."""
    definition = catalogue.for_graph(graph)
    return definition.picture if definition and definition.is_version(graph) else None


def remedy(graph: Graph, node: str, role: str, *, as_decorator: bool = False) -> str:
    """Return advice, for an error message, on supplying a function that `binding` does not find."""
    if graph.document.release:
        return "Put it back into the design's toolbox, under the name that it had"
    arguments = repr(node) if role == "run" else f"{node!r}, role={role!r}"
    advice = f"Bind one with {'@' if as_decorator else ''}flow.handler({arguments})"
    definition = catalogue.for_graph(graph)
    if definition and role == "until" and _until_has_another_meaning(definition, graph, node):
        return f"Today's {node!r} has a function for another purpose: give it a new id. {advice}"
    if definition is None or not _is_positional(graph, node, role):
        return advice
    doubt = ""
    if node in _renaming(graph, definition.graph_as_written).ambiguous:
        doubt = "It is ambiguous which of today's functions it is. "
    # If today's code has a function of its own in that position, a handler would clash with it. The
    # advice then begins with how to move that function away.
    if (node, role) not in definition.positional_bindings:
        return doubt + advice
    if is_numbered(graph.nodes[node]):
        return f"{doubt}Give an id= to what is numbered {node!r} today. {advice}"
    return f"{doubt}Lead today's new condition through a node of its own. {advice}"


def _is_positional(graph: Graph, node: str, role: str) -> bool:
    """Say whether a function's key comes from its position, and so can differ between versions."""
    return role.startswith("when:") or is_numbered(graph.nodes.get(node))


@lru_cache(maxsize=256)
def _renaming(old: Graph, today: Graph) -> Renaming:
    """Return the mapping from an old graph's nodes and flows to their counterparts today."""
    return Renaming(old, today, {})


def _counterpart(renaming: Renaming, node: str, role: str) -> tuple[str, str] | None:
    """Return the node and role of an old function in today's graph, or None if it has gone."""
    for flow in renaming.old.outgoing[node]:
        # A flow's condition is bound to the flow's source, in the role "when:<the flow's id>".
        if flow.when == Function(role=role):
            today = renaming.flow(flow)
            return (today.source, f"when:{today.id}") if today else None
    return renaming(node), role
