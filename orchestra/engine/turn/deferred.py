"""Verbs that user code calls on the family whose turn, or step, it is running in.

They cannot take a turn of their own, so they are queued and applied after the step.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import UUID

from asgiref.local import Local
from django.db import connections, transaction

from orchestra.kernel.triggers.base import Trigger
from orchestra.store.database import CommitHook

_local = Local()


@dataclass(eq=False)
class Inbox:
    using: str
    roots: set[UUID]
    turn_root: UUID | None = None  # Set if the code runs inside a turn, and not in a job.
    triggers: list[Trigger] = field(default_factory=list)

    def post(self, trigger: Trigger) -> None:
        # As a commit hook, it is dropped with any savepoint that is rolled back around it.
        transaction.on_commit(_Request(self, trigger), using=self.using)

    def collect(self, since: int) -> list[Trigger]:
        """Take the requests out of the hooks that were added to the open transaction."""
        hooks = connections[self.using].run_on_commit
        mine = [h for h in hooks[since:] if isinstance(h[1], _Request) and h[1].inbox is self]
        hooks[since:] = [hook for hook in hooks[since:] if hook not in mine]
        for hook in mine:
            hook[1]()
        collected, self.triggers = self.triggers, []
        return collected


class _Request(CommitHook):
    def __init__(self, inbox: Inbox, trigger: Trigger) -> None:
        super().__init__(lambda: inbox.triggers.append(trigger))
        self.inbox = inbox


@contextmanager
def queueing(inbox: Inbox) -> Iterator[Callable[[], list[Trigger]]]:
    """Queue verbs on the inbox's families. Yields a function that takes those queued so far."""
    outer, since = getattr(_local, "inboxes", ()), len(connections[inbox.using].run_on_commit)
    _local.inboxes = (*outer, inbox)
    try:
        yield lambda: inbox.collect(since)
    finally:
        _local.inboxes = outer


def inbox_for(root_id: UUID) -> Inbox | None:
    innermost_first: Iterator[Inbox] = reversed(getattr(_local, "inboxes", ()))
    return next((inbox for inbox in innermost_first if root_id in inbox.roots), None)


def innermost_inbox() -> Inbox | None:
    inboxes: tuple[Inbox, ...] = getattr(_local, "inboxes", ())
    return inboxes[-1] if inboxes else None
