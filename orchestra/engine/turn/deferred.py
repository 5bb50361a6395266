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
    def __init__(self, using: str, root_id: UUID, *, in_a_turn: bool) -> None:
        self.using = using
        self.root_id = root_id
        self.roots = {root_id}  # With those of the successors that the turn has made.
        self.in_a_turn = in_a_turn  # Otherwise the code is a background step, and holds no lock.
        self.is_collecting = False
        self._lock = threading.Lock()
        self._posted: dict[RollbackWitness, Trigger] = {}

    def post(self, trigger: Trigger) -> bool:
        """Return False if the step has ended, as it may have for a task that it left running."""
        witness = RollbackWitness(self.using)
        with self._lock:
            if self.is_collecting:
                self._posted[witness] = trigger
            return self.is_collecting

    def has_any(self) -> bool:
        return bool(self._posted and django_internals.not_rolled_back(self.using, self._posted))

    def take(self) -> list[Trigger]:
        """Give what has been posted, but for what the code then rolled back with a savepoint."""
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
    """List the collectors that are at work. A step may start a workflow, so they can nest."""
    return tuple(verbs for verbs in _collecting.get() if verbs.is_collecting)


def collector_for(root_id: UUID) -> DeferredVerbs | None:
    return next((verbs for verbs in reversed(collecting()) if root_id in verbs.roots), None)
