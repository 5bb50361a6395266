"""Undoing what one piece of user code did, and no more."""

from collections.abc import Callable
from types import TracebackType
from typing import Any, Self

from django.db import DatabaseError, connections, transaction
from django.db.transaction import TransactionManagementError

from orchestra.store import django_internals
from orchestra.store.database import transient_error
from orchestra.store.sql import vendors


class LazySavepoint:
    """Like a nested `atomic`, but the savepoint is made only if the code inside runs SQL."""

    def __init__(self, using: str, earlier_hooks: int, before: Callable[[], None]) -> None:
        self.used = False
        self.lost = False  # The enclosing transaction has been rolled back too.
        self._using = using
        self._connection = connections[using]
        self._before = before  # Called just ahead of the savepoint, if one is needed.
        self._id: str | None = None
        self._deadlock: DatabaseError | None = None
        # How many commit hooks there were before the code ran. A rollback drops only later hooks.
        self._earlier_hooks = earlier_hooks
        self._watch = django_internals.ConnectionWatch(self._connection, self._begin, self._execute)

    def __enter__(self) -> Self:
        self._watch.__enter__()
        return self

    @property
    def was_closed(self) -> bool:
        """Whether the code closed the database connection, and so lost the whole transaction."""
        return django_internals.was_closed_in_its_transaction(self._connection)

    def _begin(self) -> None:
        """Make the savepoint, the first time that the code opens a cursor or runs SQL."""
        if not self.used:
            self.used = True
            self._before()
            self._id = self._connection.savepoint()

    def _execute(self, execute: Callable[..., Any], *statement: Any) -> Any:
        """Wrap a statement, and note a MySQL deadlock, which rolls back the whole transaction."""
        self._begin()
        try:
            return execute(*statement)
        except DatabaseError as error:
            if vendors.undid_the_transaction(self._using, error):
                self._deadlock = error
            raise

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._watch.__exit__()
        if self._deadlock:  # The whole turn is undone, even if the code caught the error.
            self.lost = True
            raise self._deadlock
        if error is not None:
            self._roll_back()
            return
        try:
            self._release()
        except DatabaseError:
            self._roll_back()
            raise

    def _release(self) -> None:
        """Release the savepoint, or raise if the code swallowed a database error."""
        if self._connection.get_rollback():
            cause = django_internals.rollback_cause(self._using)
            raise transient_error(cause) or TransactionManagementError(
                f"The step went on after a database error ({cause}). "
                "Put the query that may fail in its own transaction.atomic()."
            )
        if self._id:
            transaction.savepoint_commit(self._id, self._using)

    def _roll_back(self) -> None:
        """Undo the code's writes, and drop the commit hooks that it added."""
        # Django refuses all SQL, even the rollback below, while the transaction is marked as
        # broken.
        transaction.set_rollback(False, self._using)
        django_internals.drop_commit_hooks(self._using, since=self._earlier_hooks)
        if self._id:
            self.lost = True  # Unless both of these succeed.
            transaction.savepoint_rollback(self._id, self._using)
            transaction.savepoint_commit(self._id, self._using)
            self.lost = False
