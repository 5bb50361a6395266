"""Every private Django API that orchestra uses. Each has a test that fails if Django changes it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from django.core.files.storage import FileSystemStorage, InMemoryStorage, Storage
from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Field, Model, QuerySet, signals
from django.db.models.fields.files import FieldFile

from orchestra import log


def is_in_transaction(using: str) -> bool:
    return connections[using].in_atomic_block


def atomic_depth(using: str) -> int:
    """Count the `atomic` blocks that are open."""
    return atomic_depth_of(connections[using])


def atomic_depth_of(connection: BaseDatabaseWrapper) -> int:
    return len(connection.atomic_blocks)


def wrap_every_statement(connection: BaseDatabaseWrapper, wrapper: Callable[..., Any]) -> None:
    """Add an execute wrapper for the life of the connection.

    It is inserted first, since Django's `execute_wrapper` removes whichever wrapper is last.
    """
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


@dataclass(eq=False)
class ConnectionWatch:
    """While entered, calls `before_cursor` for each new cursor and wraps each statement.

    This lets an inline step get a savepoint only if it runs SQL. A savepoint for every step would
    cost two statements each: 19 in place of 1 to start a workflow of eight such steps. The public
    `execute_wrapper` is not enough, since it misses `copy` and `callproc`, and a failed step's COPY
    would be committed. So `connection.cursor` is patched too.
    """

    _connection: BaseDatabaseWrapper
    _before_cursor: Callable[[], None]
    _execute: Callable[..., Any]

    def __enter__(self) -> None:
        self._outer = vars(self._connection).get("cursor")
        self._open_cursor = self._connection.cursor
        vars(self._connection)["cursor"] = self._cursor
        self._connection.execute_wrappers.append(self._execute)

    def _cursor(self) -> Any:
        """Stand in for `connection.cursor`: call `before_cursor`, and then open the real cursor."""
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
    """A commit hook that shows whether the savepoints around its creation were rolled back.

    Django reports such a rollback in one way only: it drops the hooks that were added there.
    """

    def __init__(self, using: str) -> None:
        super().__init__(self._note_commit)
        self.committed = False
        transaction.on_commit(self, using=using)

    def _note_commit(self) -> None:
        self.committed = True


def not_rolled_back(using: str, witnesses: Collection[RollbackWitness]) -> set[RollbackWitness]:
    """Return the witnesses that have committed, or are still pending in the open transaction."""
    pending = {id(hook) for _, hook, _ in _hooks(using)}
    return {witness for witness in witnesses if witness.committed or id(witness) in pending}


def count_commit_hooks(using: str) -> int:
    """Count the open transaction's `on_commit` hooks. Functions below take the count as `since`."""
    return len(_hooks(using))


def guard_commit_hooks(using: str, since: int, instance: Any = "", node: str = "") -> bool:
    """Wrap each hook from position `since` on in a `GuardedHook`, and say if there are any.

    The site's code adds these hooks, so `on_commit(robust=True)` is not ours to pass. Unwrapped,
    one that fails makes a committed verb raise, and the hooks that keep uploads and wake workers
    never run.
    """
    hooks = _hooks(using)
    for position, (savepoints, hook, robust) in enumerate(hooks[since:], since):
        if not isinstance(hook, GuardedHook):
            hooks[position] = (savepoints, GuardedHook(hook, instance, node), robust)
    return len(hooks) > since


def drop_commit_hooks(using: str, since: int) -> None:
    """Remove the hooks from position `since` on, which a failed step added.

    Django drops hooks only when an `atomic` block rolls back, and a `LazySavepoint` is not one.
    Without this, a failed step's hooks would run when its turn commits.
    """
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
    """Return a related object if it is cached on the row, or else None."""
    related: Model | None = row._state.fields_cache.get(name)
    return related


def forget_relations(row: Model) -> None:
    """Drop a row's cached and prefetched related objects, so that they are read again."""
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
    """Say whether the queryset has been given a database with `using()`."""
    return rows._db is not None  # type: ignore[attr-defined]


def fetched_rows(rows: QuerySet[Any]) -> list[Any]:
    """Return the rows that a queryset has already fetched, without running a query."""
    return list(rows._result_cache or ())


def was_closed_in_its_transaction(connection: BaseDatabaseWrapper) -> bool:
    return bool(connection.closed_in_transaction)


_signals_are_muted = ContextVar("signals_are_muted", default=False)


@contextmanager
def muting_model_signals() -> Iterator[None]:
    """Within the block, have saving and deleting call no receivers. Other threads are unaffected.

    Django has no argument for this, and the site's own `save` methods would not pass one on.
    """
    _make_model_signals_mutable()
    earlier = _signals_are_muted.set(True)
    try:
        yield
    finally:
        _signals_are_muted.reset(earlier)


@cache
def _make_model_signals_mutable() -> None:
    for name in ("pre_save", "post_save", "pre_delete", "post_delete", "m2m_changed"):
        signal = getattr(signals, name)
        signal.send = partial(_send_unless_muted, signal)


def _send_unless_muted(signal: Any, sender: Any, **named: Any) -> Any:
    return [] if _signals_are_muted.get() else type(signal).send(signal, sender, **named)
