"""Keeping a design from starting itself, however many steps, messages and workflows lie between.

An author can make a design begin on the very message that one of its steps sends. So what a step
starts or sends carries its origins: the names of the designs whose instances have led to it.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from orchestra.core.kernel.notes import InstanceNotes
from orchestra.definition.definitions import Definition
from orchestra.exceptions import InvalidInput

of_the_running_step: ContextVar[tuple[str, ...]] = ContextVar("origins", default=())


@contextmanager
def running(origins: tuple[str, ...], within: AbstractContextManager[None]) -> Iterator[None]:
    """Run the block with these origins, inside another context."""
    token = of_the_running_step.set(origins)
    try:
        with within:
            yield
    finally:
        of_the_running_step.reset(token)


def start_fields(definition: Definition, origins: Sequence[str]) -> dict[str, Any]:
    """Return the fields that give a new root its origins, unless its design is among them."""
    if not origins:
        return {}
    if definition.release and definition.name in origins:
        raise InvalidInput(
            f"The design {definition.name!r} has itself led to this start, and would do so again "
            "without end."
        )
    notes = InstanceNotes({})
    notes.origins = list(origins)
    return {"memo": notes.memo}
