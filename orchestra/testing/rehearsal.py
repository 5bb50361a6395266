"""Finding out in a test that a function depends on the clock or on chance."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from itertools import zip_longest
from typing import Any

from orchestra.core.kernel.advances import Advance, Raised, Trouble
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import TokenState
from orchestra.core.kernel.vocabulary import IncidentKind

# It changes every field of a date and a time, and the day of the week.
_MUCH_LATER = timedelta(days=400, hours=7, minutes=11, seconds=13)


class Rehearsal:
    """Replays a function a second time at each call, under another clock, and compares the two."""

    def __init__(self, clock: Any) -> None:
        self._clock = clock
        self._findings: list[str] = []

    def __call__(self, token: TokenState, first: Advance, replay: Callable[[], Advance]) -> Advance:
        self._clock.shift(_MUCH_LATER)
        try:
            second = replay()
        finally:
            self._clock.shift(-_MUCH_LATER)
        if _decisions(first) == _decisions(second):
            return first
        message = (
            f"{token.node!r} decides differently when it is replayed{_where(first, second)}. "
            "Use ctx.now() and ctx.random, and move whatever else may change into a step."
        )
        self._findings.append(message)
        fault = Fault(kind=IncidentKind.STEP_FAILED, message=message, cause="mistake")
        return replace(first, ending=Raised(Trouble.BUG, fault))

    def check(self) -> None:
        """Fail the test if a replay has differed since the last check."""
        findings, self._findings = self._findings, []
        if findings:
            raise AssertionError(findings[0])


def _decisions(advance: Advance) -> list[object]:
    ending = advance.ending
    # An error's text may hold the address of an object. NaN equals itself only as text.
    ends_with = ending.trouble if isinstance(ending, Raised) else repr(ending)
    calls = [request.calls_digest for request in advance.requests]
    return [calls, advance.withdrawn, repr(advance.variables), ends_with]


def _where(first: Advance, second: Advance) -> str:
    """Name the line of the first call that differs, if a call does."""
    for one, other in zip_longest(first.requests, second.requests):
        if not (one and other and one.calls_digest == other.calls_digest):
            return f", at {(one or other).line}"
    return ""
