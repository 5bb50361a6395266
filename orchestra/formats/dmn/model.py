"""The elements of a DMN file, once it is read."""

from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from orchestra.core.expressions.feel.nodes import Node
from orchestra.core.expressions.feel.types import ANY, Type
from orchestra.formats.dmn.tables import DecisionTable, Table
from orchestra.formats.dmn.xml import Dialect


@dataclass(eq=False)
class Model:
    """One DMN file."""

    root: Element
    dialect: Dialect
    imports: list[tuple[str, "Model"]] = field(default_factory=list)  # (prefix, model) pairs.
    imported_as: set[str] = field(default_factory=set)  # The prefixes that other files give it.
    parts: list["Part"] = field(default_factory=list)
    types: dict[str, Type] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        return self.root.get("namespace", "")


@dataclass(eq=False)
class Part:
    """An element of a requirements diagram: a decision, input data, a function or a service."""

    id: str
    name: str
    variable: str  # What other parts call its value.
    model: Model = field(repr=False)
    element: Element = field(repr=False)
    type: Type = field(default=ANY, repr=False)
    logic: Node | None = field(default=None, repr=False)
    requires: list["Part"] = field(default_factory=list, repr=False)
    own_problems: list[str] = field(default_factory=list, repr=False)
    own_warnings: list[str] = field(default_factory=list, repr=False)

    def with_requirements(self) -> list["Part"]:
        """Return this part, followed by every part that it requires, directly or not."""
        parts, seen = [self], {self}
        for part in parts:
            for required in part.requires:
                if required not in seen:
                    seen.add(required)
                    parts.append(required)
        return parts


class InputData(Part):
    """A variable that the caller supplies."""


class KnowledgeModel(Part):
    """A function that decisions share."""


@dataclass(eq=False)
class Decision(Part):
    """A part that a caller can evaluate by its id or name."""

    fingerprint: str = field(default="", repr=False)

    @property
    def table(self) -> Table | None:
        return self.logic.table if isinstance(self.logic, DecisionTable) else None

    @property
    def problems(self) -> list[str]:
        """The reasons why the decision, or a part that it requires, cannot be evaluated."""
        return [
            problem if part is self else f"In {part.name!r}, which it requires: {problem}"
            for part in self.with_requirements()
            for problem in part.own_problems
        ]

    @property
    def warnings(self) -> list[str]:
        """What is ignored, or may not work as meant, in the decision and its requirements."""
        return self.model.warnings + [
            warning if part is self else f"In {part.name!r}, which it requires: {warning}"
            for part in self.with_requirements()
            for warning in part.own_warnings
        ]


@dataclass(eq=False)
class Service(Decision):
    """Some decisions, offered as one function of their inputs."""

    outputs: list[Part] = field(default_factory=list, repr=False)
    inputs: list[Part] = field(default_factory=list, repr=False)
