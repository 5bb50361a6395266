"""Having PostgreSQL plan a statement once for each connection, and not every time that it runs.

Planning takes longer than running most of the engine's statements. They are prepared in SQL, below
the site's own execute wrappers, so those still see each statement's text.
"""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

from django.db import DatabaseError, connections

from orchestra.store.sql import vendors

SEPARATOR = ";\n"  # Between statements that go in one round trip.
USES_BEFORE_PREPARING = 2  # So that a connection which serves one request pays nothing.
MAX_STATEMENTS = 200  # For each connection. Their plans take memory in the server.
MAX_PARAMETERS = 100
# A plan that was made for an empty table reads all of that table, until it is made again.
REPLAN_AFTER = 5.0

Execute = Callable[[str, Any, bool, dict[str, Any]], Any]

_sessions: WeakKeyDictionary[Any, "Session"] = WeakKeyDictionary()  # By the driver's connection.
_is_safe: dict[str, bool] = {}  # By alias, whether a connection keeps its server process.


class Session:
    """What one connection's server process has prepared."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._calls: dict[str, str] = {}  # By a statement's text, the EXECUTE that runs it.
        self._planned_at = time.monotonic()

    def call_for(self, sql: str, run: Callable[[str], Any]) -> str:
        """Return the text to send for a statement, and prepare the statement if it is time."""
        if call := self._calls.get(sql):
            return call
        if sql.startswith("SET ") or sql.count("%s") > MAX_PARAMETERS:
            return sql
        self._uses[sql] += 1
        if self._uses[sql] <= USES_BEFORE_PREPARING:
            return sql
        preparation, call = _preparation(sql)
        run(preparation)
        self._calls[sql] = call
        return call

    def tidy(self, run: Callable[[str], Any]) -> None:
        """Drop old plans, and drop the statements themselves if there are too many."""
        if len(self._uses) > 10 * MAX_STATEMENTS:
            self._uses.clear()
        if len(self._calls) > MAX_STATEMENTS:
            run(SEPARATOR.join(f"DEALLOCATE {_name(sql)}" for sql in self._calls))
            self._calls.clear()
            self._uses.clear()
        if self._calls and time.monotonic() > self._planned_at + REPLAN_AFTER:
            run("DISCARD PLANS")
            self._planned_at = time.monotonic()


def _name(sql: str) -> str:
    """Name a statement after its text, so that a name can never stand for another statement."""
    return f"orchestra_{hashlib.sha256(sql.encode()).hexdigest()[:24]}"


@lru_cache(maxsize=MAX_STATEMENTS)
def _preparation(sql: str) -> tuple[str, str]:
    """Return the PREPARE for a statement, and the EXECUTE that takes the same parameters."""
    count = sql.count("%s")
    numbered = sql % tuple(f"${number + 1}" for number in range(count))
    arguments = f"({', '.join(['%s'] * count)})" if count else ""
    return f"PREPARE {_name(sql)} AS {numbered}", f"EXECUTE {_name(sql)}{arguments}"


def joined(statements: Sequence[tuple[str, list[Any]]]) -> tuple[str, list[Any]]:
    """Join statements and their parameters, to be sent in one round trip."""
    values = [value for _, own in statements for value in own]
    return SEPARATOR.join(sql for sql, _ in statements), values


def rows_of_each(opened: Any, count: int) -> list[list[Any]]:
    """Return the rows of each of the joined statements that a cursor has run."""
    results = [opened.fetchall()]
    for _ in range(count - 1):
        opened.nextset()
        results.append(opened.fetchall())
    return results


@contextmanager
def cursor(using: str) -> Iterator[Any]:
    """Yield a cursor that prepares the statements which recur, where that is safe."""
    connection = connections[using]
    with connection.cursor() as opened:
        vendors.read_times_quickly(using, opened)
        # The query log of `DEBUG` would otherwise show only the statements' names.
        if connection.queries_logged or not vendors.can_prepare(using):
            yield opened
        else:
            with connection.execute_wrapper(_execute):
                yield opened


def _execute(execute: Execute, sql: str, values: Any, many: bool, context: dict[str, Any]) -> Any:
    """As an execute wrapper, replace each statement that has been prepared with its EXECUTE."""
    connection = context["connection"]

    def run(command: str) -> Any:
        return execute(command, None, False, context)

    if connection.alias not in _is_safe:
        # A pooler may give each transaction another process, and tells its client a made-up id.
        run("SELECT pg_backend_pid()")
        [process] = context["cursor"].fetchone()
        _is_safe[connection.alias] = process == connection.connection.info.backend_pid
    if not _is_safe[connection.alias]:
        return execute(sql, values, many, context)
    if (session := _sessions.get(connection.connection)) is None:
        session = _sessions[connection.connection] = Session()
    try:
        session.tidy(run)
        calls = [session.call_for(statement, run) for statement in sql.split(SEPARATOR)]
        return execute(SEPARATOR.join(calls), values, many, context)
    except DatabaseError as error:
        # Something else resets or swaps our sessions. The error counts as transient, and so the
        # engine repeats its transaction, with nothing prepared.
        if vendors.lost_a_prepared_statement(error):
            _is_safe[connection.alias] = False
        raise
