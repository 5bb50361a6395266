"""What a function did when it was resumed. The engine's driver makes these, and the kernel acts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any, NamedTuple

from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.vocabulary import CallKind
from orchestra.core.values import Variables


@dataclass(kw_only=True)
class Request:
    """A call that the function has made, and that has no token yet."""

    kind: CallKind
    node: str = ""  # Empty for a sleep or a receive, whose token is at the function's own node.
    version: str = ""  # The version that has the node as it is deployed now.
    message: str = ""
    key: str = ""
    time: timedelta | datetime | None = None
    values: Variables = field(default_factory=dict)  # Its branch variables.
    # A step's arguments, unless they are large: see `TokenNotes.arguments`.
    arguments: dict[str, Any] | None = None
    is_inline: bool = False
    digest: str = ""
    secrets: Sequence[str] = ()  # Those in its arguments.
    preview: str = ""
    line: str = ""
    number: int = 0
    place: str = ""  # Which coroutine made it, and after how many others.
    calls_digest: str = ""  # Of all the function's calls up to this one.
    made_after: int = 0  # The last entry of the record that the function had read.
    races: tuple[str, ...] = ()  # The place of each `first` and `all` that it is a part of.
    decides: str | None = None  # The `first` that it wins by finishing.


class Returned(NamedTuple):
    result: Any


class Continued(NamedTuple):
    variables: Variables


class Trouble(Enum):
    ERROR = auto()  # A `StepError` got out, which a catcher may take.
    FAILURE = auto()  # A `StepFailed` got out, which fails the instance.
    BUG = auto()
    MISSING_CODE = auto()
    OTHER_CALLS = auto()  # A replay differs from the record.
    OTHER_ARGUMENTS = auto()


class Raised(NamedTuple):
    trouble: Trouble
    fault: Fault
    since: int | None = None  # The entry from which on the error has had effects.
    # For a retry to set aside: the call that failed, and its consequences.
    calls: Sequence[int] = ()
    alias: str = ""  # Of a failed child: the code of its error end.


Ending = Returned | Continued | Raised


class Beginning(NamedTuple):
    """What a function's first run has fixed, for every replay to begin from."""

    epoch: str
    arguments: str
    at: datetime


@dataclass(frozen=True, kw_only=True)
class Advance:
    """All that a function has done beyond what its token says has been applied."""

    epoch: str | None  # Of the record that it read. None if the function had not begun.
    read: int = 0  # The last entry that it has read.
    stop_entry: int = 0  # Of its token, when it was resumed.
    beginning: Beginning | None = None
    requests: Sequence[Request] = ()
    # The calls that it has withdrawn, by number, each with the entry after which it did so.
    withdrawn: Mapping[int, int] = field(default_factory=dict)
    variables: Variables = field(default_factory=dict)
    changes: Sequence[str] = ()  # The names for which `ctx.changed` has newly said yes.
    line: str = ""  # Where it waits.
    has_cut_a_cleanup_short: bool = False  # Its stop has withdrawn a call in a `finally`.
    ending: Ending | None = None

    @property
    def runs_inline_steps(self) -> bool:
        return any(request.is_inline for request in self.requests)


class Foresight(NamedTuple):
    """What a function does with a step's result, worked out in the slot that ran the step.

    It holds only if that result becomes the entry that follows the one with the stamp `previous`.
    """

    previous: str
    stamp: str
    at: datetime
    advance: Advance | None  # None if it is for a turn that can run inline steps.
