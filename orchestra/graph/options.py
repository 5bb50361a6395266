"""Values that a definition passes as options. They are checked when the workflow is compiled."""

from dataclasses import KW_ONLY, dataclass
from datetime import timedelta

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
