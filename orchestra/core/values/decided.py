"""The result of a step that has more to say in the history, as one that decides has."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Decided:
    value: Any
    history: dict[str, Any]  # What the step's event says of it, such as the rules that matched.
