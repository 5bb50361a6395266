"""What every node has."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from pydantic import model_validator

from orchestra.core.graph.fields import Frozen, Name
from orchestra.core.graph.specs.policies import QuorumSpec
from orchestra.core.values.mistakes import Mistake


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What other code needs to know of a kind of node. It is no part of a document or its hash."""

    # A token stays there for a while, so it can have timeouts and take part in a race.
    waits: bool = False
    # It can raise an error for `on_error` to catch.
    can_raise: bool = False
    # Whoever answers it gives the outcome, so a token's earlier outcome is cleared on arrival.
    is_answered: bool = False
    # The outcome with which a token comes is the one with which it leaves.
    keeps_outcome: bool = False
    # Nothing outside the engine refers to its token, so consecutive such nodes can share a row.
    reuses_token: bool = False
    # It is where tokens are made, so no flow leads into it.
    is_origin: bool = False
    # It is the beginning of an instance, a scope or the cleanup.
    is_beginning: bool = False
    # It holds a subflow.
    is_scope: bool = False
    # Its token never waits, and what it does has no bearing on where tokens go.
    is_instant: bool = False

    shape: Literal["box", "circle", "diamond", "scope"] = "circle"
    icon: str | None = None
    bpmn_element: str = "intermediateThrowEvent"
    bpmn_event: str | None = None  # As in "timer", for a `timerEventDefinition`.


class NodeSpec(Frozen):
    traits: ClassVar[Traits] = Traits()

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
