"""What a file holds, once it is read."""

from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from orchestra.core.expressions.feel.nodes import Node
from orchestra.core.expressions.feel.types import ANY, Type
from orchestra.formats.dmn.tables import DecisionTable, Table
from orchestra.formats.dmn.xml import Dialect


@dataclass(eq=False)
class Model:
    """One file."""

    root: Element
    dialect: Dialect
    imports: list[tuple[str, "Model"]] = field(default_factory=list)  # Each after its prefix.
    imported_as: set[str] = field(default_factory=set)
    parts: list["Part"] = field(default_factory=list)
    types: dict[str, Type] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def namespace(self) -> str:
        return self.root.get("namespace", "")


@dataclass(eq=False)
class Part:
    """A shape in a decision requirements diagram."""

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
        """This part, and then all that it needs, directly or not."""
        found, seen = [self], {self}
        for part in found:
            for required in part.requires:
                if required not in seen:
                    seen.add(required)
                    found.append(required)
        return found


class InputData(Part):
    pass


class KnowledgeModel(Part):
    """A function that decisions share."""


@dataclass(eq=False)
class Decision(Part):
    """What can be evaluated by its name."""

    fingerprint: str = field(default="", repr=False)

    @property
    def table(self) -> Table | None:
        return self.logic.table if isinstance(self.logic, DecisionTable) else None

    @property
    def problems(self) -> list[str]:
        """Why it cannot be evaluated, counting the parts that it requires."""
        return [
            problem if part is self else f"In {part.name!r}, which it requires: {problem}"
            for part in self.with_requirements()
            for problem in part.own_problems
        ]

    @property
    def warnings(self) -> list[str]:
        """What it ignores, or what may not work as its author meant."""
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
