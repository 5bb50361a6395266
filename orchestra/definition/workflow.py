"""`Workflow`, with which a definition begins."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, Unpack

from orchestra.core.graph.document import CLEANUP
from orchestra.core.graph.draft import Draft
from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.values.mistakes import show
from orchestra.definition import handlers
from orchestra.definition.builder import Builder, StepOptions
from orchestra.definition.context import Subject
from orchestra.definition.declaration import Declaration
from orchestra.definition.facts import FactOptions
from orchestra.definition.options import Duration, Lane, Schedule
from orchestra.definition.registry import registry
from orchestra.definition.requests import RequestOptions
from orchestra.definition.wiring import Label, Node
from orchestra.exceptions import DefinitionError

if TYPE_CHECKING:
    from orchestra.formats.companions import DecisionFiles, FormFiles

Function = TypeVar("Function", bound=Callable[..., Any])


class WorkflowOptions(TypedDict, total=False):
    subject: type | None
    label: Label
    variables: Mapping[str, Any] | None
    timeout: Duration | None
    run_timeout: Duration | None
    cleanup_allowance: Duration | None
    lane: Lane | None
    schedule: Schedule | None
    start_form: type | None
    starters: Iterable[Any] | None
    withdrawable: bool | Collection[Node[Any] | str]
    facts: Sequence[str] | None
    private_facts: Sequence[str] | None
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
        start_form: type | None = None,
        starters: Iterable[Any] | None = None,
        withdrawable: bool | Collection[Node[Any] | str] = False,
        facts: Sequence[str] | None = None,
        private_facts: Sequence[str] | None = None,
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
        self.subject: type[Subject] | None = subject
        self.label: Label = label or name
        options = {"variables": variables, "timeout": timeout, "run_timeout": run_timeout}
        options["cleanup_allowance"] = cleanup_allowance
        registry[name] = Declaration(
            draft=self._draft,
            label=self.label,
            subject=subject,
            options={name: value for name, value in options.items() if value is not None},
            lane=lane,
            schedule=schedule,
            requests=RequestOptions(start_form, starters, withdrawable),
            facts=FactOptions(facts, private_facts, subject, start_form),
        )

    @cached_property
    def cleanup(self) -> Node[Subject]:
        """The first node of the branch that runs when an instance is cancelled, fails or times out.

        The node is added when this property is first read.
        """
        return self._add("begin", CLEANUP)

    def begin_on(
        self,
        message: str,
        *,
        id: str | None = None,
        label: Label = None,
        stage: str | None = None,
        unique: bool = False,
    ) -> Node[Subject]:
        """Add a node at which a new instance starts, when `message` is sent and no token awaits it.

        With `unique`, each key of the message has one live instance at most, and later messages
        with that key are kept for that instance.
        """
        id = id or f"{message}:start"
        return self._add("begin", id, message=message, label=label, stage=stage, unique=unique)

    @classmethod
    def from_bpmn(
        cls,
        source: str | PathLike[str] | bytes,
        /,
        *,
        process: str | None = None,
        name: str | None = None,
        decisions: "DecisionFiles" = None,
        forms: "FormFiles" = None,
        external: bool = False,
        language: Literal["feel"] | None = None,
        **options: Unpack[WorkflowOptions],
    ) -> "Workflow[Any]":
        """Read one process from a BPMN 2.0 file, given as its path or its bytes.

        With `external`, workers fetch each step that has a topic or a job type, and no handler.
        """
        # File formats are loaded at their first use.
        from orchestra.formats import bpmn
        from orchestra.formats.companions import Companions

        found = bpmn.load(source, process, language)
        declared = {**found.options.get("variables", {}), **(options.get("variables") or {})}
        given: Any = {**found.options, **options, "variables": declared}
        Companions(decisions, forms, external=external).apply(found, given)
        if found.cron:
            given.setdefault("schedule", Schedule(found.cron, zone="UTC"))
        # The file's start timer is no cron line. That is a problem unless `schedule=` replaces it.
        if found.needs_schedule and not given.get("schedule"):
            found.draft.problems.append(found.needs_schedule)
        workflow: Workflow[Any] = cls(name or found.name, **given)
        # The registry and the node handles already refer to this draft, so it is filled in place.
        vars(workflow._draft).update(vars(found.draft) | {"name": workflow.name})
        return workflow

    def __repr__(self) -> str:
        return f"<Workflow {self.name!r}>"

    def handler(
        self, id: str, *, role: str = "run", **options: Unpack[StepOptions]
    ) -> Callable[[Function], Function]:
        """Return a decorator that binds a function to a BPMN element or an older version's node.

        `role` says which of the node's functions it is. The default is the one that a step runs.
        """

        def bind(function: Function) -> Function:
            handlers.bind(self._draft, id, role, function, dict(options))
            return function

        return bind
