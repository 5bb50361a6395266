"""What all triggers share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar
from uuid import UUID

from orchestra.core.kernel import clocks
from orchestra.core.kernel.delta import ENGINE, Author
from orchestra.core.kernel.faults import Fault
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, InstanceStatus
from orchestra.exceptions import Conflict, OrchestraError


class Blocked(Conflict):
    """A conflict that is no lost race: the instance is in a state in which this cannot be done."""


class Overdue(Blocked):
    """A deadline must take effect first, and in a transaction that no caller can roll back."""


@dataclass(frozen=True, kw_only=True)
class Trigger(ABC):
    """What sets a turn off. `admit` refuses it if the instance cannot take it; `apply` does it."""

    instance_id: UUID
    by: Author = ENGINE

    def __call__(self, turn: Turn) -> None:
        instance = turn.tree.instance(self.instance_id)
        self.admit(turn, instance)
        try:
            self.apply(turn, instance)
        except Fault as fault:
            # No token is at fault here, so the caller is refused and no incident opens.
            raise Blocked(fault.message) from None

    def as_deferred_verb(self, turn: Turn) -> None:
        """Apply a verb that a step called. The step has returned, so a refusal is only recorded."""
        try:
            self(turn)
        except OrchestraError as error:
            instance = turn.tree.instance(self.instance_id)
            turn.record(instance, EventKind.REQUEST_REFUSED, self.by, message=str(error))

    # Whether it may act on a suspended instance.
    while_suspended: ClassVar[bool] = True
    # Whether `on_change` watchers must look at their facts first. What stops an instance need not.
    detects_changes: ClassVar[bool] = True

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        """Raise `Conflict` if the instance is overdue, finished, or suspended and must not be."""
        # The deadline must take effect before this trigger. The engine catches `Overdue` where it
        # can enforce the deadline first, as in `take_unattended`.
        if late := overdue_with_ancestors(turn, instance):
            raise Overdue(f"{name_of(late[0])} is past its deadline.")
        if instance.status is InstanceStatus.SUSPENDED and not self.while_suspended:
            raise Blocked(f"{name_of(instance)} is suspended.")
        if not instance.live:
            raise Conflict(f"{name_of(instance)} has finished: it is {instance.status}.")

    # Make the trigger's change. The loop then moves any tokens that are on the agenda.
    @abstractmethod
    def apply(self, turn: Turn, instance: InstanceState) -> None: ...


@dataclass(frozen=True, kw_only=True)
class TokenTrigger(Trigger):
    token_id: UUID

    def token(self, turn: Turn, instance: InstanceState) -> TokenState:
        """Return the live token that the trigger names, or raise `Conflict`."""
        if (token := turn.tree.token(instance, self.token_id)) is None:
            raise Conflict(f"{name_of(instance)} has moved on: the token is no longer there.")
        return token


def overdue_with_ancestors(turn: Turn, instance: InstanceState) -> list[InstanceState]:
    """List those of an instance and its ancestors that are past a deadline, from the root down."""
    if instance.check_at is None and instance.parent_id is None:
        return []
    ancestry = [instance]
    while parent_id := ancestry[-1].parent_id:
        ancestry.append(turn.tree.instance(parent_id))
    return [one for one in reversed(ancestry) if one.live and clocks.overdue(one, turn.now)]


def name_of(instance: InstanceState) -> str:
    return f"Instance {instance.id} of {instance.workflow!r}"
