"""What each kind of node does when a token starts it. One file holds all of one kind."""

from collections.abc import Callable
from typing import Any

from orchestra.kernel.nodes import (
    call,
    end,
    message,
    passage,
    race,
    scope,
    step,
    task,
    timeout,
    timer,
    wait,
)
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn

Behaviour = Callable[[Turn, Token, Any], None]

START: dict[str, Behaviour] = {
    "begin": passage.start,
    "call": call.start,
    "end": end.start,
    "error": passage.start,
    "gateway": passage.start,
    "message": passage.start,
    "race": race.start,
    "receive": message.start,
    "scope": scope.start,
    "step": step.start,
    "task": task.start,
    "timeout": passage.start,
    "timer": timer.start,
    "wait": wait.start,
}

# What each kind of boundary does when a token arrives at its host.
ARM: dict[str, Behaviour] = {"message": message.arm, "timeout": timeout.arm}

# How a node that holds other work makes its result, once that work is over.
GATHER: dict[str, Behaviour] = {"call": call.gather, "scope": scope.gather}
