"""A worker's turn with no lock and few reads, for the usual case that nothing else has happened.

Every turn raises the instance's sequence number, and a commit begins with an update that is guarded
on it. That one statement locks the row, and proves that all that was read is still true.
"""

from collections.abc import Callable
from copy import copy
from typing import Any, NoReturn

from django.db import DatabaseError, connections
from django.utils import timezone

from orchestra.engine.after_commit import queue
from orchestra.engine.turn.host import DatabaseHost
from orchestra.engine.turn.locked import commit
from orchestra.kernel.delta import Delta
from orchestra.kernel.host import Where
from orchestra.kernel.state import Run, Token
from orchestra.kernel.triggers.base import Trigger, decide
from orchestra.store.database import owns_transaction, passing_error, transact
from orchestra.store.transitions import GuardMissed, StatusTransitions


class NeedsLock(Exception):
    pass


class UnlockedHost(DatabaseHost):
    """Knows one root, and perhaps its top-level tokens. User code and other instances need more."""

    def __init__(self, using: str, root: Run, known: list[Token] | None) -> None:
        super().__init__(using, copy(root).mark_stored(), None, owned=False)
        self._known = known

    def tokens(self, run: Run, where: Where) -> list[Token]:
        if where.lock:
            raise NeedsLock
        if self._known is None or not any(token.id == where.beside for token in self._known):
            return super().tokens(run, where)
        tokens = [copy(token) for token in self._known]
        for token in tokens:
            token.run = run
        return [token.mark_stored() for token in tokens]

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise NeedsLock

    call = child = successor = live_children = _refuse  # type: ignore[assignment]


def attempt(
    using: str,
    root: Run,
    known: list[Token] | None,
    trigger: Trigger,
    amend: Callable[[Delta], None],
) -> Delta | None:
    """Return None, having written nothing, if it takes a full turn."""
    try:
        delta = decide(UnlockedHost(using, root, known), trigger, timezone.now())
    except DatabaseError:
        raise
    except Exception:  # What it read may have been torn by another turn.
        return None
    if delta.runs.keys() != {root.id} or not delta.events:
        return None
    amend(delta)
    try:
        if _fits_one_statement(using, delta):
            StatusTransitions(using).commit_alone(delta)
            queue.follow(using, delta)
        else:
            transact(using, lambda: commit(using, delta))
    except (GuardMissed, DatabaseError) as error:
        if isinstance(error, DatabaseError) and not passing_error(error):
            raise
        return None
    return delta


def _fits_one_statement(using: str, delta: Delta) -> bool:
    """The server logs a miss as an error, so this is for a lone token, which seldom has one."""
    lone = sum(token.stored is not None for token in delta.tokens.values()) == 1
    plain = lone and not (delta.tasks or delta.incidents or delta.sent)
    return plain and connections[using].vendor == "postgresql" and owns_transaction(using)
