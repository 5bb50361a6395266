"""Nodes that wait for a time or a condition, raise an event, or set variables."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from orchestra.core.graph.fields import Expr, Name, Span
from orchestra.core.graph.specs.base import NodeSpec, Traits
from orchestra.core.graph.specs.policies import WorkingSpec
from orchestra.core.values.mistakes import Mistake


class AssignSpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(
        is_instant=True, shape="box", icon="code", bpmn_element="scriptTask"
    )

    kind: Literal["assign"]
    values: dict[Name, Expr]
    local: bool = False
    # Its values can read the message that started its branch, whose listener stored none of it.
    reads_the_message: bool = False


class SendSpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(icon="envelope", bpmn_event="message")

    kind: Literal["send"]
    message: Name
    named: Expr | None = None  # Gives the message's name, overriding `message`.
    key: Expr | None = None
    values: dict[Name, Expr] = {}
    broadcast: bool = False
    family_only: bool = False  # A broadcast reaches only the sender's own family of instances.


class NotifySpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(
        is_instant=True, keeps_outcome=True, shape="box", icon="envelope", bpmn_element="sendTask"
    )

    kind: Literal["notify"]
    to: Expr


class EscalateSpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(is_instant=True, icon="escalation", bpmn_event="escalation")

    kind: Literal["escalate"]
    code: Name
    coded: Expr | None = None  # Gives the code, overriding `code`.


class ConditionSpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(
        waits=True, icon="list", bpmn_element="intermediateCatchEvent", bpmn_event="conditional"
    )

    kind: Literal["condition"]
    holds: Expr


class CompensateSpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(icon="compensate", bpmn_event="compensate")

    kind: Literal["compensate"]
    of: Name | None = None
    terminate: bool = False


class TimerSpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(
        waits=True,
        keeps_outcome=True,
        icon="clock",
        bpmn_element="intermediateCatchEvent",
        bpmn_event="timer",
    )

    kind: Literal["timer"]
    after: Span | None = None
    until: Expr | None = None
    working: dict[Name, WorkingSpec] = {}  # The durations that count working time, by option.

    @model_validator(mode="after")
    def _has_one_time(self) -> Self:
        if (self.after is None) == (self.until is None):
            raise Mistake("a timer needs exactly one time", "Give either after= or until=.")
        return self
