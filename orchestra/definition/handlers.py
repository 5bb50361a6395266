"""Binding a function to a node that is defined elsewhere: in a BPMN file, or an older version.

Here a handler is a function that the site decorates with `@flow.handler(id)`. `draft.from_a_file`
is the file reader's record of where such functions may be bound, and of which are still missing
(its `gaps`). Only a workflow from a BPMN file has a `draft.picture`.
"""

from typing import Any

from orchestra.core.graph.draft import Draft
from orchestra.core.graph.fields import Function, Raw
from orchestra.definition.normalizing import normalize

_POSITION_IN_THE_GRAPH = ("id", "scope", "join", "split")


def bind(draft: Draft, id: str, role: str, function: Any, options: Raw) -> None:
    """Bind the function of a `flow.handler` to a node, in one role, such as "run" or "form".

    For a BPMN element, the function replaces whatever the file supplied, and may turn the element
    into a step. For a node that only an older version has, the binding is merely kept.
    """
    draft.begin_change()
    file = draft.from_a_file
    node = next((node for node in draft.nodes if node["id"] == id), None)
    if role == "run" and node and node["kind"] == "function" and id in file.replaceable:
        del file.replaceable[id]  # An export's function stays one.
        if options:
            draft.complain(id, f"{id!r} is a function, and takes no options.", "Remove them.")
    elif role == "run" and node and id in file.replaceable:
        _make_a_step(draft, node, options)
    elif (id, role) in draft.bindings and (id, role) not in file.supplied:
        draft.complain(id, f"{id!r} has two functions.", "Remove this handler.")
    elif role == "run" and node and draft.picture:
        # The element is in a BPMN file (only such a draft has a picture), and cannot be a step.
        message = f"{id!r} is a {node['kind']}, which runs no function."
        draft.complain(id, message, "Remove the handler, or make the element a service task.")
    # The file has an expression here. The document must name the function in its place.
    elif (id, role) in file.places:
        holder, key = file.places[id, role]
        holder[key] = Function(role=role)
    # The binding is no longer the file's, so a second handler for it is reported.
    file.supplied.discard((id, role))
    file.gaps.pop((id, role), None)
    if role == "form":
        draft.bind(id, role, function)
    else:
        draft.bind_function(id, role, function)
    # Twins are steps that share one handler, such as a listener's step at each end event.
    for twin in file.twins.get(id, ()) if role == "run" else ():
        bind(draft, twin, role, function, options)


def _make_a_step(draft: Draft, node: Raw, options: Raw) -> None:
    """Turn a BPMN element that has been given a function into a step with the handler's options.

    The node keeps its place in the graph, and loses the options of the kind that it was.
    """
    id = node["id"]
    if node["kind"] != "step":
        for name in node.keys() - _POSITION_IN_THE_GRAPH:
            del node[name]
    # These options change when Python takes over from what the file gave. None removes one.
    for name, value in draft.from_a_file.replaceable.pop(id).items():
        node.pop(name, None)
        if value is not None:
            node[name] = value
    given = {name: v for name, v in normalize(draft, id, options).items() if v is not None}
    if label := given.pop("label", None):
        draft.labels[id] = label
    draft.set_stage(id, given.pop("stage", None))
    node |= {**given, "kind": "step"}
