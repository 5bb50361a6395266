"""What each kind of node does when a token starts it. One file holds all of one kind."""

from collections.abc import Callable
from typing import Any

from orchestra.kernel.nodes import (
    assign,
    call,
    compensate,
    condition,
    end,
    escalate,
    message,
    passage,
    race,
    scope,
    send,
    step,
    task,
    timeout,
    timer,
    wait,
)
from orchestra.kernel.state import Scope, TokenState
from orchestra.kernel.turn import Turn

Behaviour = Callable[[Turn, TokenState, Any], None]

START: dict[str, Behaviour] = {
    "assign": assign.start,
    "begin": passage.start,
    "call": call.start,
    "compensate": compensate.start,
    "compensation": passage.start,
    "condition": condition.start,
    "conditional": condition.pass_or_rearm,
    "end": end.start,
    "error": passage.start,
    "escalate": escalate.start,
    "escalation": passage.start,
    "gateway": passage.start,
    "message": passage.start,
    "race": race.start,
    "receive": message.start,
    "scope": scope.start,
    "send": send.start,
    "step": step.start,
    "task": task.start,
    "timeout": passage.start,
    "timer": timer.start,
    "wait": wait.start,
}

# What each kind of boundary does when a token arrives at its host.
ARM: dict[str, Callable[[Turn, Scope, Any], None]] = {
    "conditional": condition.arm,
    "message": message.arm,
    "timeout": timeout.arm,
}

# How a node that holds other work makes its result, once that work is over.
GATHER: dict[str, Behaviour] = {
    "call": call.gather,
    "compensate": compensate.gather,
    "end": end.start,
    "scope": scope.gather,
    "send": send.gather,
}
