"""Binding a function to a node that is defined elsewhere: in a BPMN file, or an older version."""

from typing import Any

from orchestra.definition.normalizing import normalize
from orchestra.graph.draft import Draft
from orchestra.graph.fields import Raw

_PLACE = ("id", "scope", "join", "split")


def bind(draft: Draft, id: str, role: str, function: Any, options: Raw) -> None:
    draft.check_open()
    node = next((node for node in draft.nodes if node["id"] == id), None)
    if role == "run" and node and id in draft.replaceable:
        draft.replaceable.remove(id)
        if node["kind"] != "step":
            for name in node.keys() - _PLACE:
                del node[name]
        given = {name: v for name, v in normalize(draft, id, options).items() if v is not None}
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
