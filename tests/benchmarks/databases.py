"""A database for one run of the benchmark, and what is done to its tables between measurements."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import dj_database_url
from django.apps import apps
from django.conf import settings
from django.core.management.color import no_style
from django.db import connection, connections, transaction

from tests.crashes import servers
from tests.waiting import wait_until

KINDS = ["postgresql", "mariadb", "sqlite"]


class PostgreSQL(servers.PostgreSQL):
    def start(self):
        self.command += ["-c", "track_commit_timestamp=on"]  # For `draining.drain`.
        super().start()


class MariaDB(servers.Process):
    def __init__(self):
        self.port, self.data = servers.free_port(), tempfile.mkdtemp(prefix="orchestra-mariadb-")
        self.url = f"mysql://root@127.0.0.1:{self.port}/mysql"
        common = ["--no-defaults", f"--datadir={self.data}"]
        if os.geteuid() == 0:
            shutil.chown(self.data, "mysql")
            common.append("--user=mysql")
        install = ["mariadb-install-db", *common, "--auth-root-authentication-method=normal"]
        subprocess.run(install, check=True, capture_output=True)
        where = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.data}/socket"]
        super().__init__(shutil.which("mariadbd") or "/usr/sbin/mariadbd", *common, *where)
        wait_until(self._greets, 60)

    def _greets(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)) as client:
            return client.recv(1)

    def remove(self):
        self.kill()
        shutil.rmtree(self.data)


@contextmanager
def new(kind, folder):
    """Yield the URL of a new, empty database, and remove it afterwards.

    The benchmark empties tables, so it never works in the database that DATABASE_URL names.
    """
    url = "" if kind else os.environ.get("DATABASE_URL", "")
    if kind == "sqlite" or url.startswith("sqlite"):
        yield f"sqlite:///{folder}/benchmark.sqlite3"
        return
    with ExitStack() as stack:
        if not url:
            server = MariaDB() if kind == "mariadb" else PostgreSQL()
            stack.callback(server.remove)
            url = server.url
        name = f"test_orchestra_benchmark_{os.getpid()}"
        charset = " CHARACTER SET utf8mb4" if url.startswith("mysql") else ""
        _on_the_server(url, f"CREATE DATABASE {name}{charset}")
        stack.callback(_on_the_server, url, f"DROP DATABASE {name}")
        stack.callback(lambda: settings.configured and connections.close_all())
        yield urlsplit(url)._replace(path=f"/{name}").geturl()


def _on_the_server(url, statement):
    """Run a statement without Django, whose settings are to name the new database."""
    if url.startswith("mysql"):
        import MySQLdb  # noqa: PLC0415

        given = dj_database_url.parse(url)
        login = {key.lower(): given[key] for key in ("HOST", "PORT", "USER", "PASSWORD")}
        client = MySQLdb.connect(**{key: value for key, value in login.items() if value})
    else:
        import psycopg  # noqa: PLC0415

        client = psycopg.connect(url, autocommit=True)
    with client:
        client.cursor().execute(statement)


def sql(statement, *parameters):
    """Run a statement, and return the first value of its first row, if any."""
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return cursor.fetchone()[0] if cursor.description else None


def describe():
    """Name the database, with the setting that says whether a commit reaches the disk."""
    setting, question = {
        "postgresql": ("fsync", "SHOW fsync"),
        "mysql": ("innodb_flush_log_at_trx_commit", "SELECT @@innodb_flush_log_at_trx_commit"),
        "sqlite": ("synchronous", "PRAGMA synchronous"),
    }[connection.vendor]
    version = ".".join(map(str, connection.get_database_version()))
    return f"{connection.display_name} {version}, {setting} = {sql(question)}"


def tables_of(app):
    """Map an app's tables to their columns. Workflows' versions are left out: they are cached."""
    return {
        model._meta.db_table: ", ".join(
            connection.ops.quote_name(field.column) for field in model._meta.concrete_fields
        )
        for model in apps.get_app_config(app).get_models(include_auto_created=True)
        if model._meta.model_name != "workflowversion" and not model._meta.proxy
    }


def empty(tables):
    if connection.vendor == "postgresql":
        sql(f"TRUNCATE {', '.join(tables)} CASCADE")
    else:
        # With `reset_sequences`, MariaDB truncates, and leaves no deleted rows to be purged.
        flush = connection.ops.sql_flush(no_style(), list(tables), reset_sequences=True)
        connection.ops.execute_sql_flush(flush)


def analyze(tables):
    for table in tables:
        sql(f"ANALYZE TABLE {table}" if connection.vendor == "mysql" else f"ANALYZE {table}")


_copies = {}


def refill(name, tables, fill):
    """Empty the tables, and give them the rows that `fill` makes.

    Only the first call with a name calls `fill`. Its rows are copied aside, which is much quicker
    to repeat.
    """
    if name not in _copies:
        empty(tables)
        fill()
        used = [table for table in tables if sql(f"SELECT EXISTS (SELECT 1 FROM {table})")]
        _copies[name] = {table: f"copy_{len(_copies)}_{n}" for n, table in enumerate(used)}
        for table, copy in _copies[name].items():
            sql(f"CREATE TABLE {copy} AS SELECT {tables[table]} FROM {table}")
        analyze(_copies[name].values())  # Or autovacuum would, during a measurement.
    empty(tables)
    with connection.constraint_checks_disabled(), transaction.atomic():
        for table, copy in _copies[name].items():
            columns = "" if tables[table] == "*" else f"({tables[table]})"
            sql(f"INSERT INTO {table} {columns} SELECT * FROM {copy}")
    analyze(_copies[name])
