"""Suspending an instance, and resuming it."""

from dataclasses import dataclass

from orchestra.core.kernel.nodes import change
from orchestra.core.kernel.state import InstanceState
from orchestra.core.kernel.triggers.base import Blocked, Trigger, name_of
from orchestra.core.kernel.triggers.leftovers import left_ready, resume_tokens
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, InstanceStatus, Wait
from orchestra.exceptions import Conflict


@dataclass(frozen=True, kw_only=True)
class Suspend(Trigger):
    detects_changes = False

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        if instance.status is not InstanceStatus.RUNNING:
            # A second suspension has only lost a race. Any other status blocks a suspension.
            refusal = Conflict if instance.status is InstanceStatus.SUSPENDED else Blocked
            raise refusal(f"{name_of(instance)} is {instance.status}, not running.")
        # `decide` marks each loaded token as paused, since a worker's fetch sees only tokens.
        turn.tree.load_all(instance)
        instance.status = InstanceStatus.SUSPENDED
        turn.record(instance, EventKind.SUSPENDED, self.by)


@dataclass(frozen=True, kw_only=True)
class Resume(Trigger):
    def apply(self, turn: Turn, instance: InstanceState) -> None:
        if instance.status is not InstanceStatus.SUSPENDED:
            raise Conflict(f"{name_of(instance)} is {instance.status}, not suspended.")
        instance.status = InstanceStatus.RUNNING
        turn.record(instance, EventKind.RESUMED, self.by)
        # No scope was settled and no condition was read during the suspension, so all are now.
        for token in turn.tree.load_all(instance):
            if token.waits_for is Wait.SCOPE:
                turn.settle_later(token)
        turn.settle_later(instance)
        turn.changed[instance.id] = instance
        change.detect(turn, change.watchers_of(turn, instance))
        resume_tokens(turn, left_ready(turn, instance))
