"""What a turn gives back."""

from collections.abc import Callable
from dataclasses import dataclass

from orchestra.core.kernel.delta import Delta
from orchestra.store.leases import Lease


@dataclass(frozen=True)
class TurnResult:
    using: str
    delta: Delta  # All that it wrote.
    committed: bool  # If not, it is a part of a caller's transaction, which is still open.
    outdated: bool = False  # Commit hooks or further turns may have changed its rows since.
    leased: Lease | None = None  # A job that a worker took in the same commit.


# Sees a delta before it is written, and may lease one of its new jobs to the worker.
LeaseNext = Callable[[Delta], Lease | None]
