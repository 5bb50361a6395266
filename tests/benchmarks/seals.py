"""Sealing and verifying the history of many one-step instances, on a local PostgreSQL."""

import json
import resource
import time
from io import StringIO

from django.core.management import call_command
from django.db import connection
from django.test import override_settings

from orchestra import engine
from orchestra.models import Event, Instance
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests.benchmarks import scale
from tests.benchmarks.databases import empty, tables_of
from tests.benchmarks.measuring import heading, processor_seconds, row

SEALED_PER_INSTANCE = 2  # Its start and its end.


def seal():
    count = 0
    while (tally := runner.run(SWEEPS["seals"])).changed or tally.has_more:
        count += tally.changed
    assert not tally.failed, tally.error
    return count


def verify():
    call_command("orchestra_export", "--verify", "--json", stdout=(out := StringIO()))
    report = json.loads(out.getvalue())
    assert report["unsealed"] == 0
    return report["sealed"]


def measure(work):
    server = connection.connection.info.backend_pid

    def clocks():
        return time.perf_counter(), time.process_time(), processor_seconds(server)

    before = clocks()
    events = work()
    elapsed, python, database = (end - start for end, start in zip(clocks(), before, strict=True))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    per_second = events / (python + database)
    row(work.__name__, f"{events:,}", elapsed, python, database, per_second, peak)


def run(options):
    heading(
        "Work",
        "Sealed events",
        "Elapsed, s",
        "Python, s",
        "Database, s",
        "Events a processor second",
        "Peak memory, MB",
    )
    with override_settings(DEBUG=False, ORCHESTRA={"AUDIT_KEYS": ["for the benchmarks alone" * 2]}):
        for events in (options.events // 10, options.events):
            empty(tables_of("orchestra"))
            examples = [engine.start("one") for _ in range(2)]
            Worker().drain()
            for model in (Instance, Event):
                scale.copy(model, examples, 0, events // SEALED_PER_INSTANCE - len(examples))
                connection.close()  # It drops the temporary table of examples.
            connection.ensure_connection()
            measure(seal)
            measure(verify)
