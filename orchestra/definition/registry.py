"""All the workflows that this process defines."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Protocol

from orchestra.core.graph.compiler import compile_draft
from orchestra.core.graph.draft import Draft
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.problems import Problem
from orchestra.core.values import Variables, clean_variables
from orchestra.core.values.masking import is_secret
from orchestra.core.values.mistakes import show, suggest
from orchestra.definition import limits, schedules
from orchestra.definition.options import Lane, Schedule
from orchestra.definition.requests import RequestOptions
from orchestra.definition.wiring import Label
from orchestra.exceptions import DefinitionError, NotFound


class Declared(Protocol):
    """What the engine reads of a `Workflow`."""

    name: str
    subject: type[Any] | None
    label: Label
    _draft: Draft


class Definition:
    """The engine's view of a workflow: its graph, and the Python that is bound to it."""

    def __init__(
        self,
        workflow: Declared,
        options: dict[str, Any],
        lane: Lane | None,
        schedule: Schedule | None,
        requests: RequestOptions,
    ) -> None:
        self.defined_at = datetime.now(UTC)
        self.lane = lane
        self.schedule = schedule
        self.requests = requests
        self.workflow = workflow
        self.draft = workflow._draft
        self._options = {name: value for name, value in options.items() if value is not None}

    @cached_property
    def _compiled(self) -> tuple[Graph, list[Problem]]:
        self.draft.frozen = True
        self.draft.check_async_functions()
        self.draft.problems.extend(self.requests.check(self.draft))
        if self.lane is not None:
            self.draft.problems.extend(limits.check_lane(self.lane))
        if self.schedule is not None:
            self.draft.problems.extend(schedules.check(self.schedule))
            if self.workflow.subject:
                self.draft.complain("", "A schedule has no subject to give.", "Remove one of them.")
        return compile_draft(self.draft, self._options)

    @cached_property
    def initial_variables(self) -> Variables:
        """The variables' defaults. The graph's own copy lacks the zones of times."""
        stored = self.graph.document.options.initial_variables()
        declared = self._options.get("variables")
        return clean_variables(declared) if isinstance(declared, Mapping) else stored

    @cached_property
    def secret_messages(self) -> set[str]:
        """The messages whose key is read from a variable that is masked."""
        names = set()
        for node in self.draft.nodes:
            key = node.get("match", node.get("key"))
            if isinstance(key, str) and is_secret(key):
                names.add(node["message"])
        return names

    @property
    def version(self) -> str | None:
        """The hash of today's graph, or None if it has mistakes."""
        return None if self.problems else self.graph.version

    def is_version(self, graph: Graph) -> bool:
        return graph is self.graph_as_written or (
            not self.problems and graph.version == self.version
        )

    @property
    def problems(self) -> list[Problem]:
        return self._compiled[1]

    @property
    def graph_as_written(self) -> Graph:
        """The graph, mistakes and all."""
        return self._compiled[0]

    @property
    def graph(self) -> Graph:
        graph, problems = self._compiled
        if problems:
            raise DefinitionError("\n".join(f"{self.draft.name}: {p}" for p in problems))
        return graph


registry: dict[str, Definition] = {}


def find(workflow: Declared | str) -> Definition:
    name = getattr(workflow, "name", workflow)
    if not isinstance(name, str) or name not in registry:
        raise NotFound(f"There is no workflow {show(name)}. {suggest(name, registry)}")
    return registry[name]


def started_by(message: str) -> list[str]:
    return sorted(
        name for name, found in registry.items() if message in found.graph_as_written.starts
    )


def has_secret_key(message: str) -> bool:
    """Say whether any workflow matches this message to a variable that is masked."""
    return any(message in found.secret_messages for found in registry.values())


def lane_has_secret_key(name: str) -> bool:
    lanes = ((found.lane, workflow) for workflow, found in registry.items() if found.lane)
    return any(
        (lane.name or workflow) == name and isinstance(lane.key, str) and is_secret(lane.key)
        for lane, workflow in lanes
    )


def label_in_the_code(workflow: str, node: str) -> str:
    definition = registry.get(workflow)
    return str(definition.draft.labels.get(node, node)) if definition else node


def workflow_label(workflow: str) -> str:
    definition = registry.get(workflow)
    return str(definition.workflow.label) if definition else workflow
