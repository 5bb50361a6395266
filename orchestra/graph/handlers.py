"""Functions that are bound to a node apart from its definition, and those that a document needs."""

from collections.abc import Iterator
from typing import Any

from orchestra.graph.draft import Draft
from orchestra.graph.fields import Raw
from orchestra.graph.lowering import lower

_PLACE = ("id", "scope", "join", "split")
_MAPS = ("inputs", "outputs", "values", "collect")


def bind(draft: Draft, id: str, role: str, function: Any, options: Raw) -> None:
    draft.check_open()
    node = next((node for node in draft.nodes if node["id"] == id), None)
    if role == "run" and node and id in draft.replaceable:
        draft.replaceable.remove(id)
        if node["kind"] != "step":
            for name in node.keys() - _PLACE:
                del node[name]
        given = {name: v for name, v in lower(draft, id, options).items() if v is not None}
        if label := given.pop("label", None):
            draft.labels[id] = label
        node |= {**given, "kind": "step"}
    elif (id, role) in draft.bindings:
        draft.complain(id, f"{id!r} has two functions.", "Remove this handler.")
    elif role == "run" and node and draft.picture:
        message = f"{id!r} is a {node['kind']}, which runs no function."
        draft.complain(id, message, "Remove the handler, or make the element a service task.")
    if role == "form":
        draft.bind(id, role, function)
    else:
        draft.bind_function(id, role, function)


def needed(document: Raw) -> Iterator[tuple[str, str]]:
    """Yield the node and the role of each function that a stored document refers to."""
    for node in document["nodes"]:
        yield from needed_by(node)
    for flow in document["flows"]:
        yield from ((flow["source"], role) for role in _roles(flow))


def needed_by(node: Raw) -> list[tuple[str, str]]:
    roles = ["run"] if node["kind"] == "step" else []
    return [(node["id"], role) for role in (*roles, *_roles(node))]


def _roles(part: Raw) -> Iterator[str]:
    for option, value in part.items():
        if isinstance(value, dict):
            is_function = value.keys() == {"role"} and option not in _MAPS
            yield from [value["role"]] if is_function else _roles(value)
