"""Nodes that do work or wait for it, and have a result."""

from typing import ClassVar, Literal, Self

from pydantic import model_validator

from orchestra.core.graph.fields import Expr, Function, Name, Names, People, Period, Span
from orchestra.core.graph.specs.base import NodeSpec, Traits
from orchestra.core.graph.specs.policies import (
    ApprovalSpec,
    ForEachSpec,
    LimitSpec,
    RetrySpec,
    WorkingSpec,
)
from orchestra.core.values.mistakes import Mistake


class ActivitySpec(NodeSpec):
    """A node that has a result."""

    into: Name | None = None
    for_each: ForEachSpec | None = None
    compensate: Function | None = None


class StepSpec(ActivitySpec):
    traits: ClassVar[Traits] = Traits(
        waits=True, can_raise=True, reuses_token=True, shape="box", bpmn_element="serviceTask"
    )

    kind: Literal["step"]
    background: bool = False
    retry: RetrySpec | None = None
    queue: Name = "default"
    timeout: Period | None = None
    on_failure: Literal["incident", "fail"] = "incident"
    abandon: bool = False
    limit: LimitSpec | None = None
    # With a topic it is external: it has no function, and a worker fetches it over HTTP.
    topic: Name | None = None
    inputs: dict[Name, Expr] = {}
    all_inputs: bool = False

    @model_validator(mode="after")
    def _is_a_job_if_it_must_be(self) -> Self:
        if self.limit and not self.background:
            raise Mistake("an inline step cannot have a limit", "Add background=True.")
        if (self.inputs or self.all_inputs) and not self.topic:
            raise Mistake("only an external step has inputs", "Use flow.external().")
        if self.timeout and not self.background:
            raise Mistake("an inline step cannot have a timeout", "Add background=True.")
        if self.abandon and not self.timeout:
            raise Mistake(
                "nothing would end an abandoned step", "Add background=True and timeout=."
            )
        return self


class FunctionSpec(ActivitySpec):
    """An `async def` that calls other nodes. Which ones is no part of the document."""

    traits: ClassVar[Traits] = Traits(
        waits=True, can_raise=True, shape="box", icon="code", bpmn_element="serviceTask"
    )

    kind: Literal["function"]


class TaskSpec(ActivitySpec):
    traits: ClassVar[Traits] = Traits(
        waits=True, is_answered=True, shape="box", icon="person", bpmn_element="userTask"
    )

    kind: Literal["task"]
    title: Expr | None = None  # Gives each task a name of its own.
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
    approval: ApprovalSpec | None = None
    remind: Period | None = None  # How often those who have the task are reminded of it.
    working: dict[Name, WorkingSpec] = {}  # The durations that count working time, by option.
    # A variable that gets the keys of those who answer it, in a dict under the node's id.
    answered_by: Name | None = None

    @model_validator(mode="after")
    def _names_an_app(self) -> Self:
        if self.permission and "." not in self.permission:
            raise Mistake(f"{self.permission!r} is not a permission", "Write 'app_label.codename'.")
        return self

    @model_validator(mode="after")
    def _has_what_an_approval_needs(self) -> Self:
        if self.approval and not (self.for_each and self.for_each.quorum):
            raise Mistake("an approval needs approvers", "Make it with flow.approval().")
        if self.approval and self.approval.escalate_to and self.due is None and not self.due_at:
            raise Mistake("it would never be escalated", "Give due= with escalate_to=.")
        return self


class WaitSpec(ActivitySpec):
    traits: ClassVar[Traits] = Traits(
        waits=True, is_answered=True, shape="box", icon="signal", bpmn_element="receiveTask"
    )

    kind: Literal["wait"]
    outcomes: Names = ()
    form: Function | None = None


class ReceiveSpec(ActivitySpec):
    traits: ClassVar[Traits] = Traits(
        waits=True, is_answered=True, shape="box", icon="envelope", bpmn_element="receiveTask"
    )

    kind: Literal["receive"]
    message: Name
    named: Expr | None = None  # Gives the message's name, overriding `message`.
    match: Expr | None = None
    keeps: Expr | None = None  # Reads the payload, and gives the variables to set instead of it.


class ScopeSpec(ActivitySpec):
    traits: ClassVar[Traits] = Traits(
        waits=True, can_raise=True, is_scope=True, shape="scope", bpmn_element="subProcess"
    )

    kind: Literal["scope"]
    private: bool = False  # Branch variables set in it, except the outcome, end with it.
    # All variables set in it end with it, unless an assignment passes them on.
    sealed: bool = False


class CallSpec(ActivitySpec):
    traits: ClassVar[Traits] = Traits(
        waits=True, can_raise=True, shape="box", icon="child", bpmn_element="callActivity"
    )

    kind: Literal["call"]
    workflow: Name
    chooses: Expr | None = None  # Gives the name of the workflow to call, overriding `workflow`.
    subject: Expr | None = None
    inputs: dict[Name, Expr] = {}
    outputs: dict[Name, Expr] = {}
    all_inputs: bool = False
    all_outputs: bool = False
    # The outputs are also taken when the child's error or escalation passes through the call.
    outputs_with_events: bool = False
