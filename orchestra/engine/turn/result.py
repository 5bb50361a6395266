"""What a turn gives back."""

from dataclasses import dataclass

from orchestra.core.kernel.delta import Delta


@dataclass(frozen=True)
class TurnResult:
    using: str
    delta: Delta  # All that it wrote.
    committed: bool  # If not, it is a part of a caller's transaction, which is still open.
    outdated: bool = False  # Commit hooks or further turns may have changed its rows since.
    # It has fired `on_change`, and the turn's own trigger is still to come.
    came_first: bool = False
