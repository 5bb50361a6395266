"""Stands in for a language model that can ask for tools. It knows only of orders and refunds."""

import re
from dataclasses import dataclass, field
from typing import Literal

Tool = Literal["look_up", "refund"]


@dataclass(frozen=True)
class ToolCall:
    tool: Tool
    order: int


@dataclass(frozen=True)
class Turn:
    """Something that the customer said, or with `call`, the result of a tool."""

    text: str
    call: ToolCall | None = None


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)


def reply(transcript: list[Turn]) -> Reply:
    said = " ".join(turn.text for turn in transcript if turn.call is None)
    orders = sorted({int(number) for number in re.findall(r"#(\d{1,9})", said)})
    tool: Tool = "refund" if "refund" in said.lower() else "look_up"
    results = {turn.call: turn.text for turn in transcript}
    calls = [ToolCall(tool, order) for order in orders]
    if unanswered := [call for call in calls if call not in results]:
        return Reply(calls=unanswered)
    return Reply(
        " ".join(results[call] for call in calls) or "Which order? Give its number, as #12."
    )
