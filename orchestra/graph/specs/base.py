"""What every node has."""

from typing import Literal, Self

from pydantic import model_validator

from orchestra.graph.fields import Frozen, Name
from orchestra.graph.specs.policies import QuorumSpec
from orchestra.values.mistakes import Mistake


class NodeSpec(Frozen):
    kind: str
    id: Name
    scope: Name | None = None
    join: Literal["each", "all", "reachable", "quorum"] = "each"
    quorum: QuorumSpec | None = None
    collect: dict[Name, Name] = {}
    split: Literal["all", "first"] = "all"

    @model_validator(mode="after")
    def _has_its_quorum(self) -> Self:
        if self.join == "quorum" and self.quorum is None:
            raise Mistake("a quorum needs a number", "Pass Quorum(2).")
        return self
