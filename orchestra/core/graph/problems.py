"""How a mistake in a definition is described, and what a file leaves to Python."""

from dataclasses import dataclass, field
from enum import Enum, auto


@dataclass(frozen=True)
class Problem:
    node: str
    message: str
    hint: str
    # For a workflow that was drawn: what to do instead, and whether other engines let it pass.
    hint_in_a_drawing: str = field(default="", compare=False)
    passes_in_a_drawing: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        return f"{self.message} {self.hint}"

    def as_json(self) -> dict[str, str]:
        return {"element": self.node, "message": str(self)}


class Urgency(Enum):
    FAULTY = auto()  # What the file gives for it has a mistake. A function can still replace it.
    NEEDED = auto()  # The workflow cannot run without it.
    EXPECTED = auto()  # It is code in the other engine, and is passed over until it is bound.
    IGNORED = auto()  # Something in the file does not apply, unless this is given.
    OFFERED = auto()  # It runs as the file says, and might run better.


@dataclass(frozen=True)
class Gap:
    """A place in a file at which Python can be bound, and why it should be."""

    problem: Problem
    urgency: Urgency = Urgency.NEEDED


def handler_line(node: str, role: str) -> str:
    arguments = repr(node) if role == "run" else f"{node!r}, role={role!r}"
    return f"@flow.handler({arguments})"
