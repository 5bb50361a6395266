"""Nodes that wait for a time or a condition, raise an event, or set variables."""

from typing import Literal, Self

from pydantic import model_validator

from orchestra.graph.fields import Expr, Name, Span
from orchestra.graph.specs.base import NodeSpec
from orchestra.values.mistakes import Mistake


class AssignSpec(NodeSpec):
    kind: Literal["assign"]
    values: dict[Name, Expr]
    local: bool = False


class SendSpec(NodeSpec):
    kind: Literal["send"]
    message: Name
    key: Expr | None = None
    values: dict[Name, Expr] = {}
    broadcast: bool = False


class EscalateSpec(NodeSpec):
    kind: Literal["escalate"]
    code: Name


class ConditionSpec(NodeSpec):
    kind: Literal["condition"]
    holds: Expr


class CompensateSpec(NodeSpec):
    kind: Literal["compensate"]
    of: Name | None = None
    terminate: bool = False


class TimerSpec(NodeSpec):
    kind: Literal["timer"]
    after: Span | None = None
    until: Expr | None = None

    @model_validator(mode="after")
    def _has_one_time(self) -> Self:
        if (self.after is None) == (self.until is None):
            raise Mistake("a timer needs exactly one time", "Give either after= or until=.")
        return self
