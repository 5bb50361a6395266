"""Nodes at which tokens begin, part, meet and end."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from orchestra.core.graph.fields import Expr, Name
from orchestra.core.graph.specs.base import NodeSpec, Traits
from orchestra.core.values.mistakes import Mistake


class StartSpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(is_origin=True, is_beginning=True, reuses_token=True)

    kind: Literal["begin"]
    message: Name | None = None
    unique: bool = False  # The message's key is the instance's unique key.


class GatewaySpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(keeps_outcome=True, reuses_token=True, shape="diamond")

    kind: Literal["gateway"]


class EndSpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(reuses_token=True, bpmn_element="endEvent")

    kind: Literal["end"]
    terminate: bool = False
    error: Name | None = None
    coded: Expr | None = None  # Gives the error's code, overriding `error`.
    says: Expr | None = None  # Gives the error's message.
    continue_as_new: bool = False

    @model_validator(mode="after")
    def _ends_one_way(self) -> Self:
        if self.terminate + bool(self.error) + self.continue_as_new > 1:
            raise Mistake(
                "an end is of one kind", "Keep one of terminate, error and continue_as_new."
            )
        return self


class RaceSpec(NodeSpec):
    traits: ClassVar[Traits] = Traits(
        keeps_outcome=True, shape="diamond", icon="race", bpmn_element="eventBasedGateway"
    )

    kind: Literal["race"]
