"""What becomes of a token that a worker has claimed. The fence tells a late worker apart."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from orchestra.exceptions import Conflict
from orchestra.graph.specs import StepSpec
from orchestra.kernel import incidents
from orchestra.kernel.host import Fault, Success, Where
from orchestra.kernel.nodes import step
from orchestra.kernel.state import Run, Token
from orchestra.kernel.triggers.base import TokenTrigger, Trigger
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import STAGES, IncidentKind, TokenStatus, Wait

MAX_LAPSES = 3


@dataclass(frozen=True, kw_only=True)
class JobTrigger(TokenTrigger):
    fence: int

    def token(self, turn: Turn, run: Run) -> Token:
        token = super().token(turn, run)
        if token.status is not TokenStatus.RUNNING or token.fence != self.fence:
            raise Conflict(f"The lease on {token.node!r} is over.")
        return token


@dataclass(frozen=True, kw_only=True)
class Report(JobTrigger):
    """A background step has returned or raised."""

    outcome: Success | Fault
    requests: tuple[Trigger, ...] = ()  # Verbs that the step called on its own family.

    def apply(self, turn: Turn, run: Run) -> None:
        if _conclude(turn, self.token(turn, run), self.outcome):
            turn.host.requests.extend(request.as_request for request in self.requests)


@dataclass(frozen=True, kw_only=True)
class Continue(JobTrigger):
    """Take on a token that an earlier turn left ready."""

    def apply(self, turn: Turn, run: Run) -> None:
        tokens = [self.token(turn, run)]
        if "streak" in tokens[0].memo:
            # The turn ran out of visits, so it may have left thousands. One turn takes them all.
            tokens += handed_over(turn, run)
        take_on(turn, tokens)


def handed_over(turn: Turn, run: Run) -> list[Token]:
    """Load the tokens that earlier turns left ready, out of any worker's reach."""
    ready = [TokenStatus.READY]
    where = Where(statuses=ready, waits_for=STAGES, due_by=turn.now, limit=turn.budget, lock=True)
    tokens = [token for token in turn.tree.load(run, where) if token.status is TokenStatus.READY]
    turn.tree.load_clusters(run, {token.cluster for token in tokens})
    return tokens


def take_on(turn: Turn, tokens: list[Token]) -> None:
    for token in sorted(tokens, key=lambda token: token.id, reverse=True):
        turn.take_streak(token)
        turn.push(token, token.waits_for)


@dataclass(frozen=True, kw_only=True)
class Lapse(JobTrigger):
    """A lease ran out at `expiry`, and has not been extended since."""

    expiry: datetime
    grace: timedelta | None = None  # How long it must stay so after it is first noticed.

    def apply(self, turn: Turn, run: Run) -> None:
        token = self.token(turn, run)
        turn.tree.load(run, Where(ids=[token.id], lock=True))
        if token.due_at != self.expiry:
            raise Conflict(f"The lease on {token.node!r} has been extended.")
        if self.grace:
            if token.memo.get("doubted") != self.expiry:
                token.remember(doubted=self.expiry, doubted_at=turn.now)
            if turn.now < token.memo["doubted_at"] + self.grace:
                return
        message = f"The worker at {token.node!r} stopped, or passed the step's timeout."
        fault = Fault(kind=IncidentKind.LEASE_LAPSED, message=message, retryable=True)
        if token.waits_for is Wait.WORKER:
            _conclude(turn, token, fault)
            return
        # The lost turn was rolled back, so no step has used an attempt. One that kills every
        # worker must still come to an operator.
        token.remember(lapses=token.memo.get("lapses", 0) + 1)
        fault.passing = token.memo["lapses"] < MAX_LAPSES
        incidents.halt(turn, token, fault)


def _conclude(turn: Turn, token: Token, outcome: Success | Fault) -> bool:
    """Say whether the step succeeded."""
    try:
        node = turn.node(token)
    except Fault as fault:
        token.attempts -= 1
        incidents.halt(turn, token, fault)
        return False
    assert isinstance(node, StepSpec)
    try:
        if isinstance(outcome, Fault):
            raise outcome
        step.succeed(turn, token, step.storable(turn, token, node, outcome))
    except Fault as fault:
        step.fail(turn, token, node, fault)
        return False
    return True
