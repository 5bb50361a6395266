"""What user code is given."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, Protocol

from typing_extensions import TypeVar

if TYPE_CHECKING:
    from orchestra.exceptions import StepError
    from orchestra.models import Instance, Task

Subject = TypeVar("Subject", default=Any)
Subject_co = TypeVar("Subject_co", covariant=True, default=Any)


class Context(Protocol[Subject_co]):
    """The one argument of a step, and of any function that stands for an expression."""

    @property
    def instance(self) -> "Instance":
        """The running instance. Read its variables through `variables`, which is up to date."""

    @property
    def subject(self) -> Subject_co:
        """The model object that the instance is about, as it is stored now."""

    async def asubject(self) -> Subject_co:
        """Load the subject in an `async def` step."""

    @property
    def variables(self) -> Mapping[str, Any]:
        """The variables that this branch reads: its own, and then the instance's.

        The mapping is read-only. To change variables, return a dict from the step.
        """

    @property
    def locals(self) -> dict[str, Any]:
        """This branch's variables. A step's changes are kept if it succeeds or asks to wait."""

    @property
    def seen(self) -> Mapping[str, Any]:
        """The facts as they were when the instance's latest task was answered.

        The subject may have changed since, so a step that acts on an approval reads these.
        """

    @property
    def node(self) -> str:
        """The id of the node that this code runs for."""

    @property
    def queue(self) -> str | None:
        """In a background step: the queue from which a worker took it. Otherwise None."""

    @property
    def attempt(self) -> int:
        """Which attempt this is, from 1."""

    @property
    def idempotency_key(self) -> str:
        """A key that is the same on every attempt of one visit to a node, and on no other visit."""

    @property
    def result(self) -> Any:
        """In a compensation: the result of the visit being undone, or None if it gave none."""

    @property
    def cause(self) -> Literal["timeout", "cancel", "failure"] | None:
        """In the workflow's `cleanup` branch: why the instance was stopped."""

    def acquire(self, kind: type, /, **params: Any) -> Any:
        """In a background step: acquire a resource of a `@resource` class, and return its handle.

        The engine releases the resource when the instance ends.
        """

    def held(self, kind: type, /) -> Any:
        """Return the handle of the instance's newest resource of a kind, or None."""

    @property
    def cancelled(self) -> bool:
        """Whether a background step's result is no longer wanted. A long step should poll this."""

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """In a background step: show people how far the step has come. No event is recorded."""

    async def aprogress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Report progress as `progress` does, from an `async def` step."""

    @property
    def task(self) -> "Task | None":
        """On a branch that a task's timer has started: the task that the timer watches."""

    @property
    def error(self) -> "StepError | None":
        """On a branch from `on_error`: the error that was caught."""


Expression = str | Callable[[Context[Subject]], Any]
