"""How a mistake in a definition is described, and the gaps that a file leaves to Python.

A gap is a place in an imported file, such as a service task, at which a function can be bound.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto


@dataclass(frozen=True)
class Problem:
    """A mistake in a definition or a warning about it: where it is, and how to remedy it."""

    node: str  # The id of the node or the BPMN element. It is empty for the whole workflow.
    message: str
    advice: str
    # For a workflow from a BPMN file: advice that speaks of the diagram and not of Python, and
    # whether the mistake is only a warning there, because other engines accept it.
    advice_in_a_drawing: str = field(default="", compare=False)
    is_a_warning_in_a_drawing: bool = field(default=False, compare=False)
    handler: str = ""  # The decorator line that would bind the missing function.
    other_nodes: tuple[str, ...] = field(default=(), compare=False)  # Also quoted in the message.

    @property
    def hint(self) -> str:
        """The whole remedy as text: the advice, and the line that binds a function."""
        if not self.handler:
            return self.advice
        return f"{self.advice} Bind one with {self.handler}.".lstrip()

    def message_with_names(self, name_of: Callable[[str], str]) -> str:
        """Return the message with a name in place of each id, where `name_of` knows one."""
        message = self.message
        for id in (self.node, *self.other_nodes):
            message = message.replace(repr(id), name_of(id) or repr(id))
        return message

    def __str__(self) -> str:
        return f"{self.message} {self.hint}"

    def as_json(self) -> dict[str, str]:
        return {"element": self.node, "message": str(self)}


class Urgency(Enum):
    """How much it matters that a function is bound at a gap."""

    FAULTY = auto()  # What the file gives for it has a mistake. A function can still replace it.
    NEEDED = auto()  # The workflow cannot run without it.
    EXPECTED = auto()  # The other engine runs code here. The workflow can run without it.
    IGNORED = auto()  # A part of the file, such as a form, has no effect until it is supplied.
    OFFERED = auto()  # The workflow runs as the file says, but a function may improve on it.


@dataclass(frozen=True)
class Gap:
    """A place in a file at which Python can be bound, and why it should be."""

    problem: Problem
    urgency: Urgency = Urgency.NEEDED


def handler_line(node: str, role: str) -> str:
    """Return the decorator that binds a function to this node and role, as source code."""
    arguments = repr(node) if role == "run" else f"{node!r}, role={role!r}"
    return f"@flow.handler({arguments})"
