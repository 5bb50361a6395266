"""Statements are prepared on PostgreSQL, but only where that is safe."""

import os
import shutil
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from django.db import connection, connections, transaction
from django.test.utils import CaptureQueriesContext

from orchestra import engine
from orchestra.models import Instance
from orchestra.store.sql import prepared
from orchestra.store.sql.table import query
from orchestra.workers.worker import Worker
from tests.crashes.servers import Process, free_port
from tests.helpers import missing, notes, noting, only_on, signal, status
from tests.waiting import wait_until

pytestmark = [pytest.mark.django_db(transaction=True), only_on("postgresql")]


@pytest.fixture(autouse=True)
def _new_session(monkeypatch):
    monkeypatch.setattr(prepared, "_is_safe", {})
    connection.close()
    yield
    connection.close()


@pytest.fixture
def run(flow):
    """Run an instance through a wait, some number of times."""
    flow.begin.then(flow.wait("w"))

    def run(times):
        for _ in range(times):
            signal(instance := engine.start(flow), "w")
            assert status(instance) == "completed"

    return run


def ask(sql):
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


def count_prepared():
    return ask("SELECT count(*) FROM pg_prepared_statements")


def test_a_statement_is_prepared_once_it_recurs(run):
    run(1)
    assert count_prepared() == 0
    run(5)
    assert (count := count_prepared()) >= 4
    run(5)
    assert count_prepared() == count


def test_a_rollback_loses_no_statement(run):
    with transaction.atomic():
        run(5)
        transaction.set_rollback(True)
    run(2)
    assert prepared._is_safe == {"default": True}


def test_the_query_log_and_wrappers_show_the_statement_itself(run):
    run(5)
    seen = []
    with connection.execute_wrapper(lambda run, sql, *rest: seen.append(sql) or run(sql, *rest)):
        run(1)
    with CaptureQueriesContext(connection) as queries:
        run(1)
    assert not [sql for sql in seen + [q["sql"] for q in queries] if "EXECUTE" in sql]


def test_a_session_that_something_else_resets_fails_no_verb(run):
    run(5)
    ask("DEALLOCATE ALL")
    run(5)
    assert count_prepared() == 0


def test_a_connection_keeps_only_so_many(monkeypatch):
    monkeypatch.setattr(prepared, "MAX_STATEMENTS", 5)
    for number in range(30):
        for _ in range(4):
            assert query("default", f"SELECT %s::int + {number}", [1]) == [(1 + number,)]
        assert count_prepared() <= 6


def test_a_plan_for_a_small_table_does_not_outlive_it(monkeypatch):
    ask("CREATE TEMPORARY TABLE grows (id int PRIMARY KEY); INSERT INTO grows VALUES (0)")
    ask("ANALYZE grows")
    sql = "SELECT id FROM grows WHERE id = %s"
    for _ in range(10):
        query("default", sql, [0])
    ask("INSERT INTO grows SELECT generate_series(1, 20000)")
    explain = f"EXPLAIN EXECUTE {prepared._name(sql)}(0)"
    assert "Seq Scan" in ask(explain)
    monkeypatch.setattr(prepared, "REPLAN_AFTER", 0)
    query("default", sql, [0])
    assert "Index" in ask(explain)


@pytest.fixture
def through_a_pooler(monkeypatch):
    """Send every connection through PgBouncer, which gives each transaction another session."""
    if not (program := shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")):
        missing("pgbouncer")
    database, port = connections.settings["default"], free_port()
    server = {key.lower(): database[key] for key in ("HOST", "PORT", "USER", "PASSWORD")}
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        (config := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\n* = {' '.join(f'{k}={v}' for k, v in server.items() if v)}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        who = {"user": "nobody"} if os.geteuid() == 0 else {}
        pooler = Process(program, config, cwd="/", **who)

        def is_listening():
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        try:
            wait_until(is_listening)
            with monkeypatch.context() as patch:
                patch.setitem(database, "HOST", "127.0.0.1")
                patch.setitem(database, "PORT", port)
                yield
        finally:
            connection.close()
            pooler.kill()


def test_nothing_is_prepared_through_a_pooler(flow, through_a_pooler, caplog):
    flow.begin.then(noting(flow, "a", background=True)).then(noting(flow, "b", background=True))
    for _ in range(30):
        engine.start(flow)
    Worker(concurrency=8).run(drain=True)
    assert prepared._is_safe == {"default": False}
    assert Instance.objects.filter(status="completed").count() == 30
    assert len(notes()) == 60
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
