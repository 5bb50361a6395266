"""The methods that add nodes to a workflow or to a scope in it."""

from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    Protocol,
    TypedDict,
    Unpack,
    overload,
)

from django.utils.functional import Promise

from orchestra.core.graph.document import begin_of
from orchestra.core.graph.draft import Draft
from orchestra.core.graph.problems import Problem
from orchestra.core.values.calendars import WorkingTime
from orchestra.core.values.mistakes import show
from orchestra.definition.context import Context, Expression, Subject
from orchestra.definition.function_context import FunctionContext
from orchestra.definition.normalizing import normalize, people_as_expression
from orchestra.definition.options import Duration, ForEach, Limit, Quorum, Retry
from orchestra.definition.wiring import Arguments, Label, Node, Result, Step, Watchable

if TYPE_CHECKING:
    from orchestra.formats.dmn import Decisions

People = Iterable[Any] | Callable[[Context[Subject]], Iterable[Any]] | None
Function = Callable[Concatenate[FunctionContext, ...], Coroutine[Any, Any, Any]]
Due = Duration | WorkingTime | Expression[Subject] | None
Policy = Literal["all", "reachable"] | Quorum


class ActivityOptions(TypedDict, total=False):
    label: Label
    stage: str | None
    join: Literal["each"] | Policy
    split: Literal["all", "first"]
    into: str | None
    for_each: ForEach | None
    compensate: Callable[[Context[Any]], object] | None


class StepOptions(ActivityOptions, total=False):
    background: bool
    retry: Retry | None
    queue: str
    timeout: Duration | None
    on_failure: Literal["incident", "fail"]
    abandon: bool
    limit: Limit | None


class StepDecorator(Protocol[Subject]):
    def __call__(
        self, fn: Callable[Concatenate[Context[Subject], Arguments], Result], /
    ) -> Step[Subject, Result, Arguments]: ...


class Builder(Generic[Subject]):
    def __init__(self, draft: Draft, scope: str | None) -> None:
        self._draft = draft
        self._scope = scope
        self.begin = self._add("begin", begin_of(scope))
        # Timeouts and catchers on `during` cover this whole scope, and their branches run in it.
        self.during: Watchable[Subject] = Watchable(draft, self.begin.id)

    @overload
    def step(
        self,
        fn: Callable[Concatenate[Context[Subject], Arguments], Result],
        *,
        id: str | None = None,
        **options: Unpack[StepOptions],
    ) -> Step[Subject, Result, Arguments]: ...
    @overload
    def step(
        self, *, id: str | None = None, **options: Unpack[StepOptions]
    ) -> StepDecorator[Subject]: ...
    def step(self, fn: Any = None, *, id: str | None = None, **options: Unpack[StepOptions]) -> Any:
        """Run Python: inline in the caller's transaction, or in a worker if `background`."""
        if fn is None:
            return lambda function: self.step(function, id=id, **options)
        id = id or str(getattr(fn, "__name__", fn))
        self._draft.bind_function(id, "run", fn)
        self._add("step", id, **options)
        return Step(self._draft, id, fn)

    @overload
    def function(
        self, fn: Function, *, id: str | None = None, **options: Unpack[ActivityOptions]
    ) -> Node[Subject]: ...
    @overload
    def function(
        self, *, id: str | None = None, **options: Unpack[ActivityOptions]
    ) -> Callable[[Function], Node[Subject]]: ...
    def function(
        self, fn: Any = None, *, id: str | None = None, **options: Unpack[ActivityOptions]
    ) -> Any:
        """Run an `async def` that calls this workflow's other nodes, and is replayed as needed."""
        if fn is None:
            return lambda function: self.function(function, id=id, **options)
        id = id or str(getattr(fn, "__name__", fn))
        self._draft.bind_function(id, "run", fn)
        return self._add("function", id, **options)

    def decide(
        self, id: str, decisions: "Decisions", name: str, **options: Unpack[ActivityOptions]
    ) -> Node[Subject]:
        """Add a step that evaluates the DMN decision `name` on the instance's variables.

        The value goes into the variable that `into` names, which is by default the step's `id`.
        """
        from orchestra.formats.deciding import decider

        if function := decider(self._draft, id, decisions, name):
            self._draft.bind(id, "run", function)
            for problem in function.decision.problems:
                self._draft.complain(id, f"{id!r} cannot run the decision {name!r}.", problem)
            for warning in function.decision.warnings:
                message = f"{id!r} runs the decision {name!r}."
                self._draft.from_a_file.warnings.append(Problem(id, message, warning))
        options["into"] = options.get("into") or id
        return self._add("step", id, **options)

    def external(
        self,
        id: str,
        topic: str,
        *,
        inputs: Mapping[str, Expression[Subject]] | Literal["all"] | None = None,
        retry: Retry | None = None,
        timeout: Duration | None = None,
        limit: Limit | None = None,
        on_failure: Literal["incident", "fail"] = "incident",
        **options: Unpack[ActivityOptions],
    ) -> Node[Subject]:
        """Add a step that an outside worker fetches over HTTP, by its `topic`.

        The worker can be in any language, and sees only `inputs`.
        """
        job = {"retry": retry, "timeout": timeout, "limit": limit, "on_failure": on_failure}
        topic = topic or ""  # Empty text fails validation, where None would make a plain step.
        return self._add("step", id, background=True, topic=topic, inputs=inputs, **job, **options)

    def task(
        self,
        id: str,
        *,
        assignee: Expression[Subject] | None = None,
        users: People[Subject] = None,
        groups: People[Subject] = None,
        permission: str | None = None,
        exclude: People[Subject] = None,
        outcomes: Sequence[str] | Mapping[str, Label] | None = None,
        form: type | None = None,
        due: Due[Subject] = None,
        claim_timeout: Duration | WorkingTime | None = None,
        description: Label = None,
        shared: bool = False,
        **options: Unpack[ActivityOptions],
    ) -> Node[Subject]:
        """Wait for a person. All of a request's participants see the answers to a `shared` task."""
        self._describe_task(id, description, shared=shared)
        who = {"users": users, "groups": groups, "permission": permission, "exclude": exclude}
        who["assignee"] = assignee
        times = {"due": due, "claim_timeout": claim_timeout}
        return self._add("task", id, outcomes=outcomes, form=form, **times, **who, **options)

    def approval(
        self,
        id: str,
        approvers: Iterable[Any] | Expression[Subject],
        *,
        need: int | str = "all",
        parallel: bool = False,
        due: Due[Subject] = None,
        remind: Duration | WorkingTime | None = None,
        escalate_to: Expression[Subject] | None = None,
        form: type | None = None,
        send_back: bool = False,
        add_approvers: bool = False,
        requester: Expression[Subject] | None = None,
        exclude: People[Subject] = None,
        description: Label = None,
        label: Label = None,
        stage: str | None = None,
        into: str | None = None,
    ) -> Node[Subject]:
        """Ask people in order, or at once, for one vote each: approve, reject or send back."""
        self._describe_task(id, description, shared=False)  # Each vote is marked as shared instead.
        each_approver = ForEach(
            people_as_expression(approvers),
            item="approver",
            concurrency=None if parallel else 1,
            until=Quorum("100%" if need == "all" else need, outcome="approve"),
        )
        return self._add(
            "task",
            id,
            for_each=each_approver,
            approval={
                "requester": requester,
                "escalate_to": escalate_to,
                "add_approvers": add_approvers,
            },
            outcomes=["approve", "send_back", "reject"] if send_back else ["approve", "reject"],
            due=due,
            remind=remind,
            form=form,
            exclude=exclude,
            label=label,
            stage=stage,
            into=into,
        )

    def _describe_task(self, id: str, description: Label, *, shared: bool) -> None:
        """Note a task's description and whether it is shared. Neither is a part of the version."""
        if description:
            self._draft.descriptions[str(id)] = description
        if shared:
            self._draft.shared.add(str(id))

    def wait(
        self,
        id: str,
        *,
        outcomes: Sequence[str] | Mapping[str, Label] | None = None,
        form: type | None = None,
        **options: Unpack[ActivityOptions],
    ) -> Node[Subject]:
        """Wait for `engine.signal`, or for an answer through a signed link, which shows `form`."""
        return self._add("wait", id, outcomes=outcomes, form=form, **options)

    def receive(
        self,
        id: str,
        message: str,
        *,
        match: Expression[Subject] | None = None,
        **options: Unpack[ActivityOptions],
    ) -> Node[Subject]:
        """Wait for a message whose key equals `match`."""
        return self._add("receive", id, message=message, match=match, **options)

    def timer(
        self,
        id: str,
        *,
        after: Duration | WorkingTime | None = None,
        until: Expression[Subject] | None = None,
        label: Label = None,
        stage: str | None = None,
    ) -> Node[Subject]:
        """Wait for a duration, or until the time that an expression gives."""
        return self._add("timer", id, label=label, stage=stage, after=after, until=until)

    def choice(self, id: str, *, label: Label = None, stage: str | None = None) -> Node[Subject]:
        """Add an exclusive gateway, which takes the first outgoing flow whose condition holds."""
        return self._add("gateway", id, label=label, stage=stage, join="each", split="first")

    def parallel(self, id: str, *, label: Label = None, stage: str | None = None) -> Node[Subject]:
        """Add a gateway that waits for every incoming flow, then takes each flow out that holds."""
        return self.join(id, "all", label=label, stage=stage)

    def inclusive(self, id: str, *, label: Label = None, stage: str | None = None) -> Node[Subject]:
        """Add a gateway that waits for every token that can still reach it.

        The gateway then takes each outgoing flow whose condition holds.
        """
        return self.join(id, "reachable", label=label, stage=stage)

    def join(
        self,
        id: str,
        policy: Policy,
        *,
        collect: Mapping[str, str] | None = None,
        label: Label = None,
        stage: str | None = None,
    ) -> Node[Subject]:
        """Join branches. `collect={"outcome": "votes"}` gathers a branch variable into a list."""
        return self._add("gateway", id, label=label, stage=stage, join=policy, collect=collect)

    def race(self, id: str, *, label: Label = None, stage: str | None = None) -> Node[Subject]:
        """Start the waiting nodes that follow. When one finishes, the others are withdrawn."""
        return self._add("race", id, label=label, stage=stage)

    def scope(self, id: str, **options: Unpack[ActivityOptions]) -> "Scope[Subject]":
        """Embed a subflow, which has its own `begin` and all these methods."""
        return Scope(self._draft, self._add("scope", id, **options).id)

    def call(
        self,
        id: str,
        workflow: "Builder[Any] | str",
        *,
        subject: Expression[Subject] | None = None,
        inputs: Mapping[str, Expression[Subject]] | Literal["all"] | None = None,
        outputs: Mapping[str, Expression[Any]] | Literal["all"] | None = None,
        **options: Unpack[ActivityOptions],
    ) -> Node[Subject]:
        """Run a child instance. `inputs` read this instance's variables; `outputs`, the child's."""
        name = getattr(workflow, "name", workflow)
        maps = {"inputs": inputs, "outputs": outputs}
        return self._add("call", id, workflow=name, subject=subject, **maps, **options)

    def end(
        self,
        id: str,
        *,
        terminate: bool = False,
        error: str | None = None,
        continue_as_new: bool = False,
        label: Label = None,
        stage: str | None = None,
    ) -> Node[Subject]:
        """End the branch. `terminate` ends its whole scope, and `error` raises that code."""
        how = {"terminate": terminate, "error": error, "continue_as_new": continue_as_new}
        return self._add("end", id, label=label, stage=stage, **how)

    def assign(
        self,
        id: str,
        values: Mapping[str, Expression[Subject]],
        *,
        local: bool = False,
        label: Label = None,
        stage: str | None = None,
    ) -> Node[Subject]:
        """Set variables, or with `local` branch variables, from expressions."""
        return self._add("assign", id, label=label, stage=stage, values=values, local=local)

    def send(
        self,
        id: str,
        message: str,
        *,
        key: Expression[Subject] | None = None,
        variables: Mapping[str, Expression[Subject]] | None = None,
        broadcast: bool = False,
        label: Label = None,
        stage: str | None = None,
    ) -> Node[Subject]:
        """Add a node that sends or broadcasts a message, in the transaction that reaches it."""
        what = {"message": message, "key": key, "values": variables, "broadcast": broadcast}
        return self._add("send", id, label=label, stage=stage, **what)

    def notify(
        self,
        id: str,
        to: Iterable[Any] | Expression[Subject],
        text: Label,
        *,
        label: Label = None,
        stage: str | None = None,
    ) -> Node[Subject]:
        """Add a node that sends people a notice. Its `text` is no part of the version."""
        if isinstance(text, Promise) or (isinstance(text, str) and text.strip()):
            self._draft.descriptions[str(id)] = text
        else:
            self._draft.complain(id, f"The text of {id!r} is {show(text)}.", "Give some text.")
        return self._add("notify", id, label=label, stage=stage, to=people_as_expression(to))

    def escalate(
        self, id: str, code: str, *, label: Label = None, stage: str | None = None
    ) -> Node[Subject]:
        """Add a node that raises `code` to the nearest `on_escalation`, and then goes on.

        The `on_escalation` may be in this instance or in a parent.
        """
        return self._add("escalate", id, label=label, stage=stage, code=code)

    def condition(
        self,
        id: str,
        expression: Expression[Subject],
        *,
        label: Label = None,
        stage: str | None = None,
    ) -> Node[Subject]:
        """Wait until an expression holds. It is evaluated again whenever a variable is set."""
        return self._add("condition", id, label=label, stage=stage, holds=expression)

    def compensate(
        self,
        id: str,
        *,
        of: Node[Any] | None = None,
        terminate: bool = False,
        label: Label = None,
        stage: str | None = None,
    ) -> Node[Subject]:
        """Undo what has finished in this scope, or at one node, newest first, and go on."""
        return self._add(
            "compensate",
            id,
            label=label,
            stage=stage,
            of=getattr(of, "id", of),
            terminate=terminate,
        )

    def _add(self, kind: str, id: str, /, **options: Any) -> Node[Subject]:
        """Add a node of any kind to this scope, and return the handle that wires it to others."""
        self._draft.add_node(kind, id, scope=self._scope, **normalize(self._draft, id, options))
        return Node(self._draft, id)


class Scope(Node[Subject], Builder[Subject]):
    """A node that holds a subflow."""

    def __init__(self, draft: Draft, id: str) -> None:
        Node.__init__(self, draft, id)
        Builder.__init__(self, draft, id)
