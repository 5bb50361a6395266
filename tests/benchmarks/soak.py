"""A steady stream of starts for a long time, with retention on and one old transaction open."""

import json
import time
from contextlib import closing

from django.db import connection

from orchestra.models import Instance
from tests.benchmarks.databases import empty, sql, tables_of
from tests.benchmarks.draining import INSTANCES, running, wait_for, worker
from tests.benchmarks.measuring import heading, megabytes, processor_seconds, row
from tests.benchmarks.table import SLOTS, start

RETENTION = {"*": "PT30S"}
TICK = 0.1
PERIODS = 20

BEGIN = {
    "postgresql": ["BEGIN ISOLATION LEVEL REPEATABLE READ"],
    "mysql": ["SET TRANSACTION ISOLATION LEVEL REPEATABLE READ", "BEGIN"],
    "sqlite": ["BEGIN DEFERRED"],
}
BYTES = {
    "postgresql": "SELECT sum(pg_total_relation_size(oid)) FROM pg_class"
    " WHERE relkind = 'r' AND starts_with(relname, 'orchestra_')",
    "mysql": "SELECT sum(data_length + index_length) FROM information_schema.tables"
    " WHERE table_schema = DATABASE() AND LEFT(table_name, 10) = 'orchestra_'",
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
}


def offer(rate, seconds):
    """Start instances evenly for some time, and count them. A slow machine starts fewer."""
    began, started = time.monotonic(), 0
    while (passed := time.monotonic() - began) < seconds:
        due = min(int(rate * min(passed + TICK, seconds)) - started, int(rate * TICK) + 1)
        start("one", due)
        started += due
        time.sleep(max(0, min(began + (started + 1) / rate, began + seconds) - time.monotonic()))
    return started


def run(options):
    empty(tables_of("orchestra"))
    settings = json.dumps({"RETENTION": RETENTION})
    with (
        closing(connection.copy()) as other,
        other.cursor() as old,
        running(worker(SLOTS), BENCHMARK_SETTINGS=settings) as process,
    ):
        start("one", 1)
        wait_for(INSTANCES, [process])
        for statement in [*BEGIN[connection.vendor], "SELECT count(*) FROM orchestra_instance"]:
            old.execute(statement)
        seen = old.fetchone()
        heading(
            *("Minute", "Starts a second", "Jobs a second", "Backlog", "Instances kept"),
            *("Worker's MB", "Worker's processor, %", "Tables' MB"),
        )
        pid, backlog = process.popen.pid, 0
        began = now = time.monotonic()
        used = processor_seconds(pid)
        for period in range(1, PERIODS + 1):
            then, waited, used_before = now, backlog, used
            started = offer(options.rate, began + options.minutes * 60 * period / PERIODS - now)
            assert process.popen.poll() is None, f"The worker died.\n{process.output()}"
            backlog = Instance.objects.live().count()
            now, used = time.monotonic(), processor_seconds(pid)
            row(
                (now - began) / 60,
                started / (now - then),
                (started + waited - backlog) / (now - then),
                backlog,
                Instance.objects.count(),
                megabytes(pid),
                100 * (used - used_before) / (now - then),
                float(sql(BYTES[connection.vendor])) / 2**20,
            )
        wait_for(INSTANCES, [process])
        assert not Instance.objects.exclude(status="completed").exists()
        old.execute("SELECT count(*) FROM orchestra_instance")
        assert old.fetchone() == seen, "The old transaction did not keep its snapshot."
