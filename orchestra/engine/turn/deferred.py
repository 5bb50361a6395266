"""Verbs that user code calls on the very family whose turn, or job, it is running in.

They cannot take a turn of their own, so they are collected and applied after the step.
"""

import threading
from contextvars import ContextVar
from typing import Self
from uuid import UUID

from orchestra.core.kernel.triggers.base import Trigger
from orchestra.store import django_internals
from orchestra.store.django_internals import RollbackWitness

_collecting: ContextVar[tuple["DeferredVerbs", ...]] = ContextVar("collecting", default=())


class DeferredVerbs:
    """Collects the triggers of the verbs that one piece of user code calls on its own family."""

    def __init__(self, using: str, root_id: UUID, *, in_a_turn: bool) -> None:
        self.using = using
        self.root_id = root_id
        self.roots = {root_id}  # The roots of any successors that the turn creates are added.
        self.in_a_turn = in_a_turn  # Otherwise the code is a background step, and holds no lock.
        self.is_collecting = False
        self._lock = threading.Lock()
        self._posted: dict[RollbackWitness, Trigger] = {}

    def post(self, trigger: Trigger) -> bool:
        """Queue a trigger, or return False if the step has ended.

        An asyncio task that a step has left running may call a verb after that.
        """
        # The witness lets `take` drop a verb that was called in an `atomic` block that rolled back.
        witness = RollbackWitness(self.using)
        with self._lock:
            if self.is_collecting:
                self._posted[witness] = trigger
            return self.is_collecting

    def has_any(self) -> bool:
        """Say whether any trigger is queued whose savepoint has not been rolled back."""
        return bool(self._posted and django_internals.not_rolled_back(self.using, self._posted))

    def take(self) -> list[Trigger]:
        """Remove and return the queued triggers, except those whose savepoint was rolled back."""
        if not self._posted:
            return []
        posted = self._posted
        self._posted = {}
        standing = django_internals.not_rolled_back(self.using, posted)
        return [trigger for witness, trigger in posted.items() if witness in standing]

    def __enter__(self) -> Self:
        """Collect the verbs that are called on these families, until the block ends."""
        _collecting.set((*_collecting.get(), self))
        self.is_collecting = True
        return self

    def __exit__(self, *error: object) -> None:
        _collecting.set(_collecting.get()[:-1])
        with self._lock:
            self.is_collecting = False


def collecting() -> tuple[DeferredVerbs, ...]:
    """List the active collectors, outermost first. They nest when a step starts a workflow."""
    return tuple(verbs for verbs in _collecting.get() if verbs.is_collecting)


def collector_for(root_id: UUID) -> DeferredVerbs | None:
    """Return the active collector for a family, if the calling code runs within that family."""
    return next((verbs for verbs in reversed(collecting()) if root_id in verbs.roots), None)
