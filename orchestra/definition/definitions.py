"""A workflow as everything outside this package sees it: finished, and never changing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from orchestra.core.graph.graph import Graph
from orchestra.core.graph.picture import Picture
from orchestra.core.graph.problems import Gap, Problem, Urgency
from orchestra.core.values import Variables, clean_variables
from orchestra.core.values.masking import is_secret
from orchestra.definition.facts import FactOptions
from orchestra.definition.options import Lane, Schedule
from orchestra.definition.requests import RequestOptions
from orchestra.definition.wiring import Label
from orchestra.exceptions import DefinitionError

Binding = tuple[str, str]  # A node's id, and the role of the Python that is bound there.


@dataclass(frozen=True, eq=False, kw_only=True)
class Definition:
    """A workflow's graph, the Python that is bound to it, and how it is shown to people."""

    name: str
    label: Label
    subject: type[Any] | None
    lane: Lane | None
    schedule: Schedule | None
    requests: RequestOptions
    facts: FactOptions
    # `variables=` as it was given, which may not be valid.
    declared_variables: object
    # When this process loaded the code. It tells old code's rows from new in a rolling deploy.
    defined_at: datetime
    # For a design: its tenant, or "" if it is shared, and the version of its release.
    tenant: str
    release: str | None

    nodes: Mapping[str, Mapping[str, Any]]  # Each node's options as they were written, by id.
    labels: Mapping[str, Label]
    stages: Mapping[str, str]
    descriptions: Mapping[str, Label]
    outcome_labels: Mapping[str, Mapping[str, Label]]  # By node, and then by outcome.
    shared_tasks: frozenset[str]  # All participants see the answers to these.
    bindings: Mapping[Binding, Any]
    positional_bindings: frozenset[Binding]  # These have an id that comes from their position.

    # The rest is set only for a workflow that was read from a file.
    picture: Picture | None
    is_for_another_engine: bool
    gaps: Mapping[Binding, Gap]  # Where the file needs Python that nobody has bound.
    twin_steps: frozenset[str]  # The steps that run another step's function.
    extension_properties: Mapping[str, Mapping[str, str]]  # By step, for its external worker.
    version_tag: str | None
    warnings: tuple[Problem, ...]

    # Compiling is put off until the graph is needed. Every call returns the same objects.
    compile: Callable[[], tuple[Graph, list[Problem]]]

    @property
    def graph_as_written(self) -> Graph:
        """The graph, even if the workflow has problems. Such a graph is fit only to be drawn."""
        return self.compile()[0]

    @property
    def problems(self) -> list[Problem]:
        return self.compile()[1]

    @property
    def graph(self) -> Graph:
        """The graph to run. Raises `DefinitionError` if the workflow has problems."""
        graph, problems = self.compile()
        if problems:
            raise DefinitionError("\n".join(f"{self.name}: {problem}" for problem in problems))
        return graph

    @property
    def version(self) -> str | None:
        """The hash of the graph, or None if the workflow has problems."""
        return None if self.problems else self.graph.version

    @cached_property
    def faulty_forms(self) -> dict[str, Problem]:
        """By node, why each form that the workflow's file names is missing or cannot be read."""
        return {
            node: gap.problem
            for (node, role), gap in self.gaps.items()
            if role == "form" and gap.urgency is Urgency.FAULTY
        }

    def is_version(self, graph: Graph) -> bool:
        """Say whether a graph, which may have been read from the database, is this workflow's."""
        return graph is self.graph_as_written or graph.version == self.version

    @cached_property
    def initial_variables(self) -> Variables:
        """The values with which an instance's variables start.

        They are read from `variables=` as it was declared, since the copy in the graph's document
        has lost the time zones of datetimes.
        """
        stored = self.graph.document.options.initial_variables()
        declared = self.declared_variables
        return clean_variables(declared) if isinstance(declared, Mapping) else stored

    @cached_property
    def secret_messages(self) -> frozenset[str]:
        """The names of the messages whose key is read from a variable that is masked."""
        return frozenset(
            node["message"]
            for node in self.nodes.values()
            # A node that receives has its key in `match`, and a node that sends has it in `key`.
            if isinstance(key := node.get("match", node.get("key")), str) and is_secret(key)
        )
