"""How a mistake in a definition is described."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    node: str
    message: str
    hint: str

    def __str__(self) -> str:
        return f"{self.message} {self.hint}"
