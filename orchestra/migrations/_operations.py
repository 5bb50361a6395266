"""Operations that are safe on large tables that are in use."""

import time
from typing import Any

from django.db import OperationalError, migrations, transaction
from django.db.migrations.operations.base import Operation

from orchestra.store.sql import vendors

# While a statement waits for a table's lock, all later queries wait behind it. So it waits only
# briefly, and lets them pass before it tries again.
LOCK_WAIT = 0.2
PAUSE = 1.0


class AddIndexOnline(migrations.AddIndex):
    """Builds an index without blocking writes. Its migration must not be atomic."""

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any
    ) -> None:
        using = schema_editor.connection.alias
        model = to_state.apps.get_model(app_label, self.model_name)
        if not self.allow_migrate_model(using, model):
            return
        if vendors.indexes_online_on_request(using):
            # A build that was interrupted leaves an index that is invalid.
            schema_editor.remove_index(model, self.index, concurrently=True)
            schema_editor.add_index(model, self.index, concurrently=True)
        else:
            schema_editor.add_index(model, self.index)


class RemoveIndexOnline(migrations.RemoveIndex):
    """Drops an index without blocking writes. Its migration must not be atomic."""

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any
    ) -> None:
        using = schema_editor.connection.alias
        model = from_state.apps.get_model(app_label, self.model_name)
        if not self.allow_migrate_model(using, model):
            return
        index = from_state.models[app_label, self.model_name_lower].get_index_by_name(self.name)
        if vendors.indexes_online_on_request(using):
            schema_editor.remove_index(model, index, concurrently=True)
        # A run that was interrupted may have dropped the index already.
        elif schema_editor.collect_sql or self.name in _constraints(schema_editor, model):
            schema_editor.remove_index(model, index)

    def database_backwards(
        self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any
    ) -> None:
        index = to_state.models[app_label, self.model_name_lower].get_index_by_name(self.name)
        adding = AddIndexOnline(self.model_name, index)
        adding.database_forwards(app_label, schema_editor, from_state, to_state)


class MakeIndexPartial(Operation):
    """On PostgreSQL, rebuilds the index on some columns so that it holds only the rows that match.

    The index keeps its name, and stays unique if it was. The models go on declaring the whole
    index, which MariaDB needs as it has no partial ones, and SQLite as its statuses are parameters.

    The new index is complete before the old one goes, and a run that was interrupted can be
    repeated. Its migration must not be atomic.
    """

    reduces_to_sql = False  # Django chose the names of some indexes, so they are looked up.

    def __init__(self, model_name: str, columns: list[str], condition: str) -> None:
        self.model_name = model_name
        self.columns = columns
        self.condition = condition

    def describe(self) -> str:
        return f"Index {', '.join(self.columns)} of {self.model_name} only where {self.condition}"

    def state_forwards(self, app_label: str, state: Any) -> None:
        pass

    def database_forwards(
        self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any
    ) -> None:
        self._rebuild(schema_editor, to_state.apps.get_model(app_label, self.model_name), True)

    def database_backwards(
        self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any
    ) -> None:
        self._rebuild(schema_editor, to_state.apps.get_model(app_label, self.model_name), False)

    def _rebuild(self, editor: Any, model: Any, partial: bool) -> None:
        using = editor.connection.alias
        if not (
            vendors.indexes_online_on_request(using) and self.allow_migrate_model(using, model)
        ):
            return
        quote = editor.quote_name
        table = quote(model._meta.db_table)
        name, *others = self._indexes(editor, model)
        with editor.connection.cursor() as cursor:
            cursor.execute(
                "SELECT indisunique, indpred IS NOT NULL, spcname FROM pg_index"
                " JOIN pg_class ON pg_class.oid = indexrelid"
                " LEFT JOIN pg_tablespace ON pg_tablespace.oid = reltablespace"
                " WHERE indrelid = %s::regclass AND relname = %s",
                [table, name],
            )
            is_unique, is_partial, tablespace = cursor.fetchone()
        # The others are left from an interrupted run, or serve LIKE on a user's key that is text.
        for other in others:
            _drop(editor, model, other)
        if is_partial != partial:
            new, old = f"{name}_new", f"{name}_old"
            editor.execute(
                f"CREATE {'UNIQUE ' if is_unique else ''}INDEX CONCURRENTLY {quote(new)}"
                f" ON {table} ({', '.join(map(quote, self.columns))})"
                + (f" TABLESPACE {quote(tablespace)}" if tablespace else "")
                + (f" WHERE {self.condition}" if partial else "")
            )
            # Renaming an index blocks neither reads nor writes.
            with transaction.atomic(using=using):
                editor.execute(f"ALTER INDEX {quote(name)} RENAME TO {quote(old)}")
                editor.execute(f"ALTER INDEX {quote(new)} RENAME TO {quote(name)}")
            _drop(editor, model, old)
        if is_unique and not partial and _constraints(editor, model)[name]["index"]:
            _alter(editor, model, f"ADD CONSTRAINT {quote(name)} UNIQUE USING INDEX {quote(name)}")

    def _indexes(self, editor: Any, model: Any) -> list[str]:
        """Return the name of the index on the columns, and then those of its copies."""
        names = sorted(
            name
            for name, found in _constraints(editor, model).items()
            if found["columns"] == self.columns and (found["index"] or found["unique"])
        )
        # An index that the site has added is left alone. PostgreSQL names such a one "…_idx".
        table = model._meta.db_table
        own = [name for name in names if name.startswith(table) and not name.endswith("_idx")]
        if not own:
            raise LookupError(f"{table} has lost its index on {', '.join(self.columns)}.")
        return [name for name in own if name.removeprefix(own[0]) in ("", "_new", "_old", "_like")]


def _constraints(editor: Any, model: Any) -> Any:
    """Return Django's description of each index and constraint of a table, by name."""
    with editor.connection.cursor() as cursor:
        return editor.connection.introspection.get_constraints(cursor, model._meta.db_table)


def _drop(editor: Any, model: Any, name: str) -> None:
    """Drop an index on PostgreSQL, or the unique constraint that owns it."""
    if _constraints(editor, model)[name]["index"]:
        editor.execute(f"DROP INDEX CONCURRENTLY {editor.quote_name(name)}")
    else:
        _alter(editor, model, f"DROP CONSTRAINT {editor.quote_name(name)}")


def _alter(editor: Any, model: Any, change: str) -> None:
    """Make an instant change that needs a table to itself, as soon as the table is free."""
    using = editor.connection.alias
    while True:
        try:
            with transaction.atomic(using=using), vendors.lock_timeout(using, LOCK_WAIT):
                editor.execute(f"ALTER TABLE {editor.quote_name(model._meta.db_table)} {change}")
            return
        except OperationalError as error:
            if not vendors.is_transient(error):
                raise
        time.sleep(PAUSE)


def add_short_id_index() -> migrations.RunPython:
    """Django's models cannot declare it: MariaDB has no index on an expression."""

    def run(schema_editor: Any, *, forwards: bool) -> None:
        using = schema_editor.connection.alias
        build, drop = vendors.short_id_index(using, "orchestra_instance_short_id")
        for statement in build if forwards else drop:
            schema_editor.execute(statement)

    return migrations.RunPython(
        lambda apps, schema_editor: run(schema_editor, forwards=True),
        lambda apps, schema_editor: run(schema_editor, forwards=False),
        hints={"model_name": "instance"},
    )
