"""Handles on a draft's nodes, and the methods that connect them."""

from collections.abc import Callable, Sequence
from functools import update_wrapper
from typing import TYPE_CHECKING, Any, Concatenate, Generic, Literal, TypeAlias, overload

from typing_extensions import ParamSpec, TypeVar

from orchestra.core.graph.draft import Draft
from orchestra.core.values.calendars import WorkingTime
from orchestra.core.values.mistakes import show
from orchestra.definition import facts as fact_options
from orchestra.definition.context import Context, Expression, Subject
from orchestra.definition.normalizing import with_calendars, with_months
from orchestra.definition.options import Duration

if TYPE_CHECKING:
    from django.utils.functional import Promise

Label: TypeAlias = "str | Promise | None"
Result = TypeVar("Result", default=Any, covariant=True)
Arguments = ParamSpec("Arguments", default=...)
Target = TypeVar("Target", bound="Node[Any]")


class Source:
    """Where flows can start: a node, a node under a condition, or several nodes."""

    def __init__(self, draft: Draft, ids: Sequence[str], **condition: Any) -> None:
        self._draft = draft
        self._ids = ids
        self._condition = condition

    @overload
    def then(self, target: Target, /) -> Target: ...
    @overload
    def then(self, *targets: "Node[Any]") -> "Source": ...
    def then(self, *targets: "Node[Any]") -> "Source":
        """Add a flow to each target. Returns the target, or all of them, so that calls chain."""
        known = [t for t in targets if isinstance(t, Node) and t._draft is self._draft]
        for source in self._ids:
            for target in known:
                self._draft.add_flow(source, target.id, **self._condition)
            # The mistake is recorded and not raised, so that the system check reports all at once.
            if not targets or len(known) < len(targets):
                strangers = [show(target) for target in targets if target not in known]
                self._draft.complain(
                    source,
                    f"{source!r} is wired to {', '.join(strangers) or 'nothing'}.",
                    "Pass nodes of this workflow; make a function into one with flow.step.",
                )
        return known[0] if len(known) == 1 else Source(self._draft, [node.id for node in known])


class Watchable(Generic[Subject]):
    """What timeouts and catchers can be put on."""

    def __init__(self, draft: Draft, id: str) -> None:
        self._draft = draft
        self.id = str(id)

    def after(
        self,
        duration: Duration | WorkingTime,
        *,
        interrupt: bool = True,
        anchor: Literal["park", "node", "instance"] = "park",
        id: str | None = None,
        label: Label = None,
        stage: str | None = None,
    ) -> "Node[Subject]":
        """Add a timeout that fires after a duration, and return its node.

        With `interrupt`, the timeout withdraws what it watches. `anchor` says what the duration
        counts from: each arrival at the node ("park"), the first arrival in a loop ("node"), or the
        start of the instance.
        """
        id = id or self._next_id("after")
        return self._watch(
            "timeout", id, label, stage=stage, after=duration, interrupt=interrupt, anchor=anchor
        )

    def at(
        self,
        expression: Expression[Subject],
        *,
        interrupt: bool = True,
        id: str | None = None,
        label: Label = None,
        stage: str | None = None,
    ) -> "Node[Subject]":
        """Time out at the time that the expression gives."""
        id = id or self._next_id("at")
        at = self._draft.expression(id, "at", expression)
        return self._watch("timeout", id, label, stage=stage, at=at, interrupt=interrupt)

    def every(
        self,
        duration: Duration | WorkingTime,
        *,
        times: int | None = None,
        id: str | None = None,
        label: Label = None,
        stage: str | None = None,
    ) -> "Node[Subject]":
        """Start a side branch, such as a reminder, again and again while this node waits."""
        id = id or self._next_id("every")
        return self._watch(
            "timeout", id, label, stage=stage, every=duration, times=times, interrupt=False
        )

    def on_error(
        self,
        code: str | None = None,
        *,
        id: str | None = None,
        label: Label = None,
        stage: str | None = None,
    ) -> "Node[Subject]":
        """Catch a `StepError` with this code, or with any."""
        return self._watch("error", id or self._next_id("error"), label, stage=stage, code=code)

    def on_message(
        self,
        name: str,
        *,
        match: Expression[Subject] | None = None,
        interrupt: bool = True,
        id: str | None = None,
        label: Label = None,
        stage: str | None = None,
    ) -> "Node[Subject]":
        """Catch a message whose key equals `match`."""
        id = id or self._next_id("message")
        key = self._draft.expression(id, "match", match)
        return self._watch(
            "message", id, label, stage=stage, message=name, match=key, interrupt=interrupt
        )

    def on_escalation(
        self,
        code: str | None = None,
        *,
        interrupt: bool = True,
        id: str | None = None,
        label: Label = None,
        stage: str | None = None,
    ) -> "Node[Subject]":
        """Catch an escalation with this code, or with any."""
        id = id or self._next_id("escalation")
        return self._watch("escalation", id, label, stage=stage, code=code, interrupt=interrupt)

    def on_condition(
        self,
        expression: Expression[Subject],
        *,
        interrupt: bool = True,
        id: str | None = None,
        label: Label = None,
        stage: str | None = None,
    ) -> "Node[Subject]":
        """Fire when an expression comes to hold."""
        id = id or self._next_id("condition")
        holds = self._draft.expression(id, "holds", expression)
        return self._watch("conditional", id, label, stage=stage, holds=holds, interrupt=interrupt)

    def on_change(
        self,
        *facts: str,
        interrupt: bool = True,
        id: str | None = None,
        label: Label = None,
        stage: str | None = None,
    ) -> "Node[Subject]":
        """Fire when one of these facts, or with none any fact, is changed outside the workflow."""
        fact_options.watching.add(self._draft.name)
        id = id or self._next_id("change")
        return self._watch("change", id, label, stage=stage, facts=facts, interrupt=interrupt)

    def on_compensation(
        self, *, id: str | None = None, label: Label = None, stage: str | None = None
    ) -> "Node[Subject]":
        """Add the start of the branch that undoes a finished visit to this node."""
        return self._watch("compensation", id or self._next_id("compensation"), label, stage=stage)

    def _next_id(self, kind: str) -> str:
        """Make up an id, such as "review:after:1", for a boundary that was given none."""
        id = f"{self.id}:{kind}:{self._draft.next_ordinal(kind, self.id)}"
        # In another version this id may mean another boundary. So the draft marks the functions of
        # this boundary as positional, and `bindings.binding` does not trust their id.
        self._draft.numbered.add(id)
        return id

    def _watch(self, kind: str, id: str, label: Label, **options: Any) -> "Node[Subject]":
        """Add a boundary: a timeout or a catcher that watches this node or scope."""
        scope = self._draft.scopes[self.id]
        options = with_months(with_calendars(self._draft, id, options))
        self._draft.add_node(kind, id, label, host=self.id, scope=scope, **options)
        return Node(self._draft, id)


class Node(Source, Watchable[Subject]):
    def __init__(self, draft: Draft, id: str) -> None:
        Source.__init__(self, draft, [str(id)])
        Watchable.__init__(self, draft, id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id!r} of {self._draft.name!r}>"

    def when(self, expression: Expression[Subject]) -> Source:
        """Start a flow that is taken if the expression holds."""
        return Source(self._draft, [self.id], when=expression)

    def on(self, outcome: str) -> Source:
        """Start a flow that is taken if the branch's outcome is this one."""
        # None would make a flow with no condition, so it is turned into empty text.
        return Source(self._draft, [self.id], on=outcome or "")

    def otherwise(self) -> Source:
        """Start the flow that is taken when no conditional one is."""
        return Source(self._draft, [self.id], default=True)


class Step(Node[Subject], Generic[Subject, Result, Arguments]):
    """A node that runs Python. Calling it calls the function."""

    def __init__(
        self,
        draft: Draft,
        id: str,
        function: Callable[Concatenate[Context[Subject], Arguments], Result],
    ) -> None:
        # `@flow.step` replaces the function with this object, which keeps its name and docstring.
        update_wrapper(self, function, updated=())
        super().__init__(draft, id)
        self._function = function

    def __call__(
        self, ctx: Context[Subject], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        # In a workflow's function, the step would run again at every replay.
        if refuse := getattr(type(ctx), "_refuse_a_direct_call", None):
            refuse(ctx, self.id)
        return self._function(ctx, *args, **kwargs)
