"""The state of one FEEL evaluation: its clock, its remarks and its use of the limits.

In FEEL most errors make a value null, and evaluation goes on. A remark is a sentence that records
why a value became null.
"""

import decimal
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo

from orchestra.exceptions import OrchestraError

MAX_STEPS = 500_000
MAX_ITEMS = 100_000
MAX_CHARACTERS = 1_000_000
MAX_NESTING = 100
MAX_CALL_DEPTH = 64
MAX_PATTERN_SECONDS = 0.5
MAX_REMARKS = 20

# FEEL's numbers are those of IEEE 754's decimal128.
NUMBERS = decimal.Context(
    prec=34,
    rounding=decimal.ROUND_HALF_EVEN,
    Emin=-6143,
    Emax=6144,
    traps=[decimal.InvalidOperation, decimal.DivisionByZero, decimal.Overflow],
)
NUMBER_TOO_LARGE = f"A number has more than the limit of {NUMBERS.Emax + 1:,} digits."


class Stopped(OrchestraError):
    """An evaluation ended with no value, not even null."""


class LimitExceeded(Stopped):
    """An evaluation needed more work or memory than it may have."""


class AssertionFailed(Stopped):
    """The condition of a call to `assert()` was not true."""


class Invalid(Exception):
    """One of FEEL's own errors, which makes the nearest expression null.

    Its message becomes a remark. It may name variables and types, but never a value.
    """


@dataclass
class Evaluation:
    now: datetime
    remarks: list[str]
    camunda: bool = False  # Whether to follow Camunda's FEEL where it departs from the standard.
    # The remarks that count as errors. Those made inside `is defined(x)`, say, do not.
    errors: list[str] = field(default_factory=list)
    steps: float = 0
    call_depth: int = 0
    pattern_seconds: float = 0
    # The lists and contexts that cells in JUEL have read, by `id()`. Each entry is the value, which
    # is held so that its id is not reused, and its conversion to Python.
    python_values: dict[int, tuple[object, object]] = field(default_factory=dict)


_current: ContextVar[Evaluation] = ContextVar("feel_evaluation")
current = _current.get


def as_in_camunda() -> bool:
    """Whether an evaluation is under way that follows Camunda's FEEL, and not the standard's."""
    evaluation = _current.get(None)
    return evaluation is not None and evaluation.camunda


@contextmanager
def evaluating(
    now: datetime | None = None,
    zone: tzinfo = UTC,
    remarks: list[str] | None = None,
    *,
    camunda: bool = False,
) -> Iterator[None]:
    """Run the block as one evaluation, with limits of its own."""
    now = now or datetime.now(UTC)
    local = now.astimezone(zone) if now.tzinfo else now.replace(tzinfo=zone)
    token = _current.set(Evaluation(local, [] if remarks is None else remarks, camunda))
    try:
        with decimal.localcontext(NUMBERS):
            yield
    except decimal.Overflow:
        raise LimitExceeded(NUMBER_TOO_LARGE) from None
    except RecursionError:
        raise LimitExceeded("Calls or values are nested too deeply.") from None
    finally:
        _current.reset(token)


@contextmanager
def calling() -> Iterator[None]:
    """Run the block as one call of a user-defined function, within the limit on recursion."""
    evaluation = current()
    if evaluation.call_depth >= MAX_CALL_DEPTH:
        raise LimitExceeded(f"Calls are nested deeper than the limit of {MAX_CALL_DEPTH}.")
    evaluation.call_depth += 1
    try:
        yield
    finally:
        evaluation.call_depth -= 1


def remark(reason: str, *, is_an_error: bool = True) -> None:
    """Record why a value is null. A repeated reason is recorded once."""
    evaluation = current()
    for reasons in (evaluation.remarks, evaluation.errors if is_an_error else []):
        if len(reasons) < MAX_REMARKS and reason not in reasons:
            reasons.append(reason)


@contextmanager
def allowing_errors() -> Iterator[None]:
    """Record the remarks that are made within the block, but do not count them as errors."""
    evaluation = current()
    earlier = evaluation.errors
    evaluation.errors = []
    try:
        yield
    finally:
        evaluation.errors = earlier


def spend(steps: float = 1) -> None:
    """Charge the current evaluation some steps, and stop it if it passes the limit."""
    evaluation = current()
    evaluation.steps += steps
    if evaluation.steps > MAX_STEPS:
        raise LimitExceeded(f"The evaluation takes more than the limit of {MAX_STEPS:,} steps.")


def spend_on(value: object) -> None:
    """Count one pass over a text, a list or a context, such as a copy or a search."""
    if isinstance(value, str):
        spend(len(value) / 100)
    elif isinstance(value, list | dict):
        spend(len(value) / 20)


def check_items(count: int) -> None:
    if count > MAX_ITEMS:
        raise LimitExceeded(f"A list has more than the limit of {MAX_ITEMS:,} items.")


def check_characters(count: int) -> None:
    if count > MAX_CHARACTERS:
        raise LimitExceeded(f"A text has more than the limit of {MAX_CHARACTERS:,} characters.")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise LimitExceeded(f"A value is nested deeper than the limit of {MAX_NESTING}.")


def check_result(value: object, depth: int = 0) -> None:
    """Charge for the full size of a value, and check its nesting.

    A list that holds another list many times is cheap to build, but costly to convert or print.
    """
    check_nesting(depth)
    spend_on(value)
    if isinstance(value, decimal.Decimal):  # Written out, 1e6000 is long.
        spend(max(abs(value.adjusted()), len(str(value))) // 50 * 10)
    elif isinstance(value, list | dict):
        spend(len(value) / 2)
        for item in value.values() if isinstance(value, dict) else value:
            check_result(item, depth + 1)
        if isinstance(value, dict):
            spend(sum(map(len, value)) / 100)
