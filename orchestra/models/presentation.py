"""How a node is shown to people: as today's code says, or as it was stored if it has left the code.

None of this is a part of a version's hash, so that rewording a label makes no new version.
"""

from functools import lru_cache
from typing import NamedTuple, TypedDict

from django.db import router

from orchestra.core.graph.graph import Graph
from orchestra.definition import bindings
from orchestra.definition.registry import Definition, label_in_the_code, registry
from orchestra.models.version import WorkflowVersion


class InTheInbox(TypedDict, total=False):
    description: str
    shared: bool  # All participants see the task's answers.
    withdrawable: bool


class _Former(NamedTuple):
    labels: dict[str, str]
    in_the_inbox: dict[str, InTheInbox]


def to_store(graph: Graph) -> dict[str, InTheInbox]:
    """Say, by node, what the inbox will need if that node is removed from the code."""
    if (definition := registry.get(graph.name)) is None:
        return {}
    draft = definition.draft
    stored: dict[str, InTheInbox] = {id: {} for id in graph.nodes}
    for id, node in stored.items():
        if id in draft.descriptions:
            node["description"] = str(draft.descriptions[id])
        if graph.nodes[id].kind == "task":
            node["shared"] = id in draft.shared
    for id in stored.keys() & (definition.requests.withdrawable_at or ()):
        stored[id]["withdrawable"] = True
    return stored


def is_in_the_code(workflow: str, node: str) -> bool:
    return workflow in registry and node in registry[workflow].draft.scopes


def node_label(workflow: str, node: str) -> str:
    """Give a node's label, or its id if it has none."""
    if is_in_the_code(workflow, node):
        return label_in_the_code(workflow, node)
    return _former(workflow).labels.get(node, node)


def has_label(workflow: str, node: str) -> bool:
    return node_label(workflow, node) != node


def labels(graph: Graph) -> dict[str, str]:
    """Give the labels of those nodes of any version that have one."""
    removed = [id for id in graph.nodes if not is_in_the_code(graph.name, id)]
    former = _former(graph.name).labels if removed else {}
    return {id: former[id] for id in removed if id in former} | bindings.labels(graph)


def description(workflow: str, node: str) -> str:
    if is_in_the_code(workflow, node):
        return str(registry[workflow].draft.descriptions.get(node, ""))
    return _former(workflow).in_the_inbox.get(node, {}).get("description", "")


def is_shared(workflow: str, node: str) -> bool:
    if is_in_the_code(workflow, node):
        return node in registry[workflow].draft.shared
    return _former(workflow).in_the_inbox.get(node, {}).get("shared", False)


def was_made_private(workflow: str, node: str) -> bool:
    """Say whether a task that has left the code is known not to have been shared by then."""
    return _former(workflow).in_the_inbox.get(node, {}).get("shared") is False


def withdrawable_at(workflow: str) -> list[str] | None:
    """List the nodes at which a request's starter may withdraw it, or give None for any."""
    nodes = registry[workflow].requests.withdrawable_at
    if not nodes:
        return nodes
    former = _former(workflow).in_the_inbox
    return nodes + [id for id, node in former.items() if node.get("withdrawable")]


def _former(workflow: str) -> _Former:
    return _read_former(router.db_for_write(WorkflowVersion), workflow, registry.get(workflow))


@lru_cache(maxsize=256)
def _read_former(using: str, workflow: str, today: Definition | None) -> _Former:
    """Read each node that today's code lacks from the newest version that had it."""
    found = _Former({}, {})
    versions = WorkflowVersion.objects.using(using).filter(name=workflow).order_by("number")
    for stored_labels, in_the_inbox in versions.values_list("labels", "in_the_inbox"):
        for id, node in (in_the_inbox or {}).items():
            # A numbered id, such as "review:at:1", may be another node in each version.
            if ":" not in id and not is_in_the_code(workflow, id):
                found.in_the_inbox[id] = node
                found.labels.pop(id, None)
                if stored_labels and id in stored_labels:
                    found.labels[id] = stored_labels[id]
    return found


def forget() -> None:
    _read_former.cache_clear()
