"""Verbs that end a wait."""

from collections.abc import Mapping
from typing import Any

from orchestra.engine.arguments import By, Id, author, text
from orchestra.engine.targets import locate
from orchestra.engine.turn import act
from orchestra.graph.fields import MAX_NAME
from orchestra.graph.values import clean_variables
from orchestra.kernel import triggers
from orchestra.models import Token


def signal(
    token: Token | Id,
    outcome: str | None = None,
    *,
    variables: Mapping[str, Any] | None = None,
    by: By = None,
    reason: str = "",
) -> None:
    """Answer the `wait` at which this token is parked."""
    target = locate(Token, token)
    trigger = triggers.Signal(
        instance_id=target.instance_id,
        token_id=target.id,
        by=author(by, reason),
        outcome=None if outcome is None else text("outcome", outcome, MAX_NAME),
        variables=clean_variables(variables),
    )
    act(target, trigger)
