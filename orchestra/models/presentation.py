"""How a node is shown to people: as today's code says, or as it was stored if it has left the code.

None of this is a part of a version's hash, so that rewording a label makes no new version.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple, TypedDict

from django.db import router
from django.db.models import Q

from orchestra.core.graph.document import is_release
from orchestra.core.graph.graph import Graph
from orchestra.definition.catalogue import catalogue
from orchestra.definition.definitions import Definition
from orchestra.definition.names import is_numbered, name_of_node
from orchestra.models.version import WorkflowVersion, labels_of, nodes_of
from orchestra.words import spoken


class InTheInbox(TypedDict, total=False):
    """What a version stores of a node, beside its label, for when the node has left the code."""

    description: str
    outcome_labels: dict[str, str]
    shared: bool  # All participants see the task's answers.
    withdrawable: bool


class _RemovedNodes(NamedTuple):
    labels: dict[str, str]
    in_the_inbox: dict[str, InTheInbox]


@dataclass(frozen=True)
class ShownNode:
    """The one lookup of a node's label, description and form. `shown_node` makes one.

    A node that today's code has is shown as that code says. A node that has been removed is shown
    as it was in the newest version that had it.
    """

    workflow: str
    id: str
    today: Definition | None
    get_version: Callable[[], str | None]  # Called only if needed, since it may cost a query.
    may_be_of_a_release: bool = True  # False saves that query if the workflow has left the code.

    @property
    def is_in_the_code(self) -> bool:
        return self.today is not None and self.id in self.today.nodes

    @property
    def has_label(self) -> bool:
        return self.label != self.id

    @property
    def label(self) -> str:
        """The node's label, or its id if it has none."""
        if self._may_be_another_node_today():
            return self._label_in_its_version()
        if self.today and self.is_in_the_code:
            return str(self.today.labels.get(self.id, self.id))
        # The node has left the code, so the newest version that had it gives the label.
        if self.id in self._removed().in_the_inbox:
            return self._removed().labels.get(self.id) or self.id
        return self._label_in_its_version()

    @property
    def name(self) -> str:
        """The label, or else words that are made from the node, such as "timeout of review"."""
        if self.has_label or not (version := self.get_version()):
            return self.label
        nodes = nodes_of(_database(), version)
        return name_of_node(self.id, nodes, lambda id: replace(self, id=id).label)

    @property
    def description(self) -> str:
        if self.today and self.is_in_the_code:
            return str(self.today.descriptions.get(self.id, ""))
        return self._as_last_stored().get("description", "")

    def outcome_label(self, outcome: str | None) -> str:
        """Return the label that `outcomes=` gives an outcome, or "" if it gives none."""
        if self.today and self.is_in_the_code:
            return str(self.today.outcome_labels.get(self.id, {}).get(outcome or "", ""))
        return self._as_last_stored().get("outcome_labels", {}).get(outcome or "", "")

    def choices(self, outcomes: Iterable[str]) -> list[tuple[str, str]]:
        """Pair each of these outcomes with the words for its button."""
        return [(outcome, self.outcome_label(outcome) or spoken(outcome)) for outcome in outcomes]

    @property
    def is_shared(self) -> bool:
        """Whether all of a request's participants see the answers to this task."""
        if self.today and self.is_in_the_code:
            return self.id in self.today.shared_tasks
        return self._as_last_stored().get("shared", False)

    @property
    def was_made_private(self) -> bool:
        """Whether a removed task is known not to have been shared when it left the code."""
        return self._as_last_stored().get("shared") is False

    @property
    def form(self) -> Any:
        """The task's form class, or None. A removed task has the one that `flow.handler` binds."""
        return self.today.bindings.get((self.id, "form")) if self.today else None

    def _may_be_another_node_today(self) -> bool:
        """Say whether this id may mean one node in its own version and another in today's code.

        That is so for a numbered boundary of any version but today's. A boundary that was given no
        `id=` is numbered by its position, as in "review:at:1", so an edit can pass its id to
        another boundary. Today's label for that id must then not be used.
        """
        node = self.today.nodes.get(self.id) if self.today else None
        # An id that the author chose keeps its meaning, and the version need not be read.
        is_named = ":" not in self.id or (node is not None and not is_numbered(node))
        if is_named or not (version := self.get_version()):
            return False
        if self.today and self.today.version == version:
            return False
        return is_numbered(nodes_of(_database(), version).get(self.id, {}))

    def _label_in_its_version(self) -> str:
        """Return the label that the node's own version stored, or else the node's id."""
        version = self.get_version()
        return labels_of(_database(), version).get(self.id, self.id) if version else self.id

    def _as_last_stored(self) -> InTheInbox:
        """Return what the newest version with this node stored of it, if the node was removed.

        The result is empty for a node that today's code has.
        """
        return self._removed().in_the_inbox.get(self.id, {})

    def _removed(self) -> _RemovedNodes:
        """Return what is stored of all the workflow's nodes that today's code no longer has."""
        version = self.get_version() if self.may_be_of_a_release and not self.today else None
        release = version if version and is_release(version) else None
        return _removed_nodes(_database(), self.workflow, self.today, release)


def shown_node(workflow: str, version: str | None, id: str) -> ShownNode:
    """Look up a node of one version, or with None, of whichever version last had it."""
    return ShownNode(workflow, id, catalogue.for_version(workflow, version), lambda: version)


def labels_in(workflow: str, version: str, ids: Iterable[str]) -> dict[str, str]:
    """Return the labels of those of a version's nodes that have one."""
    labels = {id: shown_node(workflow, version, id).label for id in ids}
    return {id: label for id, label in labels.items() if label != id}


def labels(graph: Graph) -> dict[str, str]:
    """Return the labels of a stored graph, or of today's, which need not have been stored."""
    today = catalogue.for_graph(graph)
    if today and today.is_version(graph):
        return {id: str(label) for id, label in today.labels.items()}
    return labels_in(graph.name, graph.version, graph.nodes)


def to_store(graph: Graph, definition: Definition | None) -> dict[str, Any]:
    """Return the `labels` and `in_the_inbox` columns for a graph's `WorkflowVersion` row.

    They record how today's code shows each node, for use once the node has left the code.
    """
    if definition is None:
        return {"labels": {}, "in_the_inbox": {}}
    in_the_inbox: dict[str, InTheInbox] = {id: {} for id in graph.nodes}
    for id, node in in_the_inbox.items():
        if id in definition.descriptions:
            node["description"] = str(definition.descriptions[id])
        if outcomes := definition.outcome_labels.get(id):
            node["outcome_labels"] = {name: str(label) for name, label in outcomes.items()}
        if graph.nodes[id].kind == "task":
            node["shared"] = id in definition.shared_tasks
    for id in in_the_inbox.keys() & (definition.requests.withdrawable_at or ()):
        in_the_inbox[id]["withdrawable"] = True
    labels = {id: str(definition.labels[id]) for id in graph.nodes if id in definition.labels}
    return {"labels": labels, "in_the_inbox": in_the_inbox}


def withdrawable_at(definition: Definition) -> list[str] | None:
    """List the nodes at which a request's starter may withdraw it, or return None for any node."""
    nodes = definition.requests.withdrawable_at
    if not nodes or definition.release:
        return nodes
    removed = _removed_nodes(_database(), definition.name, definition).in_the_inbox
    return nodes + [id for id, node in removed.items() if node.get("withdrawable")]


def _database() -> str:
    return router.db_for_write(WorkflowVersion)


@lru_cache(maxsize=256)
def _removed_nodes(
    using: str, workflow: str, today: Definition | None, release: str | None = None
) -> _RemovedNodes:
    """Read each node that today's code lacks from the newest version that had it.

    A `release` is given if its toolbox has left the code. Then only that release is read.
    """
    found = _RemovedNodes({}, {})
    named = Q(name=workflow, tenant__in={"", today.tenant if today else ""})
    versions = WorkflowVersion.objects.using(using).filter(Q(pk=release) if release else named)
    versions = versions.order_by("tenant", "number")
    for stored_labels, in_the_inbox in versions.values_list("labels", "in_the_inbox"):
        for id, node in (in_the_inbox or {}).items():
            # A numbered id, such as "review:at:1", may be another node in each version.
            if ":" not in id and not (today and id in today.nodes):
                found.in_the_inbox[id] = node
                # Drop any older version's label, in case this newer version has none.
                found.labels.pop(id, None)
                if stored_labels and id in stored_labels:
                    found.labels[id] = stored_labels[id]
    return found


def forget() -> None:
    """Empty the caches of what versions have stored about their nodes."""
    _removed_nodes.cache_clear()
    labels_of.cache_clear()
