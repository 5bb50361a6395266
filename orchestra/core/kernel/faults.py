"""How a call of user code ends, and why a token cannot go on."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from orchestra.core.kernel.vocabulary import IncidentKind
from orchestra.core.values import Variables


@dataclass(frozen=True, kw_only=True)
class Success:
    """What a call of user code returned."""

    result: Any = None
    locals: Variables | None = None  # None if the step did not touch them.
    history: Variables = field(default_factory=dict)  # More for the step's event to say.
    is_a_copy: bool = False  # It is made of plain values that no user code holds.
    keeps_outcome: bool = False  # The outcome in `locals` is the one with which the step began.
    is_flattened: bool = False  # The result was a dataclass or a model, or had one in it.


@dataclass(kw_only=True, eq=False)
class Fault(Exception):
    """Why a token cannot go on. Raised within a visit, it becomes an incident on that token."""

    kind: IncidentKind
    message: str
    traceback: str = ""
    error: BaseException | None = None  # What user code raised, for the log.
    cause: str = ""  # What like incidents have in common, such as the type of the exception.
    code: str | None = None  # Of a business error.
    secrets: Collection[str] = ()  # Those in a business error's message that no variable holds.
    retryable: bool = False
    transient: bool = False  # A deadlock or the like. It costs no attempt.
    # Of a `deployment` fault: another process may have the code, whatever the versions say.
    may_pass: bool = False
    # When the step has asked to run again, which costs no attempt either.
    again_at: datetime | None = None
    # With `again_at`: the branch variables as the step left them, if it touched them.
    progress: Success | None = None
    # The step did not simply fail, so a compensation is due if its node is given up.
    may_have_had_an_effect: bool = False
    # How long an external worker wants to wait for its next attempt, whatever the policy says.
    backoff: timedelta | None = None
    history: Variables = field(default_factory=dict)  # More for a failed attempt's event to say.
