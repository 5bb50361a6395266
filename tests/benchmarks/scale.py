"""The same operations on two databases, in turns. Copies of real instances fill their tables."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median

import sqlparse
from django.contrib.auth.models import Group, User
from django.db import connection, connections
from django.test import Client
from django.test.utils import CaptureQueriesContext

from orchestra import engine
from orchestra.models import Event, Incident, Instance, Task, Token
from orchestra.models.candidate import Candidate
from orchestra.workers.sweeps import SWEEPS, runner
from tests import jobs
from tests.benchmarks.databases import empty, sql, tables_of
from tests.benchmarks.measuring import heading, is_chosen, row, seconds
from tests.benchmarks.workflows import Workflow

LARGE = [Event, Token, Instance, Task, Candidate]


def copy(model, examples, start, end):
    """Copy the examples' rows of one table, once for each number. A tenth are of the second.

    Ids stay in the order of the numbers, and in the past. Indexes are quicker to build afterwards
    than to keep up, so those that no constraint owns are dropped meanwhile.
    """
    table = model._meta.db_table
    fields = [field for field in model._meta.concrete_fields if not field.db_returning]
    sources = [
        f"(lpad(to_hex(n), 12, '0') || left(md5({f.column}::text || n), 20))::uuid"
        if f.db_type(connection) == "uuid"
        else f'"{f.column}"'
        for f in fields
    ]
    names = ", ".join(f'"{field.column}"' for field in fields)
    link = {Instance: "id", Candidate: "task_id"}.get(model, "instance_id")
    keys = [one.tasks.get().pk if model is Candidate else one.pk for one in examples]
    with connection.cursor() as cursor:
        cursor.execute("SET session_replication_role = replica")  # The copies' keys are sound.
        cursor.execute("SET maintenance_work_mem = '512MB'")
        cursor.execute(
            f"CREATE TEMPORARY TABLE example AS SELECT * FROM {table} WHERE {link} = ANY(%s)",
            [keys],
        )
        cursor.execute(
            "SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index WHERE"
            " indrelid = %s::regclass AND indexrelid NOT IN (SELECT conindid FROM pg_constraint)",
            [table],
        )
        indexes = dict(cursor.fetchall())
        for name in indexes:
            cursor.execute(f"DROP INDEX {name}")
        # OFFSET keeps the numbers as the outer loop, so the rows come in order with no sort.
        cursor.execute(
            f"INSERT INTO {table} ({names}) SELECT {', '.join(sources)}"
            " FROM generate_series(%s, %s) n, LATERAL (SELECT * FROM example"
            f" WHERE {link} = CASE WHEN mod(n, 10) > 0 THEN %s ELSE %s END OFFSET 0) rows",
            [start + 1, end, *keys],
        )
        for definition in indexes.values():
            cursor.execute(definition)
        cursor.execute(f"VACUUM ANALYZE {table}")


def fill(examples, start, end):
    """Fill the large tables side by side, each on a connection of its own."""
    database = connections["default"]

    def fill_one(model):
        with closing(database.copy()) as own:
            connections["default"] = own
            copy(model, examples, start, end)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill_one, LARGE))
    sql("ANALYZE")
    sql("CHECKPOINT")


def operations(people, examples):
    manager, waiting = people["manager"], examples[1]
    tasks = [engine.start("approval").tasks.get() for _ in range(205)]
    yield "start", lambda: engine.start("approval"), 200
    yield "complete", lambda: engine.complete(tasks.pop(), data={"ok": True}, by=manager), 200
    yield "a fetch that finds no job", jobs.fetch_one, 200
    for name, sweep in SWEEPS.items():
        yield f"idle sweep: {name}", lambda sweep=sweep: runner.run(sweep, max_batches=1), 30
    admin = "/admin/orchestra/"
    lists = [
        "instance/",
        "incident/",
        "task/",
        "token/",
        "message/",
        "resource/",
        "lane/",
        "workflowversion/",
    ]
    lists += [
        "instance/?status__exact=running",
        "instance/?workflow=broken",
        "instance/?q=key",
        f"instance/?q={waiting.pk.hex[-8:]}",
        "instance/?q=manager",
        "incident/?q=newcomer",
        "instance/insight/approval/",
        "task/?overdue=yes",
        "token/?overdue=yes",
        "token/?status__exact=error",
        f"instance/?version={waiting.version_id}&at=wait",
    ]
    rows = [waiting, waiting.version, waiting.tasks.get(), Incident.objects.first()]
    details = [f"{row._meta.model_name}/{row.pk}/change/" for row in rows]
    pages = [
        ("operator", url) for url in ("/admin/", admin, *(admin + url for url in lists + details))
    ]
    inbox = ["", "?sort=due", "?show=overdue", "?q=approval", "decided/", "requests/"]
    pages += [
        (who, f"/inbox/{url}") for who in ("manager", "stand-in", "newcomer") for url in inbox
    ]
    pages += [("stand-in", f"/inbox/tasks/{waiting.tasks.get().pk}/")]
    pages += [("manager", f"/inbox/requests/{waiting.pk}/")]
    for who, url in pages:
        (client := Client()).force_login(people[who])
        assert client.get(url).status_code == 200
        yield f"{who} {url}", lambda client=client, url=url: client.get(url), 9


def scans(work):
    """Name the large tables that a plan reads from end to end."""
    with CaptureQueriesContext(connection) as queries:
        work()
    found = set()
    statements = [one for query in queries for one in sqlparse.split(query["sql"])]
    for statement in [one for one in statements if one.startswith(("SELECT", "WITH", "EXECUTE"))]:
        # These statements of a round rule out scans, and cannot be planned one at a time.
        if "current_setting('orchestra." in statement:
            continue
        with connection.cursor() as cursor:
            cursor.execute(f"EXPLAIN {statement}")
            plan = "\n".join(line for (line,) in cursor)
        found |= {
            table
            for table in (model._meta.db_table for model in LARGE)
            if f"Seq Scan on {table} " in plan
            and not plan.startswith("Limit")
            and "->  Limit" not in plan
        }
    return " ".join(sorted(found))


def run(options):
    if connection.vendor != "postgresql":
        raise SystemExit("The part `scale` needs PostgreSQL.")
    empty(tables_of("orchestra"))
    people = {
        name: User.objects.create(username=name, is_staff=True, is_superuser=name == "operator")
        for name in ("operator", "manager", "stand-in", "newcomer")
    }
    people["manager"].groups.add(Group.objects.get_or_create(name="managers")[0])
    engine.delegate(people["manager"], people["stand-in"], by=engine.SYSTEM)
    (broken := Workflow("broken")).begin.when("missing").then(broken.end("never"))
    engine.start(broken)
    examples = [engine.start("approval", by=people["manager"]) for _ in range(2)]
    engine.complete(examples[0].tasks.get(), data={"ok": True}, by=people["manager"])
    small = connections["default"]
    fill(examples, 0, options.sizes[0])
    name = small.settings_dict["NAME"]
    sql(f"CREATE DATABASE {name}_large TEMPLATE {name}")
    connections["default"] = large = small.copy()
    large.settings_dict["NAME"] = f"{name}_large"
    try:
        fill(examples, *options.sizes)
        compare(small, large, people, examples, options)
    finally:
        large.close()
        connections["default"] = small
        sql(f"DROP DATABASE {name}_large")


def compare(small, large, people, examples, options):
    def on(database, work, *arguments):
        connections["default"] = database
        return work(*arguments)

    heading("Operation", *(f"ms at {size:,}" for size in options.sizes), "Ratio", "Tables scanned")
    lists = [on(database, list, operations(people, examples)) for database in (small, large)]
    for (name, first, rounds), (_, second, _) in zip(*lists, strict=True):
        if is_chosen(name, options):
            turns = [(on(small, seconds, first), on(large, seconds, second)) for _ in range(rounds)]
            times = [median(column) * 1000 for column in zip(*turns, strict=True)]
            row(re.sub("[-0-9a-f]{36,}", "…", name), *times, times[1] / times[0], scans(second))
