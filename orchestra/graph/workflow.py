"""`Workflow`, and the registry of all that are defined."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from os import PathLike
from typing import Any, TypedDict, TypeVar, Unpack

from orchestra.exceptions import DefinitionError, NotFound
from orchestra.graph import bpmn, handlers, limits, schedules
from orchestra.graph.builder import Builder, StepOptions
from orchestra.graph.compiler import compile_draft
from orchestra.graph.context import Subject
from orchestra.graph.document import CLEANUP
from orchestra.graph.draft import Draft
from orchestra.graph.fields import MAX_NAME
from orchestra.graph.graph import Graph
from orchestra.graph.masking import SECRET
from orchestra.graph.options import Duration, Lane, Schedule
from orchestra.graph.problems import Problem, show, suggest
from orchestra.graph.wiring import Label, Node

Function = TypeVar("Function", bound=Callable[[Any], Any])


class WorkflowOptions(TypedDict, total=False):
    subject: type | None
    label: Label
    variables: Mapping[str, Any] | None
    timeout: Duration | None
    run_timeout: Duration | None
    cleanup_allowance: Duration | None
    lane: Lane | None
    schedule: Schedule | None
    replace: bool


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

    def begin_on(
        self, message: str, *, id: str | None = None, label: Label = None
    ) -> Node[Subject]:
        """Where an instance starts when this message is sent and no token waits for it."""
        return self._add("begin", id or f"{message}:start", message=message, label=label)

    @classmethod
    def from_bpmn(
        cls,
        source: str | PathLike[str] | bytes,
        /,
        *,
        process: str | None = None,
        name: str | None = None,
        **options: Unpack[WorkflowOptions],
    ) -> "Workflow[Any]":
        """Read one process from a BPMN 2.0 file, given as its path or its bytes."""
        found = bpmn.load(source, process)
        declared = {**found.options.get("variables", {}), **(options.get("variables") or {})}
        given: Any = {**found.options, **options, "variables": declared}
        if found.needs_schedule and not given.get("schedule"):
            found.draft.problems.append(found.needs_schedule)
        workflow: Workflow[Any] = cls(name or found.name, **given)
        vars(workflow._draft).update(vars(found.draft) | {"name": workflow.name})
        return workflow

    def __repr__(self) -> str:
        return f"<Workflow {self.name!r}>"

    def handler(
        self, id: str, *, role: str = "run", **options: Unpack[StepOptions]
    ) -> Callable[[Function], Function]:
        """Bind a function to an element of a BPMN file, or to a node of an older version."""

        def bind(function: Function) -> Function:
            handlers.bind(self._draft, id, role, function, dict(options))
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
        self.defined_at = datetime.now(UTC)
        self.lane = lane
        self.schedule = schedule
        self.workflow = workflow
        self.draft = workflow._draft
        self._options = {name: value for name, value in options.items() if value is not None}

    @cached_property
    def _compiled(self) -> tuple[Graph, list[Problem]]:
        self.draft.frozen = True
        if self.lane is not None:
            self.draft.problems.extend(limits.check_lane(self.lane))
        if self.schedule is not None:
            self.draft.problems.extend(schedules.check(self.schedule))
            if self.workflow.subject:
                self.draft.complain("", "A schedule has no subject to give.", "Remove one of them.")
        return compile_draft(self.draft, self._options)

    @cached_property
    def secret_messages(self) -> set[str]:
        return {
            node["message"]
            for node in self.draft.nodes
            if isinstance(key := node.get("match", node.get("key")), str) and SECRET.search(key)
        }

    @property
    def problems(self) -> list[Problem]:
        return self._compiled[1]

    @property
    def sketch(self) -> Graph:
        """The graph, mistakes and all."""
        return self._compiled[0]

    @property
    def graph(self) -> Graph:
        graph, problems = self._compiled
        if problems:
            raise DefinitionError("\n".join(f"{self.draft.name}: {p}" for p in problems))
        return graph


registry: dict[str, Definition] = {}


def find(workflow: Workflow[Any] | str) -> Definition:
    name = workflow.name if isinstance(workflow, Workflow) else workflow
    if not isinstance(name, str) or name not in registry:
        raise NotFound(f"There is no workflow {show(name)}. {suggest(name, registry)}")
    return registry[name]


def started_by(message: str) -> list[str]:
    return sorted(name for name, found in registry.items() if message in found.sketch.starts)


def has_secret_key(message: str) -> bool:
    """Say whether any workflow matches this message to a variable that is masked."""
    return any(message in found.secret_messages for found in registry.values())


def lane_has_secret_key(name: str) -> bool:
    lanes = ((found.lane, workflow) for workflow, found in registry.items() if found.lane)
    return any(
        (lane.name or workflow) == name and isinstance(lane.key, str) and SECRET.search(lane.key)
        for lane, workflow in lanes
    )


def node_label(workflow: str, node: str) -> str:
    definition = registry.get(workflow)
    return str(definition.draft.labels.get(node, node)) if definition else node
