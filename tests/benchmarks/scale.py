"""The same operations on two databases, in turns. Copies of real instances fill their tables."""

import re
import threading
from statistics import median

from django.contrib.auth.models import Group, User
from django.db import connection, connections
from django.test import Client
from django.test.utils import CaptureQueriesContext

from orchestra import engine
from orchestra.models import Event, Incident, Instance, Task, Token
from orchestra.models.candidate import Candidate
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.slots import Slot
from orchestra.workers.sweeps import SWEEPS, runner
from tests.benchmarks.measuring import row, seconds
from tests.benchmarks.workflows import Workflow

LARGE = [model._meta.db_table for model in (Instance, Token, Task, Candidate, Event)]


def copy(instance, numbers):
    """Copy a family once for each number. Ids stay in the order of the numbers, and in the past."""
    with connection.cursor() as cursor:
        cursor.execute("SET session_replication_role = replica")  # The copies' keys are sound.
        for model, link in (
            (Instance, "id"),
            (Token, "instance_id"),
            (Task, "instance_id"),
            (Event, "instance_id"),
            (Candidate, "task_id"),
        ):
            fields = [field for field in model._meta.concrete_fields if not field.db_returning]
            sources = [
                f"(lpad(to_hex(n), 12, '0') || left(md5({f.column}::text || n), 20))::uuid"
                if f.db_type(connection) == "uuid"
                else f'"{f.column}"'
                for f in fields
            ]
            names, table = ", ".join(f'"{f.column}"' for f in fields), model._meta.db_table
            key = instance.tasks.get().pk if model is Candidate else instance.pk
            cursor.execute(
                f"INSERT INTO {table} ({names}) SELECT {', '.join(sources)}"
                f" FROM {table}, unnest(%s::int[]) n WHERE {link} = %s ORDER BY n",
                [f"{{{','.join(map(str, numbers))}}}", key],
            )
        cursor.execute("RESET session_replication_role")


def fill(examples, start, end):
    for first in range(start + 1, end + 1, 20_000):
        numbers = range(first, min(first + 20_000, end + 1))
        copy(examples[0], [n for n in numbers if n % 10])
        copy(examples[1], [n for n in numbers if not n % 10])
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")
        cursor.execute("CHECKPOINT")


def operations(people, examples):
    manager, waiting = people["manager"], examples[1]
    tasks = [engine.start("approval").tasks.get() for _ in range(205)]
    slot = Slot([], Heartbeat(), threading.Event())
    yield "start", lambda: engine.start("approval"), 200
    yield "complete", lambda: engine.complete(tasks.pop(), data={"ok": True}, by=manager), 200
    yield "a worker's poll", lambda: slot.work(seconds=0), 200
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
    for sql in [query["sql"] for query in queries if query["sql"].startswith("SELECT")]:
        with connection.cursor() as cursor:
            cursor.execute(f"EXPLAIN {sql}")
            plan = "\n".join(line for (line,) in cursor)
        found |= {
            table
            for table in LARGE
            if f"Seq Scan on {table} " in plan
            and not plan.startswith("Limit")
            and "->  Limit" not in plan
        }
    return " ".join(sorted(found))


def run(options):
    people = {
        name: User.objects.create(username=name, is_staff=True, is_superuser=name == "operator")
        for name in ("operator", "manager", "stand-in", "newcomer")
    }
    people["manager"].groups.add(Group.objects.create(name="managers"))
    engine.delegate(people["manager"], people["stand-in"], by=engine.SYSTEM)
    (broken := Workflow("broken")).begin.when("missing").then(broken.end("never"))
    engine.start(broken)
    examples = [engine.start("approval", by=people["manager"]) for _ in range(2)]
    engine.complete(examples[0].tasks.get(), data={"ok": True}, by=people["manager"])
    small = connections["default"]
    fill(examples, 0, options.sizes[0])
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE large TEMPLATE {small.settings_dict['NAME']}")
    connections["default"] = large = small.copy()
    large.settings_dict["NAME"] = "large"
    fill(examples, *options.sizes)

    def on(database, work, *arguments):
        connections["default"] = database
        return work(*arguments)

    row("Operation", *(f"ms at {size:,}" for size in options.sizes), "Ratio", "Tables scanned")
    lists = [on(database, list, operations(people, examples)) for database in (small, large)]
    for (name, first, rounds), (_, second, _) in zip(*lists, strict=True):
        if re.search(options.only, name):
            turns = [(on(small, seconds, first), on(large, seconds, second)) for _ in range(rounds)]
            times = [median(column) * 1000 for column in zip(*turns, strict=True)]
            row(re.sub("[-0-9a-f]{36,}", "…", name), *times, times[1] / times[0], scans(second))
    connections["default"] = small
