"""The result of a step that has evaluated a decision."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Decided:
    value: Any
    history: dict[str, Any]  # What the step's event says of it, such as the rules that matched.
