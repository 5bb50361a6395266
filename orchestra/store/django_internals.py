"""Every private Django API that orchestra uses. Each has a test that fails if Django changes it."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import Any

from django.core.files.storage import FileSystemStorage, InMemoryStorage, Storage
from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Field, Model, QuerySet
from django.db.models.fields.files import FieldFile

from orchestra import log


def is_in_transaction(using: str) -> bool:
    return connections[using].in_atomic_block


def atomic_depth(using: str) -> int:
    """Count the `atomic` blocks that are open."""
    return len(connections[using].atomic_blocks)


def wrap_every_statement(connection: BaseDatabaseWrapper, wrapper: Callable[..., Any]) -> None:
    """It goes first, since Django's `execute_wrapper` takes off whichever is last."""
    if wrapper not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, wrapper)


def rollback_cause(using: str) -> BaseException | None:
    """Give the error for which the open transaction has been marked for rollback."""
    cause: BaseException | None = getattr(connections[using], "rollback_exc")  # noqa: B009
    return cause


def marking_for_rollback(using: str) -> AbstractContextManager[None]:
    """Have an error in the block spoil the open transaction, as one in `Model.save` does."""
    return transaction.mark_for_rollback_on_error(using)


def any_connection_had_errors() -> bool:
    return any(connection.errors_occurred for connection in connections.all(initialized_only=True))


class ConnectionWatch:
    """While it is entered, sees each cursor that is asked for and wraps each statement.

    Execute wrappers alone would miss `copy` and `callproc`.
    """

    def __init__(
        self,
        connection: BaseDatabaseWrapper,
        before_cursor: Callable[[], None],
        execute: Callable[..., Any],
    ) -> None:
        self._connection = connection
        self._before_cursor = before_cursor
        self._execute = execute

    def __enter__(self) -> None:
        self._outer = vars(self._connection).get("cursor")
        self._open_cursor = self._connection.cursor
        vars(self._connection)["cursor"] = self._cursor
        self._connection.execute_wrappers.append(self._execute)

    def _cursor(self) -> Any:
        self._before_cursor()
        return self._open_cursor()

    def __exit__(self, *error: object) -> None:
        self._connection.execute_wrappers.remove(self._execute)
        del vars(self._connection)["cursor"]
        if self._outer:
            vars(self._connection)["cursor"] = self._outer


class GuardedHook:
    """A commit hook that logs its failure.

    Raised, the failure would pass for the commit's own, and Django would drop all later hooks.
    """

    def __init__(self, function: Callable[[], object], instance: Any = "", node: str = "") -> None:
        self._function = function
        self._instance = instance
        self._node = node
        self._secret_sources = log.secret_sources()

    def __call__(self) -> None:
        try:
            with log.hiding(*self._secret_sources):
                self._function()
        except Exception:
            about = getattr(self._function, "__qualname__", type(self._function).__name__)
            if self._node:
                about += f", added by {self._node!r} of {self._instance}"
            log.failure("commit_hook_failed", about, self._instance, self._node)


class RollbackWitness(GuardedHook):
    """Finds out whether the place at which it was made is rolled back, by any savepoint.

    Django says that in one way only: it drops the commit hooks that were added there.
    """

    def __init__(self, using: str) -> None:
        super().__init__(self._note_commit)
        self.committed = False
        transaction.on_commit(self, using=using)

    def _note_commit(self) -> None:
        self.committed = True


def not_rolled_back(using: str, witnesses: Collection[RollbackWitness]) -> set[RollbackWitness]:
    pending = {id(hook) for _, hook, _ in _hooks(using)}
    return {witness for witness in witnesses if witness.committed or id(witness) in pending}


def count_commit_hooks(using: str) -> int:
    """Count the hooks of the open transaction. The functions below take that as `since`."""
    return len(_hooks(using))


def guard_commit_hooks(using: str, since: int, instance: Any = "", node: str = "") -> bool:
    """Have the hooks from a position on log their failures. Returns whether there are any."""
    hooks = _hooks(using)
    for position, (savepoints, hook, robust) in enumerate(hooks[since:], since):
        if not isinstance(hook, GuardedHook):
            hooks[position] = (savepoints, GuardedHook(hook, instance, node), robust)
    return len(hooks) > since


def drop_commit_hooks(using: str, since: int) -> None:
    del _hooks(using)[since:]


def run_commit_hooks(using: str, since: int) -> None:
    """Run hooks with no commit, as a test must, together with any that they add."""
    while count_commit_hooks(using) > since:
        _, hook, _ = _hooks(using).pop(since)
        hook()


def _hooks(using: str) -> list[tuple[set[str], Callable[[], object], bool]]:
    hooks: Any = connections[using].run_on_commit
    return hooks  # type: ignore[no-any-return]


def delete_in_one_statement(rows: QuerySet[Any], using: str) -> int:
    """Delete rows without loading them, sending signals or following foreign keys."""
    return int(rows._raw_delete(using) or 0)  # It is None if no row can match.


def loaded_relation(row: Model, name: str) -> Model | None:
    """Give a related object only if that takes no query."""
    related: Model | None = row._state.fields_cache.get(name)
    return related


def forget_relations(row: Model) -> None:
    row._state.fields_cache = {}
    vars(row).pop("_prefetched_objects_cache", None)


def converters(field: "Field[Any, Any]", using: str) -> list[tuple[Callable[..., Any], Any]]:
    """List what the ORM applies to a field's values as it reads them, each with its column."""
    connection = connections[using]
    column = field.get_col(field.model._meta.db_table)
    found = connection.ops.get_db_converters(column) + column.get_db_converters(connection)
    return [(convert, column) for convert in found]


def for_update_clause(using: str, *, no_key: bool, skip_locked: bool) -> str:
    return connections[using].ops.for_update_sql(no_key=no_key, skip_locked=skip_locked)


def is_in_storage(file: FieldFile) -> bool:
    """Say whether a model's file has been saved, and is not just an upload assigned to it."""
    return bool(getattr(file, "_committed"))  # noqa: B009


def may_overwrite(storage: Storage) -> bool:
    """Say whether a save can replace a file. Only Django's own storages are known not to."""
    kind = storage.__class__  # `type` would give the class of a lazy wrapper.
    methods = ("save", "_save", "get_available_name", "exists")
    is_djangos = any(
        all(getattr(kind, name, None) is getattr(own, name) for name in methods)
        for own in (FileSystemStorage, InMemoryStorage)
    )
    return not is_djangos or getattr(storage, "_allow_overwrite", False)


def names_its_database(rows: QuerySet[Any]) -> bool:
    return rows._db is not None  # type: ignore[attr-defined]


def fetched_rows(rows: QuerySet[Any]) -> list[Any]:
    """Give a queryset's rows only if that takes no query."""
    return list(rows._result_cache or ())


def was_closed_in_its_transaction(connection: BaseDatabaseWrapper) -> bool:
    return bool(connection.closed_in_transaction)
