"""What a function is given."""

from collections.abc import Awaitable, Iterable
from datetime import datetime
from random import Random
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Protocol, TypeVar, overload

from orchestra.definition.options import Duration

if TYPE_CHECKING:
    from orchestra.definition.wiring import Node, Step

Arguments = ParamSpec("Arguments")
T = TypeVar("T")


class Answer(dict[str, Any]):
    """A node's result, or a message's variables. Each field is an attribute too."""

    outcome: Any = None

    def __getattribute__(self, name: str) -> Any:
        # A field may be named as one of a dict's methods is, such as "items".
        if dict.__contains__(self, name) and not name.startswith("__"):
            return self[name]
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        """Give a field of a task's form, which its result has under "data"."""
        data = dict.get(self, "data")
        if isinstance(data, dict) and name in data:
            return data[name]
        fields = [*self, *(data if isinstance(data, dict) else ())]
        raise AttributeError(f"The answer has no field {name!r}. It has {fields}.")


class FunctionContext(Protocol):
    """The first argument of a `@flow.function`. A call begins when it is awaited."""

    # mypy needs the first overload for an async step, and pyright needs both to agree on one.
    @overload
    def run(
        self,
        step: "Step[Any, Awaitable[T], Arguments]",
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Awaitable[T]: ...
    @overload
    def run(
        self,
        step: "Step[Any, Awaitable[T] | T, Arguments]",
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Awaitable[T]: ...
    def run(self, step: Any, /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        """Run a step of this workflow, inline or in the background as it was declared."""

    def ask(self, node: "Node[Any]", /, **values: Any) -> Awaitable[Answer]:
        """Run a task, approval, wait, external step or call, with these branch variables."""

    def sleep(self, time: Duration | datetime, /) -> Awaitable[None]:
        """Wait for a duration, or until a time."""

    def receive(self, message: str, /, key: object = "") -> Awaitable[Answer]:
        """Take the oldest message that has this name and key, and give its variables."""

    def all(self, calls: Iterable[Awaitable[T]], /) -> Awaitable[list[T]]:
        """Give the results of calls or coroutines, in order. An error withdraws the rest."""

    def first(self, *calls: Awaitable[Any]) -> Awaitable[tuple[int, Any]]:
        """Give the position and the result of the first to finish, and withdraw the rest."""

    def start(self, call: Awaitable[T], /) -> Awaitable[T]:
        """Begin a call or a coroutine now. It goes on until it ends, or until the function does."""

    def now(self) -> datetime:
        """When the latest call finished, or the function began. It is the same on every replay."""

    @property
    def random(self) -> Random:
        """Random numbers that are the same on every replay."""

    def set(self, /, **variables: Any) -> None:
        """Set variables of the instance, for pages and other nodes to read."""

    def continue_as_new(self, /, **variables: Any) -> NoReturn:
        """End this instance, and start its successor with these variables set."""

    def changed(self, name: str, /) -> bool:
        """Say whether the instance first came to this point after the line was deployed."""
