"""Verbs on one token."""

from collections.abc import Mapping
from typing import Any

from orchestra.definition.wiring import Node
from orchestra.engine.acting import act
from orchestra.engine.arguments import By, Id, author, text
from orchestra.engine.turn.targets import locate
from orchestra.graph.fields import MAX_NAME
from orchestra.kernel.triggers.moving import Move
from orchestra.kernel.triggers.waits import FireNow, Signal
from orchestra.models import Token
from orchestra.values import clean_variables


def signal(
    token: Token | Id,
    outcome: str | None = None,
    *,
    variables: Mapping[str, Any] | None = None,
    by: By = None,
    reason: str = "",
) -> None:
    """Answer the `wait` at which this token is parked."""
    target = locate(Token, token, for_a_turn=True)
    trigger = Signal(
        instance_id=target.instance_id,
        token_id=target.id,
        by=author(by, reason),
        outcome=None if outcome is None else text("outcome", outcome, MAX_NAME),
        variables=clean_variables(variables),
    )
    act(target, trigger)


def fire(token: Token | Id, *, by: By = None, reason: str = "") -> None:
    """Fire a timer or a timeout now."""
    target = locate(Token, token)
    act(target, FireNow(instance_id=target.instance_id, token_id=target.id, by=author(by, reason)))


def move(token: Token | Id, to: Node[Any] | str, *, by: By = None, reason: str = "") -> None:
    """Withdraw a token, and start another at a node of the same scope."""
    target = locate(Token, token)
    node = text("to", to.id if isinstance(to, Node) else to, MAX_NAME)
    who = author(by, reason)
    act(target, Move(instance_id=target.instance_id, token_id=target.id, by=who, to=node))
