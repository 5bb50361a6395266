"""Stopping a token on a fault, and closing the incident that says so."""

import hashlib

from orchestra.graph.values import scrub
from orchestra.kernel.delta import ENGINE, Author
from orchestra.kernel.host import Fault
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn
from orchestra.kernel.vocabulary import (
    STAGES,
    EventKind,
    IncidentStatus,
    Resolution,
    TokenStatus,
    Wait,
)

MAX_MESSAGE = 2_000
MAX_TRACEBACK = 20_000


def halt(turn: Turn, token: Token, fault: Fault) -> None:
    """Leave the token at its stage: for a worker if the fault will pass, else for an operator."""
    if fault.passing:
        token.wait(TokenStatus.READY, token.waits_for, turn.now)
        turn.record(token, EventKind.STEP_POSTPONED, message=summary(fault))
        return
    id = turn.host.new_id()
    token.wait(TokenStatus.ERROR, token.waits_for)
    token.remember(incident=id)
    likeness = "\n".join([token.run.workflow, token.node, fault.kind, scrub(fault.cause, 500)])
    turn.delta.incidents.open(
        id,
        token,
        IncidentStatus.OPEN,
        kind=fault.kind,
        message=summary(fault),
        traceback=scrub(fault.traceback, MAX_TRACEBACK),
        fingerprint=hashlib.sha256(likeness.encode()).hexdigest()[:32],
    )
    turn.record(token, EventKind.INCIDENT_OPENED, incident=id, message=summary(fault))


def resolve(turn: Turn, token: Token, resolution: Resolution, by: Author = ENGINE) -> None:
    if id := token.forget("incident"):
        turn.delta.incidents.move(
            id,
            token,
            IncidentStatus.RESOLVED,
            resolution=resolution,
            resolved_at=turn.now,
            resolved_by_id=by.key,
            reason=by.reason,
        )
        turn.record(token, EventKind.INCIDENT_RESOLVED, by, incident=id, resolution=resolution)


def try_again(turn: Turn, token: Token) -> None:
    """Pick up at the stage that failed, so that work that was done is not done twice."""
    token.attempts = 0
    token.forget("lapses")
    if token.waits_for is Wait.JOIN:
        token.status = TokenStatus.JOINING
        turn.stir(turn.tree.scope(token))
    elif token.waits_for is Wait.WORKER:
        token.wait(TokenStatus.READY, Wait.WORKER, turn.now)
    else:
        turn.push(token, token.waits_for if token.waits_for in STAGES else Wait.START)


def summary(fault: Fault) -> str:
    return scrub(fault.message, MAX_MESSAGE)
