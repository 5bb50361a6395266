"""Verbs on one token."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from orchestra.core.graph.fields import MAX_NAME
from orchestra.core.kernel.triggers.moving import Move
from orchestra.core.kernel.triggers.tasks import MoveDueTime
from orchestra.core.kernel.triggers.waits import FireNow, MoveTimer, Signal
from orchestra.core.values import clean_variables
from orchestra.definition.wiring import Node
from orchestra.engine.acting import act
from orchestra.engine.arguments import By, Id, author, moment, text
from orchestra.engine.turn.targets import locate, locate_either
from orchestra.models import Task, Token
from orchestra.tracing import traced


@traced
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


@traced
def fire(token: Token | Id, *, by: By = None, reason: str = "") -> None:
    """Fire a timer or a timeout now, or end the wait of a step that is to run again later.

    An inline step runs in this call. A background step becomes due, and a worker runs it.
    """
    target = locate(Token, token)
    act(target, FireNow(instance_id=target.instance_id, token_id=target.id, by=author(by, reason)))


@traced
def move(token: Token | Id, to: Node[Any] | str, *, by: By = None, reason: str = "") -> None:
    """Withdraw a token, and start another at a node of the same scope."""
    target = locate(Token, token)
    node = text("to", to.id if isinstance(to, Node) else to, MAX_NAME)
    who = author(by, reason)
    act(target, Move(instance_id=target.instance_id, token_id=target.id, by=who, to=node))


@traced
def reschedule(
    token_or_task: Token | Task | Id, at: datetime, *, by: By = None, reason: str = ""
) -> None:
    """Move an armed timer, or the time at which a task is due."""
    who = author(by, reason)
    when = moment("at", at)
    target = locate_either(Token, Task, token_or_task)
    names: dict[str, Any] = {"instance_id": target.instance_id, "token_id": target.token_id}

    def move_due_time() -> MoveDueTime:
        was = Task.objects.using(target.using).values_list("due_at", flat=True).get(pk=target.id)
        return MoveDueTime(**names, task_id=target.id, by=who, was=was, at=when)

    is_token = target.id == target.token_id
    act(target, MoveTimer(**names, by=who, at=when) if is_token else move_due_time, runs_code=False)
