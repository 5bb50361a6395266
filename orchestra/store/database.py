"""The engine's database, its transactions, and the errors that pass."""

import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import Any, TypeVar

from django.db import DatabaseError, connections, router, transaction

from orchestra import log
from orchestra.models import Instance

T = TypeVar("T")

MAX_TRIES = 8
CHUNK = 500
_POSTGRESQL_STATES = ("40001", "40P01", "55P03")  # Serialization, deadlock, lock not available.
_MYSQL_CODES = (1205, 1213)  # Lock wait timeout, deadlock.


def alias() -> str:
    """The write alias. Engine state is never read from a replica."""
    return router.db_for_write(Instance)


def owns_transaction(using: str) -> bool:
    connection = connections[using]
    return not connection.in_atomic_block and connection.get_autocommit()


def passing_error(
    error: BaseException | None, since: BaseException | None = None
) -> DatabaseError | None:
    """Find a deadlock, serialization failure or lock timeout among an exception's causes.

    `since` is what the caller was already handling, which is no cause of ours.
    """
    for _ in range(20):
        if error is None or error is since:
            break
        if isinstance(error, DatabaseError) and _passes(error):
            return error
        error = error.__cause__ if error.__suppress_context__ else error.__context__
    return None


def _passes(error: DatabaseError) -> bool:
    driver = error.__cause__
    state = getattr(driver, "sqlstate", None) or getattr(driver, "pgcode", None)
    return (
        state in _POSTGRESQL_STATES
        or (bool(error.args) and error.args[0] in _MYSQL_CODES)
        or getattr(driver, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
    )


class CommitHook:
    """Logs its failure. Raised, that would pass for the commit's own and drop all later hooks."""

    def __init__(self, function: Callable[[], object]) -> None:
        self.function = function

    def __call__(self) -> None:
        try:
            self.function()
        except Exception:
            name = getattr(self.function, "__qualname__", type(self.function).__name__)
            log.failure("commit_hook_failed", name)


def _guarding_hooks(using: str, work: Callable[[], T]) -> T:
    """Do the work, and make a `CommitHook` of each hook that it adds."""
    connection: Any = connections[using]
    earlier = len(connection.run_on_commit)
    result = work()
    connection.run_on_commit[earlier:] = [
        (savepoints, hook if isinstance(hook, CommitHook) else CommitHook(hook), robust)
        for savepoints, hook, robust in connection.run_on_commit[earlier:]
    ]
    return result


def transact(using: str, work: Callable[[], T]) -> T:
    """Do work atomically. If the transaction is the engine's own, a passing error repeats it."""
    owned, since = owns_transaction(using), sys.exception()
    for tries in count(1):
        try:
            with transaction.atomic(using=using):
                return _guarding_hooks(using, work)
        except Exception as error:
            passing = passing_error(error, since)
            if passing is None:
                raise
            if not owned or tries == MAX_TRIES:
                # InnoDB drops savepoints in a deadlock, and that error would hide this one.
                raise passing from passing.__cause__
        time.sleep(random.uniform(0, 0.01 * 2**tries))
    raise AssertionError


def write_alone(using: str, work: Callable[[], T]) -> T:
    """Run one statement with no transaction, in which a process that froze would keep its lock."""
    retried = connections[using].vendor == "sqlite"  # There, any other writer can make it fail.
    return transact(using, work) if retried else work()


def chunks(items: Iterable[T]) -> Iterator[list[T]]:
    iterator = iter(items)
    while chunk := list(islice(iterator, CHUNK)):
        yield chunk
