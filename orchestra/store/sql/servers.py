"""What a database server must offer, and how to find out whether it does."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from django.db import connections

from orchestra.store.sql import vendors
from orchestra.store.sql.table import MAX_PARAMETERS, query

Shortcoming = tuple[str, str]  # What is wrong, and the remedy.

SMALLEST_PACKET = 16 * 1024 * 1024
# Two ids of version 7, the older first. A server that swaps their parts sorts them the other way.
_IDS = ["01900000-0000-7000-8000-000000000002", "01900000-0001-7000-8000-000000000001"]


def shortcomings(using: str, *, may_query: bool) -> Iterator[Shortcoming]:
    """Yield each requirement that the database fails, with a remedy, for the system checks."""
    vendor = vendors.name(using)
    if vendor == "sqlite":
        yield from _of_sqlite()
    elif vendor == "mysql":
        yield from _of_mysql(connections[using]) if may_query else ()
    elif vendor != "postgresql":
        message = f"The database {using!r} is of a kind that orchestra has never been run on."
        yield message, "Use PostgreSQL, MariaDB, MySQL or SQLite."


def _of_sqlite() -> Iterator[Shortcoming]:
    with closing(sqlite3.connect(":memory:")) as database:
        limit = database.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
    if limit < MAX_PARAMETERS:
        yield f"SQLite takes only {limit} variables in a statement.", "Use SQLite 3.32 or newer."


def _of_mysql(connection: Any) -> Iterator[Shortcoming]:
    using = connection.alias
    if not connection.features.supports_transactions:
        yield "The default storage engine has no transactions.", "Use InnoDB."
    [[packet]] = query(using, "SELECT @@max_allowed_packet", [])
    if packet < SMALLEST_PACKET:
        message = f"max_allowed_packet is {packet:,}, too little for an instance's variables."
        yield message, "Set it to 16M or more."
    if not connection.mysql_is_mariadb and connection.mysql_version < (8, 0, 23):
        yield "MySQL before 8.0.23 cannot build the index on short ids.", "Use MySQL 8.4."
    if connection.features.has_native_uuid_field:
        [[in_order]] = query(using, "SELECT CAST(%s AS UUID) < CAST(%s AS UUID)", _IDS)
        if not in_order:
            message = "This MariaDB sorts UUIDs by their last part, so the oldest is not first."
            yield message, "Upgrade to 10.11.5 or newer, and then rebuild orchestra's tables."
