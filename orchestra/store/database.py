"""The engine's database, its transactions, and transient errors."""

import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from itertools import count, islice
from typing import TypeVar

from django.db import DatabaseError, connections, router, transaction

from orchestra import log
from orchestra.exceptions import Conflict, NotFound
from orchestra.models import Instance
from orchestra.store import django_internals
from orchestra.store.sql import vendors

T = TypeVar("T")

MAX_TRIES = 8
CHUNK = 500

_is_last_try = ContextVar("is_last_try", default=False)


def alias() -> str:
    """The write alias. Engine state is never read from a replica."""
    return router.db_for_write(Instance)


def owns_transaction(using: str) -> bool:
    """Say whether a transaction begun now would be the outermost, and so commit when it ends."""
    if django_internals.is_in_transaction(using):
        return False
    connection = connections[using]
    if connection.connection is None:  # Asking would connect, and fail while the server is down.
        return bool(connection.settings_dict["AUTOCOMMIT"])
    return connection.get_autocommit()


def transient_error(
    error: BaseException | None, since: BaseException | None = None
) -> DatabaseError | None:
    """Find a deadlock, serialization failure or lock timeout among an exception's causes."""
    failures = (cause for cause in causes(error, since) if isinstance(cause, DatabaseError))
    return next(filter(vendors.is_transient, failures), None)


def causes(error: BaseException | None, since: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception, and then the chain of exceptions that caused it.

    The chain stops at `since`, an exception that the caller was already handling.
    """
    # The bound ends a chain that loops back on itself.
    for _ in range(20):
        if error is None or error is since:
            break
        yield error
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def transact(using: str, work: Callable[[], T]) -> T:
    """Run `work` in `atomic`, and return its result.

    If this is the outermost transaction, a deadlock or another transient error repeats `work`, up
    to `MAX_TRIES` times in all. Commit hooks that `work` adds log their failures instead of raising
    them.
    """
    owned = owns_transaction(using)
    since = sys.exception()
    for tries in count(1):
        try:
            if owned:
                _is_last_try.set(tries == MAX_TRIES)
            with log.hiding(), transaction.atomic(using=using):
                earlier_hooks = django_internals.count_commit_hooks(using)
                result = work()
                django_internals.guard_commit_hooks(using, since=earlier_hooks)
                return result
        except Exception as error:
            transient = transient_error(error, since)
            if transient is None:
                raise
            if not owned or tries == MAX_TRIES:
                # InnoDB drops savepoints in a deadlock, and that error would hide this one.
                raise transient from transient.__cause__
        time.sleep(random.uniform(0, 0.01 * 2**tries))
    raise AssertionError


def will_be_repeated() -> bool:
    """Say whether a transient error would repeat the transaction that the engine has open."""
    return not _is_last_try.get()


def write_alone(using: str, work: Callable[[], T]) -> T:
    """Run a single-statement write with no transaction, where the database allows.

    A process that freezes inside a transaction would keep its row lock.
    """
    if vendors.has_one_writer(using):  # Any other writer can make it fail, so it needs the retries.
        return transact(using, work)
    return work()


def chunks(items: Iterable[T], size: int = CHUNK) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, size)):
        yield chunk


class GuardMissed(Conflict):
    """A guarded update matched no row, because the row changed after it was read.

    Unlike other conflicts, a worker or a sweep logs this one.
    """


class RowGone(NotFound):
    """The row given to a verb does not exist. A missing workflow or version is a `NotFound`."""
