"""Detecting that facts have been changed outside a family's turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from orchestra.core.kernel.nodes import change
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import InstanceStatus


@dataclass(frozen=True, kw_only=True)
class DetectChanges(Trigger):
    """Fire the `on_change` watchers of some instances of the family, if their facts differ."""

    detects_changes = False

    watching: Sequence[UUID]  # Each instance comes after its ancestors.

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        for other in map(turn.tree.instance, self.watching):
            if other.status is not InstanceStatus.SUSPENDED:
                change.detect(turn, change.watchers_of(turn, other))
