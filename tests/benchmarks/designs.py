"""Starts, messages and memory when each of many tenants has ten releases of its own design."""

import gc
import os
import time
from copy import copy
from itertools import cycle
from statistics import median

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db import connection
from django.db.models import OuterRef, Subquery
from django.test import override_settings

from orchestra import Toolbox, engine
from orchestra.core.graph.document import version_of_release
from orchestra.designs.source import releases
from orchestra.models import Design, Instance, Release, Task, WorkflowVersion
from orchestra.models.fields import new_id
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.loop import Loop
from tests.benchmarks.databases import analyze, tables_of
from tests.benchmarks.measuring import heading, megabytes, processor_seconds, row, traffic

RELEASES = 10
CALLS = 200  # In each round.


def publish_the_example():
    from tests.designs.helpers import MANAGERS, Sketch, question  # noqa: PLC0415

    manager = get_user_model().objects.create(username="manager")
    manager.groups.add(Group.objects.get_or_create(name="managers")[0])
    sketch = Sketch(tenant="0", toolbox=Toolbox("benchmark")).change("start", message="sick")
    sketch.ask(question("reason"), question("days", "number"))
    sketch.add("approval", "first", people=MANAGERS).add("approval", "second", people=MANAGERS)
    for number in range(RELEASES):
        release = sketch.change("first", label=f"Approval {number}").publish()
    return release


def changed(model, **columns):
    model = copy(model)
    vars(model).update(columns)
    return model


def copy_for(tenants, example):
    """Give each tenant the rows that publishing ten times would make."""
    for tenant in tenants:
        design = changed(example.design, id=new_id(), tenant=tenant)
        versions, own = [], []
        for number in range(1, RELEASES + 1):
            hash = version_of_release(id := new_id())
            columns = {"hash": hash, "document": example.version.document | {"release": hash}}
            versions.append(changed(example.version, tenant=tenant, number=number, **columns))
            own.append(changed(example, id=id, design_id=design.pk, number=number, version_id=hash))
        Design.objects.bulk_create([changed(design, release_id=id)])
        WorkflowVersion.objects.bulk_create(versions)
        Release.objects.bulk_create(own)


def start(tenant):
    engine.start("leave", tenant=tenant)


def message(tenant):
    assert engine.send("sick", tenant=tenant).instance_id


def milliseconds(verb, tenants):
    """Return the processor time of a call in Python, and in the database if that is PostgreSQL."""
    is_known = connection.vendor == "postgresql"
    server = connection.connection.info.backend_pid if is_known else None
    before = time.process_time(), processor_seconds(server) if server else 0
    for _ in range(CALLS):
        verb(next(tenants))
    after = time.process_time(), processor_seconds(server) if server else 0
    return [(end - begin) * 1000 / CALLS for begin, end in zip(before, after, strict=True)]


def measure(case, tenants, rounds):
    in_turn = cycle(tenants)
    for verb in (start, message):
        times = [milliseconds(verb, in_turn) for _ in range(rounds)]
        statements, _ = traffic(lambda verb=verb: verb(next(in_turn)))
        row(case, verb.__name__, statements, *map(median, zip(*times, strict=True)))


def run(options):
    tenants = [str(number) for number in range(options.tenants)]
    with override_settings(DEBUG=False):
        example = publish_the_example()
        heading("Tenants", "Call", "Statements", "Python, ms", "Database, ms")
        start("0")
        measure("1", ["0"], options.rounds)
        copy_for(tenants[1:], example)
        analyze([*tables_of("orchestra"), WorkflowVersion._meta.db_table])
        releases.forget()
        at_rest = megabytes(os.getpid())
        began = time.process_time()
        for tenant in tenants:
            start(tenant)
        first_use = (time.process_time() - began) * 1000 / len(tenants)
        measure(f"{len(tenants):,}", tenants, options.rounds)
        row(f"{len(tenants):,}", "a release's first start", None, first_use, None)
        print()
        heading("Releases used", "MB")
        row(1, at_rest)
        for number in range(1, RELEASES + 1):
            own = Release.objects.filter(design=OuterRef("pk"), number=number)
            Design.objects.update(release=Subquery(own.values("pk")))
            engine.start_many("leave", ({"tenant": tenant} for tenant in tenants))
            with Heartbeat() as heartbeat:
                Loop([], heartbeat).work(seconds=600)
            gc.collect()
            row(f"{number * len(tenants):,}", megabytes(os.getpid()))
        assert Task.objects.count() == Instance.objects.count()
