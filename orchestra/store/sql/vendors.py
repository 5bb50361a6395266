"""All that the store does differently on PostgreSQL, MariaDB, MySQL and SQLite.

The one exception is a collation, which is a part of a column's type: see `models.fields`.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import Any

from django.db import DatabaseError, connections
from django.db.models import CharField, UUIDField, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import Cast, Concat, Substr

from orchestra.store import django_internals

_POSTGRESQL_TRANSIENT = ("40001", "40P01", "55P03")  # Serialization, deadlock, lock not available.
_POSTGRESQL_PREPARED = ("26000", "42P05")  # A prepared statement is missing, or exists already.
_TIMESTAMPTZ = 1184  # The type's number in PostgreSQL's catalogue.
_MYSQL_LOCK_TIMEOUT = 1205
_MYSQL_DEADLOCK = 1213

# PostgreSQL has no hint for an index. With statistics from before a backlog it expects one row, and
# so would gladly scan or sort them all. With that ruled out, one plan suits every fetch. Ruling it
# out raises the estimates, which would call for JIT.
_BY_INDEX = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_sort": "off",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
}
# What to select, to change those settings until the transaction ends, and to change them back.
PLAN_BY_INDEX = ", ".join(f"set_config('{name}', '{on}', true)" for name, on in _BY_INDEX.items())
PLAN_AS_USUAL = ", ".join(f"set_config('{name}', NULL, true)" for name in _BY_INDEX)


def _is(vendor: str, using: str) -> bool:
    return name(using) == vendor


@cache
def name(using: str) -> str:
    return connections[using].vendor


def has_one_writer(using: str) -> bool:
    """Say whether a write locks the whole database, as on SQLite, which has no row locks."""
    return _is("sqlite", using)


def can_join_writes(using: str) -> bool:
    """Say whether several inserts and updates can run as one statement, as on PostgreSQL."""
    return _is("postgresql", using)


def can_insert_from_json(using: str) -> bool:
    """Say whether many rows can be sent as one JSON parameter, as on PostgreSQL."""
    return _is("postgresql", using)


@cache
def can_prepare(using: str) -> bool:
    """Say whether statements can be run by EXECUTE: on PostgreSQL, with Django's usual binding."""
    options = connections[using].settings_dict["OPTIONS"]
    return _is("postgresql", using) and not options.get("server_side_binding")


@cache
def can_send_several(using: str) -> bool:
    """Say whether one round trip can run several statements and bring back the rows of each."""
    # psycopg2 keeps only the rows of the last statement.
    return can_prepare(using) and _driver(using).__name__ == "psycopg"


def read_times_quickly(using: str, cursor: Any) -> None:
    """Have a cursor read times with psycopg's own loader. Django's is several times as slow."""
    if loader := _time_loader(using):
        cursor.adapters.register_loader(_TIMESTAMPTZ, loader)


@cache
def _time_loader(using: str) -> Any:
    return can_send_several(using) and _driver(using).adapters.get_loader(_TIMESTAMPTZ, 0)


def _driver(using: str) -> Any:
    return getattr(connections[using], "Database")  # noqa: B009


def longest_statement(using: str) -> int:
    """Give the characters of text that one statement may carry.

    MariaDB's packet has 16 MiB by default, and quoting can make a character take four bytes.
    """
    return (3 if _is("mysql", using) else 100) * 1024 * 1024


def make_room_for_sorting(connection: Any, **signal: Any) -> None:
    """On a new MySQL connection, raise the sort buffer for queries on orchestra's tables.

    MySQL sorts whole rows, and by default refuses a row of over 256 kB. Ours may hold megabytes.
    The memory is taken only as it is needed.
    """
    if connection.vendor == "mysql" and not connection.mysql_is_mariadb:
        django_internals.wrap_every_statement(connection, _with_room_for_sorting)


def _with_room_for_sorting(execute: Any, sql: str, *arguments: Any) -> Any:
    """Execute a statement, with a hint for a larger sort buffer if it selects from our tables."""
    if sql.startswith("SELECT ") and "`orchestra_" in sql:
        sql = sql.replace("SELECT ", "SELECT /*+ SET_VAR(sort_buffer_size = 256M) */ ", 1)
    return execute(sql, *arguments)


def index_hint(using: str, name: str) -> str:
    """Return a FORCE INDEX clause for MySQL and MariaDB, and nothing for other databases.

    They guess between indexes with the same first columns, and lock every row that they read.
    """
    return f" FORCE INDEX ({name})" if _is("mysql", using) else ""


@contextmanager
def reading_in_index_order(using: str, *, ends_the_transaction: bool) -> Iterator[None]:
    """Have PostgreSQL follow indexes within the block, which is in a transaction."""
    if not _is("postgresql", using):
        yield
        return
    with connections[using].cursor() as cursor:
        cursor.execute(f"SELECT {PLAN_BY_INDEX}")
        yield
        if not ends_the_transaction:
            cursor.execute(f"SELECT {PLAN_AS_USUAL}")


def can_step_through_an_index(using: str) -> bool:
    """Say whether a recursive query can seek each next value in an index, as on PostgreSQL."""
    return _is("postgresql", using)


def orders_by_a_null_column(using: str) -> bool:
    """Say whether `ORDER BY` must name a column that is filtered to null, to use its index.

    PostgreSQL sorts the rows if the column is left out, and MariaDB sorts them if it is named.
    """
    return not _is("mysql", using)


def indexes_online_on_request(using: str) -> bool:
    """Say whether an index build blocks writes unless it is asked not to, as on PostgreSQL."""
    return _is("postgresql", using)


def survives_a_deadlock(using: str) -> bool:
    """Say whether a transaction can roll back to a savepoint after a deadlock, and go on."""
    return _is("postgresql", using)


def is_transient(error: DatabaseError) -> bool:
    """Say whether an error is a deadlock, a serialization failure or a lock timeout."""
    driver = error.__cause__
    return (
        _sql_state(error) in _POSTGRESQL_TRANSIENT
        or lost_a_prepared_statement(error)
        or error.args[:1] in ((_MYSQL_LOCK_TIMEOUT,), (_MYSQL_DEADLOCK,))
        or getattr(driver, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
    )


def lost_a_prepared_statement(error: DatabaseError) -> bool:
    """Say whether an error shows that the server's session is not as this process left it."""
    return _sql_state(error) in _POSTGRESQL_PREPARED and '"orchestra_' in str(error)


def _sql_state(error: DatabaseError) -> str | None:
    driver = error.__cause__
    return getattr(driver, "sqlstate", None) or getattr(driver, "pgcode", None)


def undid_the_transaction(using: str, error: DatabaseError) -> bool:
    """Say whether an error rolled back the whole transaction, as a deadlock does on InnoDB."""
    return _is("mysql", using) and error.args[:1] == (_MYSQL_DEADLOCK,)


def lock_options(using: str, *, skip: bool) -> dict[str, Any]:
    """Give the arguments of `select_for_update`."""
    features = connections[using].features
    return {
        # On PostgreSQL the stronger lock would deadlock with inserts of rows that refer to these.
        "no_key": features.has_select_for_no_key_update,
        "skip_locked": skip and features.has_select_for_update_skip_locked,
    }


@cache
def for_update(using: str, *, skip: bool = False) -> str:
    """Return the FOR UPDATE clause that matches `lock_options`, or "" on SQLite."""
    if not connections[using].features.has_select_for_update:
        return ""
    return " " + django_internals.for_update_clause(using, **lock_options(using, skip=skip))


@contextmanager
def lock_timeout(using: str, seconds: float) -> Iterator[None]:
    """Limit the wait for the locks that are taken in the block. SQLite has its own timeout."""
    if _is("postgresql", using):
        with connections[using].cursor() as cursor:
            cursor.execute("SHOW lock_timeout")
            [before] = cursor.fetchone()
            cursor.execute("SELECT set_config('lock_timeout', %s, true)", [f"{seconds}s"])
            yield  # After an error, the rollback restores it.
            cursor.execute("SELECT set_config('lock_timeout', %s, true)", [before])
    elif _is("mysql", using):
        with connections[using].cursor() as cursor:
            cursor.execute("SELECT @@innodb_lock_wait_timeout")
            [before] = cursor.fetchone()
            cursor.execute("SET innodb_lock_wait_timeout = %s", [math.ceil(seconds)])
            try:
                yield
            finally:
                cursor.execute("SET innodb_lock_wait_timeout = %s", [before])
    else:
        yield


def isolation_level(using: str, *, may_query: bool) -> str | None:
    """Give the level in words, as in "read committed", or None if the database has no choice."""
    if _is("sqlite", using):
        return None
    options = connections[using].settings_dict["OPTIONS"]
    level = options.get("isolation_level", "read committed")
    # Without that option, Django leaves PostgreSQL at the server's default, which may differ.
    if may_query and _is("postgresql", using) and "isolation_level" not in options:
        with connections[using].cursor() as cursor:
            cursor.execute("SHOW default_transaction_isolation")
            [level] = cursor.fetchone()
    return str(getattr(level, "name", level)).lower().replace("_", " ")


def key_as_text(using: str, field: Any, key: Any) -> Any:
    """Spell a primary key in SQL as `str` does. Some databases keep a UUID with no dashes."""
    while field.is_relation:
        field = field.target_field
    text = Cast(key, CharField())
    if not isinstance(field, UUIDField) or connections[using].features.has_native_uuid_field:
        return text
    parts: list[Any] = []
    for start, length in ((1, 8), (9, 4), (13, 4), (17, 4), (21, 12)):
        parts += [Value("-"), Substr(text, start, length)]
    return Concat(*parts[1:], output_field=CharField())


def short_id(using: str) -> RawSQL:
    """Return SQL for the last eight digits of an instance's id, written to match their index."""
    if _is("mysql", using):
        return RawSQL("orchestra_instance.short_id", [], CharField())
    if _is("postgresql", using):
        return RawSQL("right(orchestra_instance.id::text, 8)", [], CharField())
    return RawSQL("substr(orchestra_instance.id, -8)", [], CharField())


def short_id_index(using: str, name: str) -> tuple[list[str], list[str]]:
    """Return the statements that build the index on `short_id`, and those that drop it.

    Where the database allows, the build does not block writes.
    """
    table = "orchestra_instance"
    if _is("postgresql", using):
        drop = f"DROP INDEX CONCURRENTLY IF EXISTS {name}"
        return [drop, f"CREATE INDEX CONCURRENTLY {name} ON {table} (right(id::text, 8))"], [drop]
    if _is("sqlite", using):
        return [f"CREATE INDEX {name} ON {table} (substr(id, -8))"], [
            f"DROP INDEX IF EXISTS {name}"
        ]
    # MariaDB indexes no expression, but it does a column that is computed and takes no space.
    column = "short_id CHAR(8) AS (RIGHT(id, 8)) VIRTUAL INVISIBLE"
    build = [
        f"ALTER TABLE {table} ADD COLUMN {column}",
        f"CREATE INDEX {name} ON {table} (short_id)",
    ]
    return build, [f"DROP INDEX {name} ON {table}", f"ALTER TABLE {table} DROP COLUMN short_id"]


def can_notify(using: str) -> bool:
    """Say whether the database has `LISTEN` and `NOTIFY`, with which to wake workers."""
    return _is("postgresql", using)


def oldest_lock_on_instances(using: str) -> tuple[int, datetime] | None:
    """Give the process and the start of the oldest other transaction that has locked an instance.

    Only PostgreSQL tells that to an ordinary user.
    """
    if not _is("postgresql", using):
        return None
    with connections[using].cursor() as cursor:
        cursor.execute(
            "SELECT pid, xact_start FROM pg_stat_activity JOIN pg_locks USING (pid)"
            " WHERE relation = 'orchestra_instance'::regclass AND datname = current_database()"
            " AND mode IN ('RowShareLock', 'RowExclusiveLock') AND granted"
            " AND xact_start IS NOT NULL AND pid <> pg_backend_pid() ORDER BY xact_start LIMIT 1"
        )
        found: tuple[int, datetime] | None = cursor.fetchone()
    return found
