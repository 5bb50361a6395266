"""The workflows that this process's code declares. They are the catalogue's first source."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from types import MappingProxyType
from typing import Any

from orchestra.core.graph.compiler import compile_draft
from orchestra.core.graph.draft import Draft
from orchestra.core.graph.graph import Graph
from orchestra.core.graph.problems import Problem, Urgency
from orchestra.definition import limits, schedules
from orchestra.definition.definitions import Binding, Definition
from orchestra.definition.options import Lane, Schedule
from orchestra.definition.requests import RequestOptions
from orchestra.definition.wiring import Label


class Declaration:
    """One `Workflow(...)` in the site's code, which may grow until its graph is first used."""

    def __init__(
        self,
        draft: Draft,
        *,
        label: Label,
        subject: type[Any] | None,
        options: dict[str, Any],
        lane: Lane | None,
        schedule: Schedule | None,
        requests: RequestOptions,
    ) -> None:
        self._draft = draft
        self._label = label
        self._subject = subject
        self._options = {name: value for name, value in options.items() if value is not None}
        self._lane = lane
        self._schedule = schedule
        self._requests = requests
        self._defined_at = datetime.now(UTC)
        self._latest: tuple[int, Definition] | None = None

    @property
    def definition(self) -> Definition:
        """A frozen copy of the draft, which is made again only after the draft has changed."""
        revision = self._draft.revision
        if self._latest is None or self._latest[0] != revision:
            self._latest = (revision, self._copy_the_draft())
        return self._latest[1]

    def rebind(self, binding: Binding, function: Any) -> Any:
        """Replace a bound function, as a test's stub does, and return the function that it was.

        None stands for no function.
        """
        previous = self._draft.bindings.pop(binding, None)
        if function is not None:
            self._draft.bindings[binding] = function
        self._draft.revision += 1
        return previous

    def _copy_the_draft(self) -> Definition:
        draft = self._draft
        file = draft.from_a_file
        nodes = {str(node["id"]): MappingProxyType(dict(node)) for node in draft.nodes}
        return Definition(
            name=draft.name,
            label=self._label,
            subject=self._subject,
            lane=self._lane,
            schedule=self._schedule,
            requests=self._requests,
            declared_variables=self._options.get("variables"),
            defined_at=self._defined_at,
            nodes=MappingProxyType(nodes),
            labels=MappingProxyType(dict(draft.labels)),
            descriptions=MappingProxyType(dict(draft.descriptions)),
            shared_tasks=frozenset(draft.shared),
            bindings=MappingProxyType(dict(draft.bindings)),
            positional_bindings=frozenset(draft.positional),
            picture=draft.picture,
            is_for_another_engine=file.is_for_another_engine,
            gaps=MappingProxyType(dict(file.gaps)),
            twin_steps=frozenset(twin for twins in file.twins.values() for twin in twins),
            warnings=(*file.of_urgency(Urgency.EXPECTED, Urgency.IGNORED), *file.warnings),
            compile=lambda: self._compiled,
        )

    @cached_property
    def _compiled(self) -> tuple[Graph, list[Problem]]:
        draft = self._draft
        draft.freeze()
        draft.check_async_functions()
        draft.problems.extend(self._requests.check(draft))
        if self._lane is not None:
            draft.problems.extend(limits.check_lane(self._lane))
        if self._schedule is not None:
            draft.problems.extend(schedules.check(self._schedule))
            if self._subject:
                draft.complain("", "A schedule has no subject to give.", "Remove one of them.")
        return compile_draft(draft, self._options)


class Registry(dict[str, Declaration]):
    """Declarations by name. Code is the same for every tenant."""

    def definition(self, name: str, tenant: str) -> Definition | None:
        declaration = self.get(name)
        return declaration.definition if declaration else None

    def definitions(self, tenant: str | None) -> Iterable[Definition]:
        return [declaration.definition for declaration in self.values()]


registry = Registry()
