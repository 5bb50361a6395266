"""What a document says about nodes that raise events or watch for them, and about every kind."""

from typing import Annotated, Literal

from pydantic import Field

from orchestra.graph import specs
from orchestra.graph.fields import Expr, Name
from orchestra.graph.specs import BoundarySpec, NodeSpec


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


class EscalationSpec(BoundarySpec):
    kind: Literal["escalation"]
    code: Name | None = None


class ConditionSpec(NodeSpec):
    kind: Literal["condition"]
    holds: Expr


class ConditionalSpec(BoundarySpec):
    kind: Literal["conditional"]
    holds: Expr


class CompensateSpec(NodeSpec):
    kind: Literal["compensate"]
    of: Name | None = None
    terminate: bool = False


class CompensationSpec(BoundarySpec):
    kind: Literal["compensation"]


AnySpec = Annotated[
    specs.StartSpec
    | specs.GatewaySpec
    | specs.EndSpec
    | specs.TimerSpec
    | specs.StepSpec
    | specs.TaskSpec
    | specs.WaitSpec
    | specs.TimeoutSpec
    | specs.CatchSpec
    | specs.RaceSpec
    | specs.ReceiveSpec
    | specs.ScopeSpec
    | specs.CallSpec
    | specs.ListenerSpec
    | AssignSpec
    | SendSpec
    | EscalateSpec
    | EscalationSpec
    | ConditionSpec
    | ConditionalSpec
    | CompensateSpec
    | CompensationSpec,
    Field(discriminator="kind"),
]
