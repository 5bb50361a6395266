"""What a document says about retries, limits, quorums, for-each, working time and approvals."""

import math
import re
from datetime import timedelta
from fractions import Fraction
from random import Random
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from orchestra.core.graph.fields import Count, Expr, Frozen, Function, Name, Period, Span
from orchestra.core.values.mistakes import Mistake, show


class RetrySpec(Frozen):
    attempts: Count
    backoff: Span = timedelta(seconds=10)
    factor: Annotated[float, Field(ge=1, le=1000)] = 2
    max_backoff: Span = timedelta(hours=1)
    jitter: Annotated[float, Field(ge=0, le=1)] = 0

    def delay(self, failures: int) -> timedelta:
        """Return the wait before the next attempt, after this many failures and before jitter."""
        seconds = self.backoff.total_seconds()
        try:
            seconds *= self.factor ** (failures - 1)
        except OverflowError:
            return self.max_backoff if seconds else self.backoff
        return timedelta(seconds=min(seconds, self.max_backoff.total_seconds()))

    def spread(self, seed: str) -> float:
        """Return the jitter factor by which to multiply a delay. It depends only on the seed."""
        return 1 + Random(seed).uniform(-self.jitter, self.jitter)


# It is bounded because a limit's row lists its leases and latest claims, and is rewritten often.
Capacity = Annotated[int, Field(ge=1, le=10_000, strict=True)]


class LimitSpec(Frozen):
    concurrency: Capacity | None = None
    rate: Capacity | None = None
    per: Period = timedelta(seconds=1)
    key: Expr | None = None
    name: Name | None = None

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if self.concurrency is None and self.rate is None:
            raise Mistake("the limit would hold nothing back", "Give it concurrency= or rate=.")
        return self


def _quorum_size(n: object) -> object:
    percent = isinstance(n, str) and re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,6})?%", n)
    if n == "majority" or (type(n) is int and n > 0):
        return n
    if percent and 0 < float(percent[0][:-1]) <= 100:
        return n
    raise Mistake(f"{show(n)} is no quorum", "Give a number above 0, 'majority', or '60%'.")


class QuorumSpec(Frozen):
    n: Annotated[int | str, BeforeValidator(_quorum_size)]
    outcome: Name | None = None
    when: Expr | None = None
    rest: Literal["cancel", "ignore"] = "cancel"

    def needed(self, total: int) -> int:
        """Return how many of `total` branches or items must count for the quorum to be met."""
        if isinstance(self.n, int):
            return self.n
        if self.n == "majority":
            return total // 2 + 1
        return max(1, math.ceil(Fraction(self.n[:-1]) * total / 100))

    def verdict(self, total: int, hits: int, still_to_come: int) -> str | None:
        """Return "met" or "failed" as soon as that is certain, and None until then."""
        needed = self.needed(total)
        if hits >= needed:
            return "met"
        return "failed" if hits + still_to_come < needed else None


class ForEachSpec(Frozen):
    over: Expr
    item: Name = "item"
    concurrency: Count | None = None
    until: Expr | None = None
    quorum: QuorumSpec | None = None
    result: Expr | None = None
    may_be_empty: bool = False  # A task with no items is then passed over, with no incident.
    counted: bool = False  # `over` gives a number, and the items count up to it from 0.
    counters: dict[Name, int] = {}  # Branch variables that number the items, each from its start.
    count_into: Name | None = None  # A branch variable that holds the number of items.


class WorkingSpec(Frozen):
    """Says that a duration counts working time. The calendar is bound as a function is."""

    unit: Literal["hours", "days"]
    calendar: Function


class ApprovalSpec(Frozen):
    """Marks a task's for-each as running over people, each of whom has one vote."""

    requester: Expr | None = None
    escalate_to: Expr | None = None
    add_approvers: bool = False
