"""Statements on one table, built without the ORM, whose own work is most of a small turn's cost.

Fields still prepare and convert every value. A condition is written as the ORM's lookups are, but
can name only the table's own columns.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from django.db import connections
from django.db.models import JSONField, Model
from pydantic_core import to_json

from orchestra.core.values import codec
from orchestra.models.fields import DueField, ValuesField, converts_its_values
from orchestra.store import django_internals
from orchestra.store.database import chunks
from orchestra.store.sql import prepared, vendors

Columns = dict[str, Any]
Statement = tuple[str, list[Any]]
RowUpdate = tuple[Any, Columns, Columns]  # A primary key, the new values, and the guarded values.
Names = tuple[str, ...]
MAX_PARAMETERS = 30_000  # SQLite takes 32,766.
_KEYS = ("pk", "cluster", "parent_id")
_COMPARISONS = {"": "= %s", "lte": "<= %s", "lt": "< %s", "gte": ">= %s", "gt": "> %s"}


def _converters(field: Any, using: str) -> list[tuple[Callable[..., Any], Any]]:
    """List a field's converters. A due time is left exactly as stored, since guards compare it."""
    left_out = field.from_db_value if isinstance(field, DueField) else None
    return [pair for pair in django_internals.converters(field, using) if pair[0] != left_out]


def as_json(value: Any) -> str:
    """Write a JSON parameter, in which times, UUIDs and enums become text."""
    return to_json(value, fallback=str).decode()


def as_array(ids: Iterable[Any]) -> str:
    """Write UUIDs as the text of a PostgreSQL array."""
    return f"{{{as_json(list(ids))[1:-1]}}}"


class Table:
    def __init__(self, model: type[Model], using: str) -> None:
        connection = connections[using]
        self.using = using
        self.name = connection.ops.quote_name(model._meta.db_table)
        self.fields: dict[str, Any] = {f.attname: f for f in model._meta.concrete_fields}
        self._names = {**self.fields, "pk": model._meta.pk}
        self._columns = {
            name: connection.ops.quote_name(f.column) for name, f in self._names.items()
        }
        self._types = {name: field.db_type(connection) for name, field in self._names.items()}
        # Statuses are written as SQL literals: each parameter costs the driver time, and they are
        # never user input.
        choices = getattr(self.fields.get("status"), "choices", ())
        self._statuses = {word: f"'{word}'" for word, _ in choices}
        # Foreign keys whose Python value differs from the stored one. They cannot be sent as JSON.
        self._custom_keys = {
            name for name, f in self.fields.items() if f.is_relation and converts_its_values(f)
        }
        self.takes_json = vendors.can_insert_from_json(using) and not self._custom_keys
        self._converters = {name: _converters(field, using) for name, field in self.fields.items()}
        self._inserted = {n: f for n, f in self.fields.items() if f is not model._meta.auto_field}
        self._coded = [name for name, f in self.fields.items() if isinstance(f, ValuesField)]
        self.column_list = cache(self._column_list)
        self._update_from_json = cache(self._text_of_update_from_json)

    def select(
        self,
        names: Sequence[str],
        where: Columns,
        *,
        order: Sequence[str] = (),
        limit: int | None = None,
        lock: str = "",
        index: str = "",
    ) -> list[Columns]:
        """Return the columns `names` of the matching rows. `lock` is a FOR UPDATE clause."""
        condition, values = self.where(where)
        if order:
            condition += f" ORDER BY {self.column_list(*order)}"
        if limit:
            condition += f" LIMIT {limit:d}"
        hint = vendors.index_hint(self.using, index) if index else ""
        return self.fetch(names, condition + lock, values, hint)

    def fetch(
        self, names: Sequence[str], condition: str, values: list[Any], hint: str = ""
    ) -> list[Columns]:
        """Like `select`, but with the condition already written as SQL."""
        return self.read(names, query(self.using, self.selection(names, condition, hint), values))

    def selection(self, names: Sequence[str], condition: str, hint: str = "") -> str:
        """Return the text of a SELECT, without running it."""
        return f"SELECT {self.column_list(*names)} FROM {self.name}{hint} WHERE {condition}"

    def read(self, names: Sequence[str], found: Iterable[Sequence[Any]]) -> list[Columns]:
        """Turn a cursor's rows into dicts of Python values, as the ORM would convert them."""
        connection = connections[self.using]
        rows = [dict(zip(names, row, strict=True)) for row in found]
        if not rows:
            return []
        for name in names:
            if name in self._coded:
                for row in rows:
                    row[name] = row[name] and codec.from_text(row[name])
                continue
            for convert, column in self._converters[name]:
                for row in rows:
                    row[name] = convert(row[name], column, connection)
        return rows

    def update(self, changes: Columns, where: Columns) -> Statement:
        """Build an UPDATE that gives the same values to all the matching rows."""
        connection = connections[self.using]
        settings = ", ".join(f"{self._columns[name]} = %s" for name in changes)
        values = [self._preparer(name)(value, connection) for name, value in changes.items()]
        condition, given = self.where(where)
        return f"UPDATE {self.name} SET {settings} WHERE {condition}", values + given

    def update_each(self, rows: list[RowUpdate], statuses: Names) -> Statement:
        """Build one UPDATE for rows that have the same columns, each with values of its own."""
        id, changes, guard = rows[0]
        if self.takes_json and self._types["pk"] == "uuid":
            sql = self._update_from_json(tuple(changes), tuple(guard), statuses, len(rows) == 1)
            key = str(id) if len(rows) == 1 else as_array([row[0] for row in rows])
            return sql, [self._as_document(rows), key]
        where = {"pk__in": [row[0] for row in rows]} | (
            {"status__in": statuses} if statuses else {}
        )
        if len(rows) == 1:
            return self.update(changes, where | guard)
        settings = [self._equals(name, {row[0]: row[1][name] for row in rows}) for name in changes]
        tests = [self.where(where)]
        tests += [self._equals(name, {row[0]: row[2][name] for row in rows}) for name in guard]
        sql = f"UPDATE {self.name} SET {', '.join(text for text, _ in settings)}"
        sql += f" WHERE {' AND '.join(text for text, _ in tests)}"
        return sql, [value for _, values in settings + tests for value in values]

    def _equals(self, name: str, by_id: dict[Any, Any]) -> Statement:
        """Build `column = value` for a SET or a WHERE clause, given each row's value."""
        connection = connections[self.using]
        column = self._columns[name]
        prepare = self._preparer(name)
        first = next(iter(by_id.values()))
        # Within JSON, equality cannot tell 1 from True.
        is_plain = not isinstance(first, dict | list) or not first
        if all(value is first or (is_plain and value == first) for value in by_id.values()):
            return f"{column} = %s", [prepare(first, connection)]
        values = []
        for id, own in by_id.items():
            values += [
                self._names["pk"].get_db_prep_value(id, connection),
                prepare(own, connection),
            ]
        cases = " WHEN %s THEN %s" * len(by_id)
        return f"{column} = CASE {self._columns['pk']}{cases} ELSE {column} END", values

    def _as_document(self, rows: list[RowUpdate]) -> str:
        """Write the rows of an update as one JSON object by key. Guarded values are under "was"."""
        coded = [name for name in self._coded if name in rows[0][1]]
        document = {}
        for id, changes, guard in rows:
            row = document[id] = {**changes, "was": guard}
            for name in coded:
                row[name] = row[name] and codec.for_storage(row[name])
        return as_json(document)

    def _text_of_update_from_json(
        self, names: Names, guarded: Names, statuses: Names, is_one_row: bool
    ) -> str:
        """Return an UPDATE in which each row looks up its values in one JSON parameter.

        A join with the rows would do the same, but its speed would depend on the planner.
        """
        key = self._columns["pk"]
        row = f"given -> {key}::text"

        def equals(name: str, source: str) -> str:
            if isinstance(self.fields[name], JSONField):
                return f"{self._columns[name]} = NULLIF({source} -> '{name}', 'null')"
            # With its length, a cast would cut text short that the column should refuse.
            kind = self._types[name].partition("(")[0]
            return f"{self._columns[name]} = ({source} ->> '{name}')::{kind}"

        # The server would plan anew each time for an array that it finds to have one member.
        tests = [f"{key} = %s::uuid" if is_one_row else f"{key} = ANY(%s::uuid[])"]
        others = [self.where({"status__in": statuses})[0]] if statuses else []
        others += [equals(name, f"{row} -> 'was'") for name in guarded]
        # IS TRUE leaves the planner no index but the primary key's.
        tests += [f"({test}) IS TRUE" for test in others]
        return (
            f"UPDATE {self.name} SET {', '.join(equals(name, row) for name in names)}"
            f" FROM CAST(%s AS jsonb) AS given WHERE {' AND '.join(tests)}"
        )

    def _preparer(self, name: str) -> Callable[[Any, Any], Any]:
        """Return the function that converts a column's Python value for the database."""
        field = self.fields[name]
        if name not in self._custom_keys:
            return field.get_db_prep_save  # type: ignore[no-any-return]
        # The kernel holds such a key as text.
        return lambda key, connection: field.get_db_prep_save(
            None if key is None else field.to_python(key), connection
        )

    def deletion(self, where: Columns) -> Statement:
        condition, values = self.where(where)
        return f"DELETE FROM {self.name} WHERE {condition}", values

    def inserts(self, rows: list[Columns]) -> Iterator[Statement]:
        """Build the INSERTs for these rows, with their defaults, as few as size limits allow."""
        connection = connections[self.using]
        fields = self._inserted
        columns = self.column_list(*fields)
        start = f"INSERT INTO {self.name} ({columns})"
        rows = [self._with_defaults(row) for row in rows]
        if self.takes_json:  # One parameter costs far less than hundreds.
            for name in self._coded:
                for row in rows:
                    row[name] = row[name] and codec.for_storage(row[name])
            source = f"SELECT {columns} FROM json_populate_recordset(NULL::{self.name}, %s)"

            def statement(chunk: list[Columns]) -> Statement:
                return f"{start} {source}", [as_json(chunk)]
        else:
            placeholders = f"({', '.join(['%s'] * len(fields))})"
            preparers = {name: self._preparer(name) for name in fields}

            def statement(chunk: list[Columns]) -> Statement:
                values = [
                    prepare(row[name], connection)
                    for row in chunk
                    for name, prepare in preparers.items()
                ]
                return f"{start} VALUES {', '.join([placeholders] * len(chunk))}", values

        max_rows = 2_000 if self.takes_json else min(2_000, MAX_PARAMETERS // len(fields))
        for chunk in chunks(rows, max_rows):
            yield from cut_by_size(self.using, chunk, statement)

    def _with_defaults(self, row: Columns) -> Columns:
        """Return a copy of a row to insert, with the default of each column that it lacks."""
        if len(row) == len(self._inserted):
            return row.copy()
        return {name: self.fields[name].get_default() for name in self._inserted.keys() - row} | row

    def where(self, lookups: Mapping[str, Any]) -> Statement:
        """Build a condition and its parameters from lookups such as `{"due_at__lte": now}`."""
        connection = connections[self.using]
        tests = []
        values = []
        by_key = any(lookup.partition("__")[0] in _KEYS for lookup in lookups)
        by_key = by_key or "instance_id__in" in lookups
        for lookup, value in lookups.items():
            name, _, kind = lookup.partition("__")
            given: Sequence[Any] = ()
            if kind == "isnull" or value is None:
                test = "IS NOT NULL" if value is False else "IS NULL"
            elif name == "status":
                words = (self._statuses[word] for word in (value if kind else [value]))
                test = f"IN ({', '.join(words)})"
            elif kind == "in" and len(value) > 1 and self._takes_an_array(name):
                test = "= ANY(%s::uuid[])"  # One parameter costs far less than many.
                values.append(as_array(value))
            elif kind == "in" and len(value) == 1:
                test = _COMPARISONS[""]
                given = value
            elif kind == "in":
                test = f"IN ({', '.join(['%s'] * len(value)) or 'NULL'})"
                given = value
            else:
                test = _COMPARISONS[kind]
                given = [value]
            test = f"{self._columns[name]} {test}"
            # IS TRUE keeps the planner from using the index on status. With statistics from before
            # a backlog, it rates that index as highly as the key, and scans the backlog.
            tests.append(f"({test}) IS TRUE" if by_key and name == "status" else test)
            values += [self._names[name].get_db_prep_value(item, connection) for item in given]
        return " AND ".join(tests), values

    def _takes_an_array(self, name: str) -> bool:
        """Say whether an IN list for this column can be sent as one array: UUIDs on PostgreSQL."""
        return self._types[name] == "uuid" and vendors.can_insert_from_json(self.using)

    def _column_list(self, *names: str) -> str:
        return ", ".join(self._columns[name] for name in names)


@cache
def table(model: type[Model], using: str) -> Table:
    return Table(model, using)


def query(using: str, sql: str, values: list[Any]) -> Sequence[Sequence[Any]]:
    with prepared.cursor(using) as cursor:
        cursor.execute(sql, values)
        rows: Sequence[Sequence[Any]] = cursor.fetchall()
    return rows


def query_each(using: str, statements: Sequence[Statement]) -> list[list[Any]]:
    """Run queries in one round trip, and return the rows of each: see `can_send_several`."""
    with prepared.cursor(using) as cursor:
        cursor.execute(*prepared.joined(statements))
        return prepared.rows_of_each(cursor, len(statements))


def cut_by_size(
    using: str, items: list[Any], statement: Callable[[list[Any]], Statement]
) -> Iterator[Statement]:
    """Make one statement for all the items, or as many as it takes for each to be small enough."""
    sql, values = statement(items)
    length = sum(len(value) for value in values if isinstance(value, str))
    parts = min(len(items), math.ceil(length / vendors.longest_statement(using)))
    if parts <= 1:
        yield sql, values
        return
    for chunk in chunks(items, math.ceil(len(items) / parts)):
        yield from cut_by_size(using, chunk, statement)
