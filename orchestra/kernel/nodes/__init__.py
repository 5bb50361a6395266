"""What each kind of node does when a token starts it. One file holds all of one kind."""

from collections.abc import Callable
from typing import Any

from orchestra.kernel.nodes import end, passage, step, task, timeout, timer, wait
from orchestra.kernel.state import Token
from orchestra.kernel.turn import Turn

Behaviour = Callable[[Turn, Token, Any], None]

START: dict[str, Behaviour] = {
    "begin": passage.start,
    "end": end.start,
    "error": passage.start,
    "gateway": passage.start,
    "step": step.start,
    "task": task.start,
    "timeout": passage.start,
    "timer": timer.start,
    "wait": wait.start,
}

# What each kind of boundary does when a token arrives at its host.
ARM: dict[str, Behaviour] = {"timeout": timeout.arm}
