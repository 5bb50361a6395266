"""What becomes of a token that a worker has claimed. The fence tells a late worker apart."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import UUID

from orchestra import values
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.graph.specs import StepSpec
from orchestra.kernel import compensation, incidents, loop, variables
from orchestra.kernel.host import Fault, Success, TokenFilter
from orchestra.kernel.nodes import step
from orchestra.kernel.state import InstanceState, TokenState
from orchestra.kernel.triggers.base import TokenTrigger, Trigger
from orchestra.kernel.triggers.instances import EnforceDeadlines
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import EventKind, IncidentKind, Role, TokenStatus, Wait
from orchestra.values import Variables

MAX_LAPSES = 3


@dataclass(frozen=True, kw_only=True)
class JobTrigger(TokenTrigger):
    fence: int

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        if instance.live:  # A job may outlast its instance.
            super().admit(turn, instance)

    def token(self, turn: Turn, instance: InstanceState) -> TokenState:
        """Find the token while this lease is on it, even if it has been withdrawn since."""
        withdrawn = TokenFilter(ids=[self.token_id], statuses=[TokenStatus.CANCELLED])
        token = turn.tree.token(instance, self.token_id) or next(
            iter(turn.tree.load(instance, withdrawn)), None
        )
        leased = token and (token.status is TokenStatus.RUNNING if token.live else token.due_at)
        if not token or not leased or token.fence != self.fence:
            raise Conflict("The lease is over.")
        if token.live and not instance.live and token.role is not Role.ABANDONED:
            raise Conflict("The instance has finished.")
        return token


@dataclass(frozen=True, kw_only=True)
class Report(JobTrigger):
    """A background step has returned or raised."""

    outcome: Success | Fault
    deferred_verbs: tuple[Trigger, ...] = ()  # Verbs that the step called on its own family.

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        if self._comes_after_the_sweep(turn, instance):
            return
        if _take_result(turn, self.token(turn, instance), self.outcome):
            turn.host.deferred_verbs.extend(verb.as_deferred_verb for verb in self.deferred_verbs)

    def _comes_after_the_sweep(self, turn: Turn, instance: InstanceState) -> bool:
        """A sweep takes a step's timeout for a lost worker. This report shows that none was."""
        if not (isinstance(self.outcome, Fault) and self.outcome.kind is IncidentKind.LEASE_LAPSED):
            return False
        token = turn.tree.token(instance, self.token_id)
        if (
            token
            and token.status is TokenStatus.READY
            and token.fence == self.fence
            and token.lapses
        ):
            token.lapses -= 1
            return True
        return False


@dataclass(frozen=True, kw_only=True)
class ExternalReport(JobTrigger):
    """A worker has answered over HTTP."""

    outcome: Success | Fault
    variables: Variables  # To set beside an error.
    retries: int | None = None  # How many more attempts the worker wants after a failure.

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if token.due_at and token.due_at <= turn.now:
            raise Conflict("The lock has lapsed.")
        if token.live:
            variables.write(turn, token, self.variables)
        if token.live and self.retries is not None:
            retry = getattr(turn.node(token), "retry", None) or step.BACKGROUND_RETRY
            token.retries_left = min(self.retries, retry.attempts - token.attempts)
        outcome = self.outcome
        if isinstance(outcome, Success) and outcome.locals:  # The worker has not seen the others.
            outcome = replace(outcome, locals=token.locals | outcome.locals)
        _take_result(turn, token, outcome)


@dataclass(frozen=True, kw_only=True)
class SeveralReports(Trigger):
    """Steps of one family that have reported together. It goes as it would in a turn for each."""

    reports: Sequence[Report]
    clusters: Collection[UUID]  # Of those that are items of the root, to load in one query.

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        """Each report is admitted on its own."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        turn.tree.load_clusters(instance, self.clusters)
        for report in self.reports:
            report(turn)
            loop.drain(turn)


@dataclass(frozen=True, kw_only=True)
class Decline(JobTrigger):
    """A worker found the step withdrawn, or a deadline passed, before it began."""

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        pass

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if not token.live:
            _take_unwanted_result(turn, token, None)
            return
        token.attempts -= 1
        token.wait(TokenStatus.READY, Wait.WORKER, turn.now)
        compensation.note_no_effect(token)
        EnforceDeadlines(instance_id=instance.id).apply(turn, instance)


@dataclass(frozen=True, kw_only=True)
class LeaveForNewerCode(JobTrigger):
    """A worker has claimed a job of a version that is just being rolled out, and is behind."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        message = "No worker with the code of this instance's version has taken the job."
        fault = Fault(kind=IncidentKind.DEPLOYMENT, message=message)
        if token.waits_for is Wait.WORKER:
            _take_result(turn, token, fault)
        elif token.live:
            incidents.halt(turn, token, fault)


@dataclass(frozen=True, kw_only=True)
class Acquire(JobTrigger):
    """A step is about to acquire a resource, whose row commits with this turn."""

    kind: str
    key: str

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if not token.live or token.role is Role.ABANDONED:
            raise Conflict("The step has been withdrawn, and may acquire nothing more.")
        instance.resource_lineage = instance.resource_lineage or instance.id
        turn.record(token, EventKind.RESOURCE_RECORDED, resource=self.kind, key=self.key)


@dataclass(frozen=True, kw_only=True)
class ExpireLease(JobTrigger):
    """A lease ran out at `expiry`, and has not been extended since."""

    expiry: datetime
    grace: timedelta | None = None  # How long it must stay so after it is first noticed.

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        turn.tree.load(instance, TokenFilter(ids=[token.id], statuses=[token.status], lock=True))
        if token.due_at != self.expiry:
            raise Conflict(f"The lease on {token.node!r} has been extended.")
        if self.grace:
            if token.lapse_noticed_for != self.expiry:
                token.lapse_noticed_for = self.expiry
                token.lapse_noticed_at = turn.now
            if turn.now < token.lapse_noticed_at + self.grace:
                return
        message = f"The worker at {token.node!r} stopped, or passed the step's timeout."
        fault = Fault(kind=IncidentKind.LEASE_LAPSED, message=message, retryable=True)
        token.lapses += 1
        if token.waits_for is Wait.WORKER:
            _take_result(turn, token, fault)
            return
        # The lost turn was rolled back, so no step has used an attempt. One that kills every
        # worker must still come to an operator.
        fault.message = (
            f"Each worker that went on from {token.node!r} stopped, or lost its connection."
        )
        fault.transient = token.lapses < MAX_LAPSES
        incidents.halt(turn, token, fault)


def _take_result(turn: Turn, token: TokenState, outcome: Success | Fault) -> bool:
    """Go on from a job's outcome. Returns whether it succeeded and was still wanted."""
    if not token.live or token.role is Role.ABANDONED:
        _take_unwanted_result(turn, token, outcome)
        return False
    token.wait(TokenStatus.READY, Wait.WORKER)  # It is no longer running, whatever follows.
    if isinstance(outcome, Fault) and outcome.kind is not IncidentKind.LEASE_LAPSED:
        compensation.note_no_effect(token)
    try:
        node = turn.node(token)
    except Fault as fault:
        token.attempts -= 1
        incidents.halt(turn, token, fault)
        return False
    try:
        if isinstance(outcome, Fault):
            raise outcome
        if token.compensates is not None:
            compensation.succeed(turn, token)
        else:
            assert isinstance(node, StepSpec)
            step.succeed(turn, token, step.storable(turn, token, node, outcome))
    except Fault as fault:
        step.fail(turn, token, node, fault)
        return False
    return True


def _take_unwanted_result(turn: Turn, token: TokenState, outcome: Success | Fault | None) -> None:
    """Take the report of a step that is no longer wanted. With no outcome, it never began."""
    undeployed = isinstance(outcome, Fault) and outcome.kind is IncidentKind.DEPLOYMENT
    if token.debt and (outcome is None or undeployed):
        if token.claims_without_effect == token.fence - 1:  # No earlier claim is in doubt.
            compensation.clear_debt(token)
    elif token.debt and isinstance(outcome, Success):
        with suppress(InvalidInput):
            token.result_to_undo = values.clean(outcome.result, "result")
    turn.tree.remove(token, TokenStatus.CONSUMED if token.live else token.status)
    if token.instance.live:
        turn.tree.load_clusters(token.instance, [token.instance.cluster])
        turn.settle_later(token.instance)
