"""`Workflow`, and the registry of all that are defined."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from orchestra.exceptions import DefinitionError, NotFound
from orchestra.graph import limits, schedules
from orchestra.graph.builder import Builder
from orchestra.graph.compiler import compile_draft
from orchestra.graph.context import Subject
from orchestra.graph.document import CLEANUP
from orchestra.graph.draft import Draft
from orchestra.graph.fields import MAX_NAME
from orchestra.graph.graph import Graph
from orchestra.graph.options import Duration, Lane, Schedule
from orchestra.graph.problems import Problem, show, suggest
from orchestra.graph.wiring import Label, Node

Function = TypeVar("Function", bound=Callable[[Any], Any])


class Workflow(Builder[Subject]):
    """A graph of nodes. It registers itself, and is compiled at its first use or system check."""

    def __init__(
        self,
        name: str,
        *,
        subject: type[Subject] | None = None,
        label: Label = None,
        variables: Mapping[str, Any] | None = None,
        timeout: Duration | None = None,
        run_timeout: Duration | None = None,
        cleanup_allowance: Duration | None = None,
        lane: Lane | None = None,
        schedule: Schedule | None = None,
        replace: bool = False,
    ) -> None:
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= MAX_NAME):
            raise DefinitionError(
                f"{show(name)} cannot name a workflow. Give 1 to {MAX_NAME} printable characters."
            )
        if name in registry and not replace:
            raise DefinitionError(
                f"A workflow named {name!r} exists. Choose another name, or pass replace=True."
            )
        super().__init__(Draft(name), None)
        self.name = name
        self.subject = subject
        self.label = label or name
        options = {"variables": variables, "timeout": timeout, "run_timeout": run_timeout}
        options["cleanup_allowance"] = cleanup_allowance
        registry[name] = Definition(self, options, lane, schedule)

    @cached_property
    def cleanup(self) -> Node[Subject]:
        """Where the branch starts that runs after a cancel, a failure or a work deadline."""
        return self._add("begin", CLEANUP)

    def __repr__(self) -> str:
        return f"<Workflow {self.name!r}>"

    def handler(self, id: str, *, role: str = "run") -> Callable[[Function], Function]:
        """Bind a function to a node that only older versions of the workflow still have."""

        def bind(function: Function) -> Function:
            if (id, role) in self._draft.bindings:
                self._draft.complain(id, f"{id!r} has two functions.", "Remove this handler.")
            self._draft.bind_function(id, role, function)
            return function

        return bind


class Definition:
    """The engine's view of a workflow: its graph, and the Python that is bound to it."""

    def __init__(
        self,
        workflow: Workflow[Any],
        options: dict[str, Any],
        lane: Lane | None,
        schedule: Schedule | None,
    ) -> None:
        self.lane = lane
        self.schedule = schedule
        self.workflow = workflow
        self.draft = workflow._draft
        self._options = {name: value for name, value in options.items() if value is not None}

    @cached_property
    def _compiled(self) -> tuple[Graph | None, list[Problem]]:
        self.draft.frozen = True
        if self.lane is not None:
            self.draft.problems.extend(limits.check_lane(self.lane))
        if self.schedule is not None:
            self.draft.problems.extend(schedules.check(self.schedule))
            if self.workflow.subject:
                self.draft.complain("", "A schedule has no subject to give.", "Remove one of them.")
        return compile_draft(self.draft, self._options)

    @property
    def problems(self) -> list[Problem]:
        return self._compiled[1]

    @property
    def graph(self) -> Graph:
        graph, problems = self._compiled
        if graph is None:
            raise DefinitionError("\n".join(f"{self.draft.name}: {p}" for p in problems))
        return graph


registry: dict[str, Definition] = {}


def find(workflow: Workflow[Any] | str) -> Definition:
    name = workflow.name if isinstance(workflow, Workflow) else workflow
    if not isinstance(name, str) or name not in registry:
        raise NotFound(f"There is no workflow {show(name)}. {suggest(name, registry)}")
    return registry[name]


def binding(workflow: str, node: str, role: str) -> Any:
    """Find what today's code binds to a node of any version, or None."""
    definition = registry.get(workflow)
    return definition.draft.bindings.get((node, role)) if definition else None


def node_label(workflow: str, node: str) -> str:
    definition = registry.get(workflow)
    return str(definition.draft.labels.get(node, node)) if definition else node
