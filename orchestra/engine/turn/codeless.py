"""The kernel's host for turns that must not run the site's code.

Those are the turns of `optimistic` and `together`. A turn that needs more than this host gives is
abandoned with nothing written, and its caller takes an ordinary locked turn instead.
"""

from collections.abc import Callable, Mapping
from copy import copy
from datetime import datetime
from typing import Any, NoReturn
from uuid import UUID

from django.db import DatabaseError

from orchestra.core.kernel.decide import decide
from orchestra.core.kernel.delta import Delta
from orchestra.core.kernel.host import Reader, TokenFilter
from orchestra.core.kernel.state import InstanceState, TokenState
from orchestra.core.kernel.triggers.base import Trigger
from orchestra.core.values.facts import Fact
from orchestra.engine.facts.showing import options_of
from orchestra.engine.turn import stages
from orchestra.engine.turn.host import ReadingHost
from orchestra.store import loading


class NeedsLock(Exception):
    """The turn has come to something that only an ordinary locked turn can do."""


class NeedsCode(NeedsLock):
    """The turn has come to something that may run the site's code."""


class CodelessHost(ReadingHost):
    """Answers from rows that the caller has read already, where it can, and runs no code.

    `known_tokens` are the root's live top-level tokens, or with `knows_all` all its live tokens.
    Unless the family `is_locked`, only the root may be read, because the root's sequence number
    does not show whether another instance has changed.
    """

    def __init__(
        self,
        using: str,
        root: InstanceState,
        known_tokens: list[TokenState] | None,
        *,
        is_locked: bool,
        knows_all: bool = False,
    ) -> None:
        # A turn changes its root in place. The copy leaves the caller's root fit for another try.
        super().__init__(using, copy(root))
        self.know(known_tokens, are_all=knows_all)
        self._is_locked = is_locked

    def instance(self, id: UUID) -> InstanceState:
        """Return the root, or load another instance of the family, which needs the lock."""
        if id == self.root.id:
            return self.root
        if not self._is_locked:
            raise NeedsLock
        return loading.load_instance(self.using, id)

    def live_children(self, instance: InstanceState) -> list[UUID]:
        if not self._is_locked:
            raise NeedsLock
        return super().live_children(instance)

    def tokens(self, instance: InstanceState, where: TokenFilter) -> list[TokenState]:
        """Return the matching tokens. Locking them needs an ordinary turn."""
        if where.lock:
            raise NeedsLock
        return super().tokens(instance, where)

    def facts(self, instance: InstanceState, variables: Mapping[str, Any] | None) -> list[Fact]:
        """Return no facts, since reading any runs the site's code."""
        if options_of(instance):
            raise NeedsCode
        return []

    def resume(self, token: TokenState, variables: Mapping[str, Any], read: Reader) -> None:
        """Leave every function for a job."""

    def _needs_code(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NeedsCode

    # A turn that calls any of these methods of a host is abandoned.
    call = child = successor = insert_when_needed = listeners = _needs_code


def decide_without_code(
    new_host: Callable[[], CodelessHost], trigger: Trigger, now: datetime, *, may_offload: bool
) -> Delta | None:
    """Return a family's delta, or None if the family needs an ordinary locked turn.

    A turn changes its host's rows, so each try needs a new host.
    """
    try:
        host = new_host()
        # Only a turn that has the subject's lock can tell whether `on_change` must fire first.
        if host.root.watches_facts:
            return None
        try:
            delta = decide(host, trigger, now)
        except NeedsCode:
            if not may_offload:
                raise
            delta = decide(new_host(), trigger, now, offloads=True)
        # A new stage is written to the subject, which must be locked before the root.
        return None if stages.note(host.using, delta) else delta
    except DatabaseError:  # It may have spoiled a transaction that several families share.
        raise
    except Exception:
        return None  # A turn of its own meets the same refusal or bug, and deals with it.
