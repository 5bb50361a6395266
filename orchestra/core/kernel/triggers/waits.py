"""Triggers that end a wait: a signal, a message, and time."""

from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from orchestra.core.kernel import approvals, loop, routing, tasks, variables
from orchestra.core.kernel.delta import ENGINE, Author, Sent
from orchestra.core.kernel.host import TokenFilter
from orchestra.core.kernel.nodes import message, send, timeout, wait
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import Blocked, TokenTrigger, Trigger
from orchestra.core.kernel.turn import Turn
from orchestra.core.kernel.vocabulary import (
    STAGES,
    EventKind,
    InstanceStatus,
    Role,
    TokenStatus,
    Wait,
)
from orchestra.core.values import Variables
from orchestra.exceptions import Conflict, InvalidInput

MAX_TIMERS_PER_TURN = 200


@dataclass(frozen=True, kw_only=True)
class Signal(TokenTrigger):
    """Answer a token that is parked at a `wait` node."""

    while_suspended = False

    outcome: str | None
    variables: Variables
    by_link: bool = False  # Then the history names the token, for a second click to find.
    for_the_story: Variables = field(default_factory=dict)  # What a link's form was answered with.

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        where = f"{instance.workflow}: {token.node!r}"
        if token.waits_for is Wait.TASK:
            raise InvalidInput(f"{where} is a task. Use engine.complete.")
        if token.waits_for is not Wait.SIGNAL:
            raise Blocked(f"{where} is not waiting for a signal.")
        outcome = self.outcome
        declared = token.outcomes
        if declared:
            outcome = wait.check_outcome(where, outcome, declared)
        variables.check(turn, instance, self.variables)
        link = {"link": token.id} if self.by_link else {}
        details = {"outcome": outcome, **link, **self.for_the_story}
        if label := turn.host.outcome_label(token, outcome):
            details["outcome_label"] = label
        turn.record(token, EventKind.SIGNALLED, self.by, **details)
        wait.answer(turn, token, outcome, self.variables)


@dataclass(frozen=True, kw_only=True)
class Deliver(TokenTrigger):
    """Give a stored message to the token that waits for it."""

    while_suspended = False

    message_id: UUID
    address: str
    variables: Variables

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if not message.is_listening(token) or token.is_paused or token.address != self.address:
            raise Conflict(f"{token.node!r} is not waiting for that message.")
        details = {"name": token.message_name, "message_id": self.message_id}
        turn.record(token, EventKind.MESSAGE_RECEIVED, self.by, **details)
        message.deliver(turn, token, self.variables)


@dataclass(frozen=True, kw_only=True)
class Broadcast(Trigger):
    """Deliver an inline step's broadcast within its turn, which alone knows who is waiting now."""

    sent: Sent

    def admit(self, turn: Turn, instance: InstanceState) -> None:
        """Never refuse. A broadcast goes out even if its sender has ended."""

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        send.broadcast(turn, instance, self.sent)


@dataclass(frozen=True, kw_only=True)
class FireNow(TokenTrigger):
    """Fire a timer or a timeout, or run a job, without waiting for its due time."""

    while_suspended = False

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = self.token(turn, instance)
        if token.status in (TokenStatus.READY, TokenStatus.RUNNING):
            self._run_job(turn, token)
        else:
            fire(turn, _timer(token), self.by)

    def _run_job(self, turn: Turn, token: TokenState) -> None:
        """End a job's wait. Inline work runs in this turn, and a background step becomes due."""
        # A worker leases a job without the family's lock. Locking the row shows any lease that was
        # taken since the load, and prevents another until this turn has committed.
        turn.tree.load(token.instance, TokenFilter(ids=[token.id], lock=True))
        where = f"{token.instance.workflow}: {token.node!r}"
        if token.status is TokenStatus.RUNNING:
            raise Conflict(f"{where} is running already.")
        if token.due_at is None or token.due_at <= turn.now:
            raise Conflict(f"{where} is due already, and waits for a worker.")
        times = {"was": token.due_at, "at": turn.now}
        turn.record(token, EventKind.RESCHEDULED, self.by, **times, fired=True)
        if token.waits_for is Wait.WORKER:
            # A worker must still lease the job, and that is where limits and pauses are enforced.
            token.due_at = turn.now
        else:
            turn.take_streak(token)
            turn.push(token, token.waits_for)


@dataclass(frozen=True, kw_only=True)
class MoveTimer(TokenTrigger):
    """Change the time at which a waiting timer or timeout fires, to `at`."""

    at: datetime

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        token = _timer(self.token(turn, instance))
        turn.record(token, EventKind.RESCHEDULED, self.by, was=token.due_at, at=self.at)
        token.due_at = self.at


def _timer(token: TokenState) -> TokenState:
    """Return the token if it is parked for a time, and else raise `InvalidInput`."""
    if token.waits_for is not Wait.TIMER or token.status is not TokenStatus.PARKED:
        workflow = token.instance.workflow
        raise InvalidInput(f"{workflow}: {token.node!r} is not waiting for a time.")
    return token


@dataclass(frozen=True, kw_only=True)
class FireTimers(Trigger):
    """Fire an instance's due timers in due order, each with all that follows from it."""

    while_suspended = False

    def apply(self, turn: Turn, instance: InstanceState) -> None:
        due = TokenFilter(
            statuses=[TokenStatus.PARKED],
            waits_for=[Wait.TIMER, Wait.TASK],
            due_by=turn.now,
            limit=MAX_TIMERS_PER_TURN,
        )
        if not (timers := turn.tree.load(instance, due)):
            raise Conflict("No timer is due any more.")
        turn.tree.load_clusters(instance, {token.cluster for token in timers})
        # What an earlier timer leads to may withdraw a later one, so that must happen first.
        held_up = _offloaded_clusters(turn) if turn.offloads else set()
        for token in timers:
            if instance.status is InstanceStatus.SUSPENDED:
                break  # A step that an earlier timer led to has suspended it.
            # An earlier timer has withdrawn this one, or may yet do so when a worker goes on.
            if token.status is not TokenStatus.PARKED or token.cluster in held_up:
                continue
            # A token at a task is due when its claim lapses.
            if token.waits_for is Wait.TASK:
                tasks.give_back(turn, token, Author(reason="The claim lapsed."))
            else:
                fire(turn, token)
                loop.drain(turn)
                if turn.offloads:
                    held_up.add(token.cluster)


def _offloaded_clusters(turn: Turn) -> set[UUID]:
    """Return the clusters with a token that an earlier turn has just offloaded to a worker."""
    return {
        token.cluster
        for token in turn.delta.tokens.values()
        # A token that is left for a worker has a `streak` note. One with attempts is a retry.
        if token.has(TokenState.streak) and token.waits_for in STAGES and not token.attempts
        if token.status is TokenStatus.RUNNING
        or (token.status is TokenStatus.READY and token.due_at and token.due_at <= turn.now)
    }


def fire(turn: Turn, token: TokenState, by: Author = ENGINE) -> None:
    """Fire a timer or a timeout."""
    # A watcher with a duty is an approval's reminder or escalation, and starts no branch.
    if token.duty:
        approvals.do_duty(turn, token)
        return
    turn.take_streak(token)
    turn.record(token, EventKind.TIMER_FIRED, by, due_at=token.due_at)
    if token.role is Role.WATCHER:
        timeout.fire(turn, token)
    else:
        routing.finish(turn, token)
