"""Values that a definition passes as options. They are checked when the workflow is compiled."""

from dataclasses import KW_ONLY, dataclass
from datetime import timedelta, tzinfo
from typing import Any, Literal

from orchestra.definition.context import Expression

Duration = timedelta | str


@dataclass(frozen=True)
class Retry:
    """Try a step up to `attempts` times in all, waiting longer after each failure of type `on`."""

    attempts: int
    _: KW_ONLY
    backoff: Duration = timedelta(seconds=10)
    factor: float = 2
    max_backoff: Duration = timedelta(hours=1)
    on: type[BaseException] | tuple[type[BaseException], ...] = Exception
    jitter: float = 0  # Each wait is longer or shorter by up to this share of it.


@dataclass(frozen=True, kw_only=True)
class Limit:
    """Across all workers, run at most `concurrency` attempts at once, and `rate` in any `per`.

    Steps share a limit by `name`. Each value of `key` has a limit of its own.
    """

    concurrency: int | None = None
    rate: int | None = None
    per: Duration = "PT1S"
    key: Expression[Any] | None = None
    name: str | None = None


@dataclass(frozen=True)
class Quorum:
    """Met by `n` branches or items (a number, "majority" or "60%") that match, or by any `n`."""

    n: int | str
    _: KW_ONLY
    outcome: str | None = None
    when: Expression[Any] | None = None
    rest: Literal["cancel", "ignore"] = "cancel"


@dataclass(frozen=True)
class ForEach:
    """Run a node once for each item of the list that `over` gives."""

    over: Expression[Any]
    _: KW_ONLY
    item: str = "item"
    concurrency: int | None = None
    until: Quorum | Expression[Any] | None = None
    result: Expression[Any] | None = None


@dataclass(frozen=True)
class Schedule:
    """Start an instance at each time that a cron line names, by the wall clock of `zone`."""

    cron: str
    _: KW_ONLY
    zone: str | tzinfo


@dataclass(frozen=True)
class Lane:
    """Run at most `limit` instances at once. Workflows share a lane by `name`; `key` splits it."""

    limit: int
    _: KW_ONLY
    name: str | None = None
    key: Expression[Any] | None = None
