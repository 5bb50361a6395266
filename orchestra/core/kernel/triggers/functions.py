"""Triggers that are about a function: a job has resumed it, or an operator repeats its calls."""

from dataclasses import dataclass

from orchestra.core.kernel import calls, incidents, record
from orchestra.core.kernel.advances import Advance
from orchestra.core.kernel.nodes import function
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.incidents import Repair
from orchestra.core.kernel.triggers.jobs import Decline, JobTrigger
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, InstanceStatus, Resolution, Wait
from orchestra.exceptions import Conflict, InvalidInput


@dataclass(frozen=True, kw_only=True)
class Resumed(JobTrigger):
    """A worker has resumed a function, without the family's lock."""

    advance: Advance

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if not token.live:
            Decline(instance_id=instance.id, token_id=token.id, fence=self.fence)(turn)
        elif instance.status is InstanceStatus.SUSPENDED:
            turn.push(token, Wait.GATHER)  # It is resumed again with its instance.
        else:
            function.take(turn, token, self.advance)


@dataclass(frozen=True, kw_only=True)
class RetryFromCall(Repair):
    """Retry an incident of a function or of one of its calls, from the call with some number."""

    action: Resolution = Resolution.RETRY
    number: int

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = turn.tree.token(instance, self.token_id)
        if token is None or token.incident_id != self.incident_id:
            raise Conflict("The incident has been resolved already.")
        call = record.call_around(turn, token)
        target = record.function_of(turn, call) if call else token
        first = self._first(turn, target)
        if target.incident_id and target is not token:
            incidents.resolve(turn, target, self.action, self.by)
            turn.push(target, Wait.GATHER)
        # A later call may be set aside while the one that has failed is simply tried again.
        super().apply(turn, instance)
        calls.repeat_from(turn, target, first)
        turn.record(target, EventKind.CALLS_SET_ASIDE, self.by, number=self.number)
        record.wake(turn, target)

    def _first(self, turn: Turn, function: TokenState) -> TokenState:
        """Return the first call to set aside, or raise `InvalidInput`."""
        if not function.is_function or function.waits_for in (Wait.RESULT, Wait.ROUTE):
            raise InvalidInput(f"{function.node!r} is no function at work, so it has no calls.")
        known = {call.call_number: call for call in calls.in_the_record(turn, function)}
        if (first := known.get(self.number)) is None:
            made = f"It has made {function.call_count}."
            raise InvalidInput(f"{function.node!r} has no call {self.number}. {made}")
        if first.made_after < function.stop_entry:
            raise InvalidInput(
                f"{function.node!r} is cleaning up, and call {self.number} was made before that."
            )
        return first
