"""The methods that add nodes to a workflow."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from typing import Any, Generic, Literal, TypedDict, Unpack, overload

from orchestra.graph.context import Context, Expression, Subject
from orchestra.graph.draft import Draft
from orchestra.graph.fields import Raw
from orchestra.graph.options import Duration, Retry
from orchestra.graph.problems import show
from orchestra.graph.wiring import Label, Node, Result, Step

People = Iterable[Any] | Callable[[Context[Subject]], Iterable[Any]] | None
Handler = Callable[[Context[Subject]], Result]


class ActivityOptions(TypedDict, total=False):
    label: Label
    join: Literal["each", "all"]
    split: Literal["all", "first"]
    into: str | None


class StepOptions(ActivityOptions, total=False):
    background: bool
    retry: Retry | None
    queue: str
    timeout: Duration | None
    on_failure: Literal["incident", "fail"]


class Builder(Generic[Subject]):
    def __init__(self, draft: Draft, begin: str) -> None:
        self._draft = draft
        self.begin = self._add("begin", begin)

    @overload
    def step(
        self, fn: Handler[Subject, Result], *, id: str | None = None, **options: Unpack[StepOptions]
    ) -> Step[Subject, Result]: ...
    @overload
    def step(
        self, *, id: str | None = None, **options: Unpack[StepOptions]
    ) -> Callable[[Handler[Subject, Result]], Step[Subject, Result]]: ...
    def step(self, fn: Any = None, *, id: str | None = None, **options: Unpack[StepOptions]) -> Any:
        """Run Python: inline in the caller's transaction, or in a worker if `background`."""
        if fn is None:
            return lambda function: self.step(function, id=id, **options)
        id = id or str(getattr(fn, "__name__", fn))
        self._activity("step", id, **self._bind_step(id, fn, options))
        return Step(self._draft, id, fn)

    def task(
        self,
        id: str,
        *,
        users: People[Subject] = None,
        groups: People[Subject] = None,
        permission: str | None = None,
        exclude: People[Subject] = None,
        outcomes: Sequence[str] | None = None,
        due: Duration | None = None,
        **options: Unpack[ActivityOptions],
    ) -> Node[Subject]:
        """Wait for a person."""
        named = {"users": users, "groups": groups, "exclude": exclude}
        people = {role: self._people(id, role, given) for role, given in named.items()}
        return self._activity(
            "task", id, permission=permission, outcomes=outcomes, due=due, **people, **options
        )

    def wait(
        self, id: str, *, outcomes: Sequence[str] | None = None, **options: Unpack[ActivityOptions]
    ) -> Node[Subject]:
        """Wait for `engine.signal`."""
        return self._activity("wait", id, outcomes=outcomes, **options)

    def timer(
        self,
        id: str,
        *,
        after: Duration | None = None,
        until: Expression[Subject] | None = None,
        label: Label = None,
    ) -> Node[Subject]:
        """Wait for a duration, or until the time that an expression gives."""
        time = self._draft.expression(id, "until", until)
        return self._add("timer", id, label=label, after=after, until=time)

    def choice(self, id: str, *, label: Label = None) -> Node[Subject]:
        """Take the first flow that holds."""
        return self._add("gateway", id, label=label, join="each", split="first")

    def parallel(self, id: str, *, label: Label = None) -> Node[Subject]:
        """Wait for every incoming flow, then take every outgoing one that holds."""
        return self._add("gateway", id, label=label, join="all", split="all")

    def end(self, id: str, *, label: Label = None) -> Node[Subject]:
        """End the branch."""
        return self._add("end", id, label=label)

    def _add(self, kind: str, id: str, /, **options: Any) -> Node[Subject]:
        self._draft.add_node(kind, id, **options)
        return Node(self._draft, id)

    def _activity(self, kind: str, id: str, /, **options: Any) -> Node[Subject]:
        return self._add(kind, id, **options)

    def _bind_step(self, id: str, function: Any, options: StepOptions) -> Raw:
        self._draft.bind_function(id, "run", function)
        if not isinstance(retry := options.get("retry"), Retry):
            return dict(options)
        policy = asdict(retry)
        on = policy.pop("on")
        kinds = tuple(on) if isinstance(on, tuple | list) else (on,)
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
            self._draft.complain(id, f"{id!r} retries on {show(on)}.", "Give exception classes.")
        self._draft.bind(id, "retry_on", kinds)
        return {**options, "retry": policy}

    def _people(self, id: str, role: str, given: Any) -> Any:
        if isinstance(given, list | tuple | set | frozenset):
            return sorted({person_key(role, person) for person in given})
        return self._draft.expression(id, role, given)


def person_key(role: str, person: Any) -> str:
    """Give a user's key, or a group's name, as text."""
    return str(getattr(person, "name" if role == "groups" else "pk", person))
