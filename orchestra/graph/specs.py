"""What a document says about each kind of node."""

from typing import Literal, Self

from pydantic import model_validator

from orchestra.graph.fields import Count, Expr, Frozen, Function, Name, Names, People, Period, Span
from orchestra.graph.policies import ForEachSpec, QuorumSpec, RetrySpec
from orchestra.graph.problems import Mistake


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


class StartSpec(NodeSpec):
    kind: Literal["begin"]
    message: Name | None = None


class GatewaySpec(NodeSpec):
    kind: Literal["gateway"]


class EndSpec(NodeSpec):
    kind: Literal["end"]
    terminate: bool = False
    error: Name | None = None
    continue_as_new: bool = False

    @model_validator(mode="after")
    def _ends_one_way(self) -> Self:
        if self.terminate + bool(self.error) + self.continue_as_new > 1:
            raise Mistake(
                "an end is of one kind", "Keep one of terminate, error and continue_as_new."
            )
        return self


class RaceSpec(NodeSpec):
    kind: Literal["race"]


class TimerSpec(NodeSpec):
    kind: Literal["timer"]
    after: Span | None = None
    until: Expr | None = None

    @model_validator(mode="after")
    def _has_one_time(self) -> Self:
        if (self.after is None) == (self.until is None):
            raise Mistake("a timer needs exactly one time", "Give either after= or until=.")
        return self


class ActivitySpec(NodeSpec):
    """A node that has a result."""

    into: Name | None = None
    for_each: ForEachSpec | None = None
    compensate: Function | None = None


class StepSpec(ActivitySpec):
    kind: Literal["step"]
    background: bool = False
    retry: RetrySpec | None = None
    queue: Name = "default"
    timeout: Period | None = None
    on_failure: Literal["incident", "fail"] = "incident"
    abandon: bool = False

    @model_validator(mode="after")
    def _can_be_timed(self) -> Self:
        if self.timeout and not self.background:
            raise Mistake("an inline step cannot have a timeout", "Add background=True.")
        if self.abandon and not self.timeout:
            raise Mistake(
                "nothing would end an abandoned step", "Add background=True and timeout=."
            )
        return self


class TaskSpec(ActivitySpec):
    kind: Literal["task"]
    assignee: Expr | None = None
    users: People | None = None
    groups: People | None = None
    exclude: People | None = None
    permission: Name | None = None
    outcomes: Names = ()
    form: Function | None = None
    due: Span | None = None
    due_at: Expr | None = None
    claim_timeout: Period | None = None

    @model_validator(mode="after")
    def _names_an_app(self) -> Self:
        if self.permission and "." not in self.permission:
            raise Mistake(f"{self.permission!r} is not a permission", "Write 'app_label.codename'.")
        return self


class WaitSpec(ActivitySpec):
    kind: Literal["wait"]
    outcomes: Names = ()


class ReceiveSpec(ActivitySpec):
    kind: Literal["receive"]
    message: Name
    match: Expr | None = None


class ScopeSpec(ActivitySpec):
    kind: Literal["scope"]
    private: bool = False  # Its branch variables, but for the outcome, end with it.
    sealed: bool = False  # So does all that is set in it, unless an assignment passes it on.


class CallSpec(ActivitySpec):
    kind: Literal["call"]
    workflow: Name
    subject: Expr | None = None
    inputs: dict[Name, Expr] = {}
    outputs: dict[Name, Expr] = {}
    all_inputs: bool = False
    all_outputs: bool = False


class BoundarySpec(NodeSpec):
    """A node that watches its host for as long as a token is there."""

    host: Name
    interrupt: bool = True

    @property
    def inside(self) -> bool:
        """On a scope's beginning, it watches the whole scope, and its branch runs within it."""
        return self.host == f"{self.scope or ''}:begin"


class TimeoutSpec(BoundarySpec):
    kind: Literal["timeout"]
    after: Span | None = None
    at: Expr | None = None
    every: Period | None = None
    times: Count | None = None
    anchor: Literal["park", "node", "instance"] = "park"

    @model_validator(mode="after")
    def _has_one_time(self) -> Self:
        if [self.after, self.at, self.every].count(None) != 2:
            raise Mistake("a timeout needs a time", "Give a duration or an expression.")
        return self


class CatchSpec(BoundarySpec):
    kind: Literal["error"]
    code: Name | None = None


class ListenerSpec(BoundarySpec):
    kind: Literal["message"]
    message: Name
    match: Expr | None = None
