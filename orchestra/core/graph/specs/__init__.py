"""What a document says about each kind of node."""

from typing import Annotated

from pydantic import Field

from orchestra.core.graph.specs.activities import (
    ActivitySpec,
    CallSpec,
    FunctionSpec,
    ReceiveSpec,
    ScopeSpec,
    StepSpec,
    TaskSpec,
    WaitSpec,
)
from orchestra.core.graph.specs.base import NodeSpec
from orchestra.core.graph.specs.boundaries import (
    BoundarySpec,
    CatchSpec,
    ChangeSpec,
    CompensationSpec,
    ConditionalSpec,
    EscalationSpec,
    ListenerSpec,
    TimeoutSpec,
)
from orchestra.core.graph.specs.events import (
    AssignSpec,
    CompensateSpec,
    ConditionSpec,
    EscalateSpec,
    NotifySpec,
    SendSpec,
    TimerSpec,
)
from orchestra.core.graph.specs.routing import EndSpec, GatewaySpec, RaceSpec, StartSpec

__all__ = [
    "ActivitySpec",
    "AnySpec",
    "AssignSpec",
    "BoundarySpec",
    "CallSpec",
    "CatchSpec",
    "ChangeSpec",
    "CompensateSpec",
    "CompensationSpec",
    "ConditionSpec",
    "ConditionalSpec",
    "EndSpec",
    "EscalateSpec",
    "EscalationSpec",
    "FunctionSpec",
    "GatewaySpec",
    "KnownSpec",
    "ListenerSpec",
    "NodeSpec",
    "NotifySpec",
    "RaceSpec",
    "ReceiveSpec",
    "ScopeSpec",
    "SendSpec",
    "StartSpec",
    "StepSpec",
    "TaskSpec",
    "TimeoutSpec",
    "TimerSpec",
    "WaitSpec",
]

KnownSpec = (
    StartSpec
    | GatewaySpec
    | EndSpec
    | RaceSpec
    | StepSpec
    | FunctionSpec
    | TaskSpec
    | WaitSpec
    | ReceiveSpec
    | ScopeSpec
    | CallSpec
    | TimeoutSpec
    | CatchSpec
    | ListenerSpec
    | EscalationSpec
    | ConditionalSpec
    | ChangeSpec
    | CompensationSpec
    | AssignSpec
    | SendSpec
    | NotifySpec
    | EscalateSpec
    | ConditionSpec
    | CompensateSpec
    | TimerSpec
)
AnySpec = Annotated[KnownSpec, Field(discriminator="kind")]
