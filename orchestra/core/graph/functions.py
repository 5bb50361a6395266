"""The Python functions that a document refers to, each by its node and role."""

from collections.abc import Iterator

from orchestra.core.graph.fields import Raw

# The keys of these options are the names of variables, of which one may be called "role".
_MAPS = ("inputs", "outputs", "values", "collect", "counters")


def needed(document: Raw) -> Iterator[tuple[str, str]]:
    """Yield the node and the role of each function that a stored document refers to."""
    for node in document["nodes"]:
        yield from needed_by(node)
    for flow in document["flows"]:
        yield from ((flow["source"], role) for role in _roles(flow))


def needed_by(node: Raw) -> list[tuple[str, str]]:
    """List the node's id and the role for each function that one raw node refers to."""
    # A step's own function is implied, and not written in the document. An external step has none.
    roles = ["run"] if node["kind"] in ("step", "function") and not node.get("topic") else []
    return [(node["id"], role) for role in (*roles, *_roles(node))]


def _roles(part: Raw) -> Iterator[str]:
    """Yield the role of each `{"role": …}` reference at any depth in a raw node or flow."""
    for option, value in part.items():
        if isinstance(value, dict):
            is_function = value.keys() == {"role"} and option not in _MAPS
            yield from [value["role"]] if is_function else _roles(value)
