"""Nodes that watch another node, or a whole scope, and start a branch when their event comes."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from orchestra.core.graph.fields import Count, Expr, Name, Names, Period, Span
from orchestra.core.graph.specs.base import NodeSpec, Traits
from orchestra.core.graph.specs.policies import WorkingSpec
from orchestra.core.values.mistakes import Mistake


class BoundarySpec(NodeSpec):
    """A node that watches its host for as long as a token is there."""

    host: Name
    interrupt: bool = True

    @property
    def inside(self) -> bool:
        """Whether its host is a scope's beginning, so that it watches the scope from within."""
        return self.host == f"{self.scope or ''}:begin"


class TimeoutSpec(BoundarySpec):
    traits: ClassVar[Traits] = Traits(is_origin=True, icon="clock", bpmn_event="timer")

    kind: Literal["timeout"]
    after: Span | None = None
    at: Expr | None = None
    every: Period | None = None
    times: Count | None = None
    cycle: Expr | None = None  # It gives text such as "R3/PT1H".
    cycle_ends: Expr | None = None
    anchor: Literal["park", "node", "instance"] = "park"
    working: dict[Name, WorkingSpec] = {}  # The durations that count working time, by option.

    @model_validator(mode="after")
    def _has_one_time(self) -> Self:
        if [self.after, self.at, self.every, self.cycle].count(None) != 3:
            raise Mistake("a timeout needs a time", "Give a duration or an expression.")
        return self


class CatchSpec(BoundarySpec):
    traits: ClassVar[Traits] = Traits(is_origin=True, icon="error", bpmn_event="error")

    kind: Literal["error"]
    code: Name | None = None


class ListenerSpec(BoundarySpec):
    traits: ClassVar[Traits] = Traits(is_origin=True, icon="envelope", bpmn_event="message")

    kind: Literal["message"]
    message: Name
    named: Expr | None = None  # Gives the message's name, overriding `message`.
    match: Expr | None = None
    keeps: Expr | None = None  # Reads the payload, and gives the variables to set instead of it.


class EscalationSpec(BoundarySpec):
    traits: ClassVar[Traits] = Traits(is_origin=True, icon="escalation", bpmn_event="escalation")

    kind: Literal["escalation"]
    code: Name | None = None
    code_into: Name | None = None  # The variable that is set to the code that it caught.


class ConditionalSpec(BoundarySpec):
    traits: ClassVar[Traits] = Traits(is_origin=True, icon="list", bpmn_event="conditional")

    kind: Literal["conditional"]
    holds: Expr


class ChangeSpec(BoundarySpec):
    traits: ClassVar[Traits] = Traits(is_origin=True, icon="list", bpmn_event="conditional")

    kind: Literal["change"]
    facts: Names = ()  # With none, it watches them all.


class CompensationSpec(BoundarySpec):
    traits: ClassVar[Traits] = Traits(is_origin=True, icon="compensate", bpmn_event="compensate")

    kind: Literal["compensation"]
