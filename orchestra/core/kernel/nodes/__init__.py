"""What each kind of node does when a token starts it. One file holds all of one kind."""

from collections.abc import Callable
from typing import Any

from orchestra.core.kernel.nodes import (
    assign,
    call,
    change,
    compensate,
    condition,
    end,
    escalate,
    function,
    message,
    notify,
    pass_through,
    race,
    scope,
    send,
    step,
    task,
    timeout,
    timer,
    wait,
)
from orchestra.core.kernel.state import Scope, TokenState
from orchestra.core.kernel.turn import Turn

Behaviour = Callable[[Turn, TokenState, Any], None]

START: dict[str, Behaviour] = {
    "assign": assign.start,
    "begin": pass_through.start,
    "call": call.start,
    "change": change.pass_or_rearm,
    "compensate": compensate.start,
    "compensation": pass_through.start,
    "condition": condition.start,
    "conditional": condition.pass_or_rearm,
    "end": end.start,
    "error": pass_through.start,
    "escalate": escalate.start,
    "escalation": pass_through.start,
    "function": function.start,
    "gateway": pass_through.start,
    "message": pass_through.start,
    "notify": notify.start,
    "race": race.start,
    "receive": message.start,
    "scope": scope.start,
    "send": send.start,
    "step": step.start,
    "task": task.start,
    "timeout": timeout.pass_or_rearm,
    "timer": timer.start,
    "wait": wait.start,
}

# What each kind of boundary does when a token arrives at its host.
ARM: dict[str, Callable[[Turn, Scope, Any], None]] = {
    "change": change.arm,
    "conditional": condition.arm,
    "message": message.arm,
    "timeout": timeout.arm,
}

# How a node that holds other work makes its result, once that work is over.
GATHER: dict[str, Behaviour] = {
    "call": call.gather,
    "compensate": compensate.gather,
    "end": end.start,  # In stored rows, a token may wait at an end for a compensation.
    "scope": scope.gather,
    "send": send.gather,
}
