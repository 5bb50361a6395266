"""What the engine raises, and what a step raises to steer it."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

__all__ = [
    "AlreadyRunning",
    "Cancelled",
    "Changed",
    "Conflict",
    "DecisionError",
    "DefinitionError",
    "Fatal",
    "InvalidInput",
    "NotFound",
    "OrchestraError",
    "RetryLater",
    "StepError",
    "StepFailed",
]


class OrchestraError(Exception):
    """The base of every error that the engine raises."""


class DefinitionError(OrchestraError):
    """A workflow is defined wrongly."""


class DecisionError(OrchestraError):
    """A decision has no value, not even null. The message never holds the value of an input."""


class InvalidInput(OrchestraError):
    """An argument can never be accepted as it is."""


class NotFound(OrchestraError):
    """No workflow or row has that name or id."""


class Conflict(OrchestraError):
    """The row is in the wrong state, perhaps because someone else got there first."""


class AlreadyRunning(Conflict):
    """A live instance, `.instance`, already holds the unique key."""

    def __init__(self, message: str, instance: Any = None) -> None:
        super().__init__(message)
        self.instance = instance


class Changed(Conflict):
    """What a task's page showed has changed since, and so its answer was not taken.

    Each of `.changes` has a `label`, and the `old` and the new `value` in words, or None for one
    that cannot be shown.
    """

    def __init__(self, message: str, changes: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.changes = list(changes)


class StepError(Exception):
    """A business error, raised by a step for `on_error(code)` to catch. It is never retried."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}" if self.message else str(self.code)


class StepFailed(Exception):
    """Raised in a function when a step with `on_failure="fail"` has run out of attempts."""


class Cancelled(BaseException):
    """Raised at a function's `await` when it is stopped. The function may then clean up.

    `.cause` is "cancel", "timeout" or "failure", or "withdrawn" if the instance goes on.
    """

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause


class Fatal(Exception):
    """Raised by a step to skip its remaining retries."""


class RetryLater(Exception):
    """Raised by a step to run again after a duration, or at a time. It uses no attempt."""

    def __init__(self, after: timedelta | str | float | datetime) -> None:
        """Take the delay or the time as `after`. A number is seconds, as in `Retry-After`."""
        super().__init__(after)
        self.after = after
