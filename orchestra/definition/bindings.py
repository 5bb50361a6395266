"""Finding, in today's code, the Python that a node of any version was written with."""

from functools import lru_cache
from typing import Any

from orchestra.definition.registry import Definition, registry
from orchestra.graph.fields import Function
from orchestra.graph.graph import Graph
from orchestra.graph.renaming import Renaming, is_numbered


def binding(graph: Graph, node: str, role: str) -> Any:
    """Give the function, form or exception classes that are bound to the node, or None."""
    if (definition := registry.get(graph.name)) is None:
        return None
    bound = definition.draft.bindings
    if not _is_positional(graph, node, role) or _is_current(definition, graph):
        return bound.get((node, role))
    if (counterpart := _counterpart(_renaming(graph, definition.sketch), node, role)) in bound:
        return bound[counterpart]
    # What today's code put in the same position is another function, unless it was named so.
    return None if (node, role) in definition.draft.positional else bound.get((node, role))


def label(graph: Graph, node: str) -> str:
    """Give today's label for a node of any version, or else its id."""
    if (definition := registry.get(graph.name)) is None:
        return node
    today = node
    if is_numbered(graph.nodes.get(node)) and not _is_current(definition, graph):
        today = _renaming(graph, definition.sketch)(node)
    return str(definition.draft.labels.get(today, node))


def remedy(graph: Graph, node: str, role: str, *, as_decorator: bool = False) -> str:
    """Say how to supply a function that `binding` does not find."""
    arguments = repr(node) if role == "run" else f"{node!r}, role={role!r}"
    advice = f"Bind one with {'@' if as_decorator else ''}flow.handler({arguments})"
    definition = registry.get(graph.name)
    if definition is None or not _is_positional(graph, node, role):
        return advice
    doubt = ""
    if node in _renaming(graph, definition.sketch).ambiguous:
        doubt = "It is ambiguous which of today's functions it is. "
    if (node, role) not in definition.draft.positional:
        return doubt + advice
    if is_numbered(graph.nodes[node]):
        return f"{doubt}Give an id= to what is numbered {node!r} today. {advice}"
    return f"{doubt}Lead today's new condition through a node of its own. {advice}"


def _is_positional(graph: Graph, node: str, role: str) -> bool:
    return role.startswith("when:") or is_numbered(graph.nodes.get(node))


def _is_current(definition: Definition, graph: Graph) -> bool:
    if graph is definition.sketch:
        return True
    return not definition.problems and graph.version == definition.graph.version


@lru_cache(maxsize=256)
def _renaming(old: Graph, today: Graph) -> Renaming:
    return Renaming(old, today, {})


def _counterpart(renaming: Renaming, node: str, role: str) -> tuple[str, str] | None:
    for flow in renaming.old.outgoing[node]:
        if flow.when == Function(role=role):
            today = renaming.flow(flow)
            return (today.source, f"when:{today.id}") if today else None
    return renaming(node), role
