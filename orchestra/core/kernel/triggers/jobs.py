"""What becomes of a token that a worker has leased. The fence tells a late worker apart."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from uuid import UUID

from orchestra.core.graph.specs import StepSpec
from orchestra.core.kernel import (
    compensation,
    incidents,
    inputs,
    loop,
    overruns,
    results,
    teardown,
    variables,
)
from orchestra.core.kernel.advances import Foresight
from orchestra.core.kernel.faults import Fault, Success
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.nodes import step
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import TokenTrigger, Trigger
from orchestra.core.kernel.triggers.instances import EnforceDeadlines
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import EventKind, IncidentKind, Role, TokenStatus, Wait
from orchestra.core.values import Variables
from orchestra.exceptions import Conflict

MAX_LAPSES = 3


def lapse(message: str) -> Fault:
    """Return the fault for an attempt whose lease ran out, and which may have done its work."""
    kind = IncidentKind.LEASE_LAPSED
    return Fault(kind=kind, message=message, retryable=True, may_have_had_an_effect=True)


@dataclass(frozen=True, kw_only=True)
class JobTrigger(TokenTrigger):
    """A trigger about one lease of a job. `fence` is the number of that lease."""

    fence: int

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        """Make the usual checks only if the instance is live, since a job may outlast it."""
        if instance.live:  # A job may outlast its instance.
            super().admit(turn, instance)

    def token(self, turn: Turn, instance: InstanceState) -> TokenState:
        """Return the job's token, even if withdrawn, or raise `Conflict` if this lease is over."""
        if (token := turn.tree.token(instance, self.token_id)) is None:
            withdrawn = TokenFilter(ids=[self.token_id], statuses=[TokenStatus.CANCELLED])
            token = next(iter(turn.tree.load(instance, withdrawn)), None)
        # A withdrawn token keeps its `due_at` for as long as its lease lasts.
        leased = token and (token.status is TokenStatus.RUNNING if token.live else token.due_at)
        if not token or not leased or token.fence != self.fence:
            raise Conflict("The lease is over.")
        if not instance.live and token.live and token.role is not Role.ABANDONED:
            raise Conflict("The instance has finished.")
        return token


@dataclass(frozen=True, kw_only=True)
class Report(JobTrigger):
    """A background step has returned or raised."""

    outcome: Success | Fault
    deferred_verbs: tuple[Trigger, ...] = ()  # Verbs that the step called on its own family.
    # Of a step that is past its timeout: what it returned, or else a lease for it to run on.
    late_result: Any = None
    runs_on_for: timedelta | None = None
    foresight: Foresight | None = None  # Of a function's call.

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        """Take the step's outcome, or raise `Conflict` if the report is too late to matter."""
        try:
            token = self.token(turn, instance)
        except Conflict:
            # The lease is over, but the report may still end an overrun or correct a sweep's count.
            was_swept = self._comes_after_the_sweep(turn, instance)
            if not (self._ends_an_overrun(turn, instance) or was_swept):
                raise
            return
        if self.foresight:
            turn.foresights[token.id] = self.foresight
        # The step has passed its timeout, and its thread is still running.
        if self.runs_on_for:
            _let_it_run_on(turn, token, self.runs_on_for)
        if self.late_result is not None:
            overruns.note_late_result(token, self.late_result)
        if not self.deferred_verbs:
            _take_result(turn, token, self.outcome)
            return
        is_wanted = token.live and token.role is not Role.ABANDONED
        asks_to_wait = isinstance(self.outcome, Fault) and self.outcome.again_at is not None
        # A step's verbs are applied if the step succeeded, or asked to run again later.
        if _take_result(turn, token, self.outcome) or (is_wanted and asks_to_wait):
            turn.host.deferred_verbs.extend(verb.as_deferred_verb for verb in self.deferred_verbs)
        else:
            self._note_dropped_verbs(turn, token)

    def _note_dropped_verbs(self, turn: Turn, token: TokenState) -> None:
        """Record that the verbs which a discarded attempt called on its family are dropped."""
        if self.deferred_verbs and token.instance.live:
            message = "The attempt does not count, so what it asked of its own family was dropped."
            turn.record(token, EventKind.REQUEST_REFUSED, message=message)

    def _ends_an_overrun(self, turn: Turn, instance: InstanceState) -> bool:
        """If this report is from an attempt that ran on past its timeout, end its overrun.

        Returns whether it did.
        """
        overrun = overruns.find(turn, instance, self.token_id, self.fence)
        # A report with `runs_on_for` says that the thread still runs, so the overrun must stay.
        if overrun is None or self.runs_on_for:
            return False
        is_to_be_undone = self.late_result is not None and self.token_id in overrun.holds_up
        if is_to_be_undone and (token := turn.tree.find(instance, self.token_id)):
            overruns.note_late_result(token, self.late_result)
        self._note_dropped_verbs(turn, overrun)
        _end_the_lease(turn, overrun)
        return True

    def _comes_after_the_sweep(self, turn: Turn, instance: InstanceState) -> bool:
        """If a sweep has counted this timed-out attempt as a lost worker, take that count back.

        The report shows that the worker is alive. Returns whether a count was taken back.
        """
        if not (isinstance(self.outcome, Fault) and self.outcome.kind is IncidentKind.LEASE_LAPSED):
            return False
        token = turn.tree.token(instance, self.token_id)
        if token is None or token.fence != self.fence:
            return False
        was_counted = token.status is TokenStatus.READY and token.lapses > 0
        if was_counted:
            token.lapses -= 1
        return was_counted


class WorkerFailure(NamedTuple):
    """What an external worker says of a failed attempt, which its later attempts are told."""

    message: str | None
    details: str | None
    retries: int  # How many more attempts it wants.
    locals: Variables

    def note_on(self, turn: Turn, token: TokenState) -> None:
        retry = getattr(turn.node(token), "retry", None) or step.BACKGROUND_RETRY
        token.retries_left = min(self.retries, retry.attempts - token.attempts)
        token.reported_locals = token.reported_locals | self.locals
        token.reported_message = self.message and incidents.printable(token, self.message)
        if self.details is not None:
            limit = incidents.MAX_TRACEBACK
            token.reported_details = incidents.printable(token, self.details, limit)


@dataclass(frozen=True, kw_only=True)
class ExternalReport(JobTrigger):
    """A worker has answered over HTTP."""

    outcome: Success | Fault
    variables: Variables  # To set beside an error.
    failure: WorkerFailure | None = None

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        """Set the variables that the worker sent, and go on from its result or its failure."""
        token = self.token(turn, instance)
        if token.due_at and token.due_at <= turn.now:
            raise Conflict("The lock has lapsed.")
        if token.live:
            turn.variables(token)  # A failure may quote a secret that only its owner has.
            variables.write(turn, token, self.variables)
        if token.live and self.failure:
            self.failure.note_on(turn, token)
        outcome = self.outcome
        if isinstance(outcome, Success) and outcome.locals:  # It sends only those that it sets.
            # An outcome that the worker did not send is the old one, and so no new vote.
            keeps_outcome = "outcome" not in outcome.locals
            outcome = replace(results.copied(token.node, outcome), keeps_outcome=keeps_outcome)
            outcome = replace(outcome, locals=token.locals | (outcome.locals or {}))
        _take_result(turn, token, outcome)
        if self.failure and self.variables and token.status is TokenStatus.READY:
            self._refresh_inputs(turn, token)

    def _refresh_inputs(self, turn: Turn, token: TokenState) -> None:
        """Evaluate the inputs again, so that the next attempt sees what this one has set."""
        node = turn.node(token)
        assert isinstance(node, StepSpec)
        try:
            token.inputs = inputs.of_a_job(turn, token, node)
        except Fault as fault:
            incidents.halt(turn, token, fault)


@dataclass(frozen=True, kw_only=True)
class SeveralReports(Trigger):
    """The reports of several steps of one family, applied one after another in a single turn."""

    reports: Sequence[JobTrigger]
    clusters: Collection[UUID]  # Of those that are items of the root, to load in one query.

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        """Each report is admitted on its own."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        turn.tree.load_items(instance, self.clusters)
        for report in self.reports:
            report(turn)
            loop.drain(turn)


@dataclass(frozen=True, kw_only=True)
class Decline(JobTrigger):
    """Give back a leased job that never began, because it was withdrawn or a deadline passed."""

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        pass  # Never refuse. An overdue instance is one of the reasons to decline a job.

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if not token.live:
            _take_unwanted_result(turn, token, None)
            return
        # The lease counted an attempt, which was never made.
        token.attempts -= 1
        token.wait(TokenStatus.READY, Wait.WORKER, turn.now)
        compensation.note_no_effect(token)
        EnforceDeadlines(instance_id=instance.id).apply(turn, instance)


@dataclass(frozen=True, kw_only=True)
class LeaveForNewerCode(JobTrigger):
    """Give back a job whose version is newer than the worker's code, for a newer worker to take."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        message = "No worker with the code of this instance's version has taken the job."
        fault = Fault(kind=IncidentKind.DEPLOYMENT, message=message)
        # Both ways reach `incidents.halt`, which leaves the token for a newer worker during a
        # rollout. `_take_result` also gives a step's attempt back.
        if token.waits_for is Wait.WORKER:
            _take_result(turn, token, fault)
        elif token.live:
            incidents.halt(turn, token, fault)


@dataclass(frozen=True, kw_only=True)
class Acquire(JobTrigger):
    """Record that a running step is about to acquire a resource, unless the step was withdrawn.

    The resource's row commits with this turn.
    """

    kind: str
    key: str

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if not token.live or token.role is Role.ABANDONED:
            raise Conflict("The step has been withdrawn, and may acquire nothing more.")
        # Marks the instance as holding resources. A successor keeps the first holder's id.
        instance.resource_lineage = instance.resource_lineage or instance.id
        turn.record(token, EventKind.RESOURCE_RECORDED, resource=self.kind, key=self.key)


@dataclass(frozen=True, kw_only=True)
class ExpireLease(JobTrigger):
    """A lease ran out at `expiry`, and has not been extended since."""

    expiry: datetime
    grace: timedelta | None = None  # How long it must stay so after it is first noticed.
    runs_on_for: timedelta  # The lease of an overrun, in which a worker can show that it lives.

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        """Count the lapse as a failed attempt, or leave a lost turn to another worker."""
        token = self.token(turn, instance)
        # Locking the row also brings `due_at` up to date with any heartbeat since the load.
        turn.tree.load(instance, TokenFilter(ids=[token.id], statuses=[token.status], lock=True))
        if token.due_at != self.expiry:
            raise Conflict(f"The lease on {token.node!r} has been extended.")
        # On SQLite, a heartbeat may only be queued behind another writer. So the first sweep to see
        # this expiry notes the time, and the lapse counts only once `grace` has passed since.
        if self.grace:
            if token.lapse_noticed_for != self.expiry:
                token.lapse_noticed_for = self.expiry
                token.lapse_noticed_at = turn.now
            if turn.now < token.lapse_noticed_at + self.grace:
                return
        message = f"The worker at {token.node!r} stopped, or passed the step's timeout."
        fault = lapse(message)
        fault.history = {"began_at": token.claimed_at}
        token.lapses += 1
        # A lease that lasted until the step's timeout may have a thread that still runs. An
        # external job has no thread here.
        timeout = None if token.topic else token.timeout
        if timeout and token.claimed_at and token.claimed_at + timeout <= self.expiry:
            _let_it_run_on(turn, token, self.runs_on_for)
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


def _let_it_run_on(turn: Turn, token: TokenState, lease: timedelta) -> None:
    """Keep a lease for a timed-out attempt that may still run, if anything must wait for it."""
    if teardown.effect_matters(token):
        overruns.begin(turn, token, lease)


def _take_result(turn: Turn, token: TokenState, outcome: Success | Fault) -> bool:
    """Apply a job's result or failure to its token. Say whether it was a success still wanted."""
    if not token.live or token.role is Role.ABANDONED:
        _take_unwanted_result(turn, token, outcome)
        return False
    token.wait(TokenStatus.READY, Wait.WORKER)  # It is no longer running, whatever follows.
    if isinstance(outcome, Fault) and not outcome.may_have_had_an_effect:
        compensation.note_no_effect(token)
    try:
        node = turn.node(token)
    except Fault as fault:
        # This process cannot read the version, which costs the step no attempt.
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
    """Take the report of a withdrawn or abandoned step. An outcome of None means it never began.

    A result is kept for the step's compensation. If no attempt can have run, no compensation is
    owed any more.
    """
    undeployed = isinstance(outcome, Fault) and outcome.kind is IncidentKind.DEPLOYMENT
    # In both cases this attempt ran none of the step's code.
    if token.debt and (outcome is None or undeployed):
        if token.claims_without_effect == token.fence - 1:  # No earlier lease is in doubt.
            compensation.clear_debt(token)
    elif token.debt and isinstance(outcome, Success):
        # If the result cannot be stored, the compensation still runs, without the result.
        with suppress(Fault):
            copy = results.copied(token.node, outcome)
            token.result_to_undo = copy.result
            if copy.is_flattened:
                token.is_flattened = True
    _end_the_lease(turn, token)


def _end_the_lease(turn: Turn, token: TokenState) -> None:
    """End a job's lease, and wake each instance whose cleanup may have been waiting for the job."""
    turn.tree.remove(token, TokenStatus.CONSUMED if token.live else token.status)
    waiting = [token.instance]
    while waiting[-1].is_undone_by_a_caller and (parent_id := waiting[-1].parent_id):
        waiting.append(turn.tree.instance(parent_id))
    for instance in waiting:
        if instance.live:
            turn.tree.load_clusters(instance, [instance.cluster])
            turn.settle_later(instance)
