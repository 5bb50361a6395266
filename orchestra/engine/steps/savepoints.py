"""Undoing what one piece of user code did, and no more."""

from collections.abc import Callable
from types import TracebackType
from typing import Any, Self

from django.db import DatabaseError, connections, transaction
from django.db.transaction import TransactionManagementError

from orchestra.store.database import passing_error


class LazySavepoint:
    """Like `atomic`, but with no SQL of its own unless the code inside runs some."""

    def __init__(self, using: str, before: Callable[[], None]) -> None:
        self._before = before
        self.connection = connections[using]
        self.used = False
        self.lost = False  # The transaction around it is gone too.
        self._id: str | None = None
        self._deadlock: DatabaseError | None = None

    def __enter__(self) -> Self:
        self._hooks = len(self.connection.run_on_commit)
        self.connection.execute_wrappers.append(self._execute)
        # A cursor's copy() and callproc() pass by the wrappers, so asking for one counts too.
        self._patched = vars(self.connection).get("cursor")
        self._cursor = self.connection.cursor
        vars(self.connection)["cursor"] = self._open_cursor
        return self

    def _open_cursor(self) -> Any:
        self._begin()
        return self._cursor()

    def _begin(self) -> None:
        if not self.used:
            self.used = True
            self._before()
            self._id = self.connection.savepoint()

    def _execute(self, execute: Callable[..., Any], *statement: Any) -> Any:
        self._begin()
        try:
            return execute(*statement)
        except DatabaseError as error:
            if self.connection.vendor == "mysql" and error.args[:1] == (1213,):
                self._deadlock = error
            raise

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.connection.execute_wrappers.remove(self._execute)
        del vars(self.connection)["cursor"]
        if self._patched:
            vars(self.connection)["cursor"] = self._patched
        if self._deadlock:  # InnoDB has undone the whole turn, even if the code caught the error.
            self.lost = True
            raise self._deadlock
        if error is not None:
            self._undo()
            return
        try:
            self._keep()
        except DatabaseError:
            self._undo()
            raise

    def _keep(self) -> None:
        if self.connection.needs_rollback:
            cause = self.connection.rollback_exc  # type: ignore[attr-defined]
            raise passing_error(cause) or TransactionManagementError(
                f"The step went on after a database error ({cause}). "
                "Put the query that may fail in its own transaction.atomic()."
            )
        if self._id:
            self.connection.savepoint_commit(self._id)

    def _undo(self) -> None:
        transaction.set_rollback(False, using=self.connection.alias)
        del self.connection.run_on_commit[self._hooks :]
        if self._id:
            self.lost = True
            self.connection.savepoint_rollback(self._id)
            self.connection.savepoint_commit(self._id)
            self.lost = False
