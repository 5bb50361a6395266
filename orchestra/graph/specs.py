"""What a document says about each kind of node."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from orchestra.graph.fields import Count, Expr, Frozen, Name, Names, People, Period, Span
from orchestra.graph.problems import Mistake


class RetrySpec(Frozen):
    attempts: Count
    backoff: Span = timedelta(seconds=10)
    factor: Annotated[float, Field(ge=1, le=1000)] = 2
    max_backoff: Span = timedelta(hours=1)

    def delay(self, failures: int) -> timedelta:
        seconds = self.backoff.total_seconds()
        try:
            seconds *= self.factor ** (failures - 1)
        except OverflowError:
            return self.max_backoff if seconds else self.backoff
        return timedelta(seconds=min(seconds, self.max_backoff.total_seconds()))


class NodeSpec(Frozen):
    kind: str
    id: Name
    join: Literal["each", "all"] = "each"
    split: Literal["all", "first"] = "all"


class StartSpec(NodeSpec):
    kind: Literal["begin"]


class GatewaySpec(NodeSpec):
    kind: Literal["gateway"]


class EndSpec(NodeSpec):
    kind: Literal["end"]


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


class StepSpec(ActivitySpec):
    kind: Literal["step"]
    background: bool = False
    retry: RetrySpec | None = None
    queue: Name = "default"
    timeout: Period | None = None
    on_failure: Literal["incident", "fail"] = "incident"

    @model_validator(mode="after")
    def _can_be_timed(self) -> Self:
        if self.timeout and not self.background:
            raise Mistake("an inline step cannot have a timeout", "Add background=True.")
        return self


class TaskSpec(ActivitySpec):
    kind: Literal["task"]
    users: People | None = None
    groups: People | None = None
    exclude: People | None = None
    permission: Name | None = None
    outcomes: Names = ()
    due: Span | None = None

    @model_validator(mode="after")
    def _names_an_app(self) -> Self:
        if self.permission and "." not in self.permission:
            raise Mistake(f"{self.permission!r} is not a permission", "Write 'app_label.codename'.")
        return self


class WaitSpec(ActivitySpec):
    kind: Literal["wait"]
    outcomes: Names = ()


class BoundarySpec(NodeSpec):
    """A node that watches its host for as long as a token is there."""

    host: Name
    interrupt: bool = True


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


AnySpec = Annotated[
    StartSpec
    | GatewaySpec
    | EndSpec
    | TimerSpec
    | StepSpec
    | TaskSpec
    | WaitSpec
    | TimeoutSpec
    | CatchSpec,
    Field(discriminator="kind"),
]
