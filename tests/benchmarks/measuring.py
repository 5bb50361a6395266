import time
from collections import Counter, defaultdict
from threading import get_ident
from unittest import mock

import psycopg


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def traffic(work):
    """Count statements and commits at the driver, which all the engines share."""
    execute, commit = psycopg.Cursor.execute, psycopg.Connection.commit
    by_thread = defaultdict(Counter)  # DBOS polls in threads of its own all the while.

    def counted_execute(cursor, sql, *arguments, **options):
        (counts := by_thread[get_ident()])["statements"] += 1
        alone = cursor.connection.autocommit and not cursor.connection.info.transaction_status
        counts["commits"] += alone and not str(sql).lstrip().startswith("SELECT")
        return execute(cursor, sql, *arguments, **options)

    def counted_commit(connection):
        by_thread[get_ident()]["commits"] += 1
        commit(connection)

    with (
        mock.patch.object(psycopg.Cursor, "execute", counted_execute),
        mock.patch.object(psycopg.Connection, "commit", counted_commit),
    ):
        work()
    return by_thread[get_ident()]["statements"], by_thread[get_ident()]["commits"]


def row(*cells):
    text = (f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(text), "|", flush=True)
