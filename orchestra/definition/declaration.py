"""A workflow while it is being built, and the frozen definition that is made from it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from types import MappingProxyType
from typing import Any

from orchestra.core.graph.compiler import compile_draft
from orchestra.core.graph.draft import Draft
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.problems import Problem, Urgency
from orchestra.definition import called_nodes, limits, schedules
from orchestra.definition.definitions import Binding, Definition
from orchestra.definition.facts import FactOptions
from orchestra.definition.options import Lane, Schedule
from orchestra.definition.requests import RequestOptions
from orchestra.definition.wiring import Label


@dataclass(eq=False, kw_only=True)
class Declaration:
    """One `Workflow(...)` in the site's code, or a design. It may grow until its graph is used."""

    draft: Draft
    label: Label
    subject: type[Any] | None
    options: dict[str, Any]  # Those that go into the graph's document.
    lane: Lane | None
    schedule: Schedule | None
    requests: RequestOptions
    facts: FactOptions
    # For a design: its tenant, and the version of its release.
    tenant: str = ""
    release: str | None = None
    defined_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    _latest: tuple[int, Definition] | None = None  # With the draft's revision that it copies.

    @property
    def definition(self) -> Definition:
        """A frozen copy of the draft, which is made again only after the draft has changed."""
        revision = self.draft.revision
        if self._latest is None or self._latest[0] != revision:
            self._latest = (revision, self._copy_the_draft())
        return self._latest[1]

    def rebind(self, binding: Binding, function: Any) -> Any:
        """Replace a bound function, as a test's stub does, and return the function that it was.

        None stands for no function.
        """
        previous = self.draft.bindings.pop(binding, None)
        if function is not None:
            self.draft.bindings[binding] = function
        # A new revision makes `definition` copy again. `begin_change` would refuse a frozen draft.
        self.draft.revision += 1
        return previous

    def _copy_the_draft(self) -> Definition:
        draft = self.draft
        file = draft.from_a_file
        nodes = {str(node["id"]): MappingProxyType(dict(node)) for node in draft.nodes}
        return Definition(
            name=draft.name,
            label=self.label,
            subject=self.subject,
            lane=self.lane,
            schedule=self.schedule,
            requests=self.requests,
            facts=self.facts,
            declared_variables=self.options.get("variables"),
            defined_at=self.defined_at,
            tenant=self.tenant,
            release=self.release,
            nodes=MappingProxyType(nodes),
            labels=MappingProxyType(dict(draft.labels)),
            stages=MappingProxyType(dict(draft.stages)),
            descriptions=MappingProxyType(dict(draft.descriptions)),
            outcome_labels=MappingProxyType(dict(draft.outcome_labels)),
            shared_tasks=frozenset(draft.shared),
            bindings=MappingProxyType(dict(draft.bindings)),
            positional_bindings=frozenset(draft.positional),
            picture=draft.picture,
            is_for_another_engine=file.is_for_another_engine,
            gaps=MappingProxyType(dict(file.gaps)),
            twin_steps=frozenset(twin for twins in file.twins.values() for twin in twins),
            extension_properties=MappingProxyType(dict(file.extension_properties)),
            version_tag=file.version_tag,
            warnings=(*file.of_urgency(Urgency.EXPECTED, Urgency.IGNORED), *file.warnings),
            compile=lambda: self._compiled,
        )

    @cached_property
    def _compiled(self) -> tuple[Graph, list[Problem]]:
        """The compiled graph and all its problems. The first read freezes the draft."""
        draft = self.draft
        draft.freeze()
        draft.check_async_functions()
        draft.check_texts()
        draft.problems.extend(self.requests.check(draft))
        if self.lane is not None:
            draft.problems.extend(limits.check_lane(self.lane))
        if self.schedule is not None:
            draft.problems.extend(schedules.check(self.schedule))
            if self.subject:
                draft.complain("", "A schedule has no subject to give.", "Remove one of them.")
        graph, problems = compile_draft(draft, self.options, self.release)
        if self.schedule is not None and graph.needs_a_message:
            message = "A schedule cannot say which message begins the workflow."
            problems = [*problems, Problem("", message, "Write .begin.then(…).")]
        # A graph with problems has stand-ins, which cannot be searched for the facts they use.
        return graph, problems or [*self.facts.check(graph), *called_nodes.check(draft, graph)]
