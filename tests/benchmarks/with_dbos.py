"""DBOS: a queue of one-step workflows, and chains that are called directly, its fastest way."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from dbos import DBOS, DBOSClient

from tests.benchmarks import databases
from tests.benchmarks.draining import Backlog
from tests.benchmarks.measuring import job_begins, seconds

BACKLOG = Backlog(
    unfinished="dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')",
    finished="dbos.workflow_status WHERE status = 'SUCCESS'",
)
URL = os.environ["DATABASE_URL"].replace("postgres://", "postgresql://")


@DBOS.step()
def nothing():
    job_begins()


@DBOS.workflow()
def one_step():
    nothing()


@DBOS.workflow()
def ten_steps():
    for _ in range(10):
        nothing()


def launch():
    config = {"name": "benchmark", "application_version": "1", "log_level": "ERROR"}
    DBOS(config=config | {"system_database_url": URL})
    DBOS.launch()


@cache
def tables():
    """Have DBOS make its tables, and return those that hold workflows and their steps."""
    launch()
    DBOS.destroy()
    names = databases.sql(
        "SELECT array_agg(DISTINCT 'dbos.' || table_name ORDER BY 'dbos.' || table_name)"
        " FROM information_schema.columns JOIN information_schema.tables"
        " USING (table_schema, table_name) WHERE table_schema = 'dbos'"
        " AND column_name = 'workflow_uuid' AND table_type = 'BASE TABLE'"
    )
    return dict.fromkeys(["dbos.workflow_status", *names], "*")


def refill(count):
    def enqueue():
        client = DBOSClient(system_database_url=URL)
        for _ in range(count):
            client.enqueue({"queue_name": "jobs", "workflow_name": "one_step", "app_version": "1"})
        client.destroy()

    databases.refill("DBOS", tables(), enqueue)


def chains(count, slots):
    """Return the seconds that a new process takes to start and run the chains, `slots` at once."""
    databases.empty(tables())
    output = subprocess.check_output([sys.executable, "-m", __name__, str(slots), str(count)])
    assert databases.sql(f"SELECT count(*) FROM {BACKLOG.finished}") == count
    assert databases.sql("SELECT count(*) FROM dbos.operation_outputs") == 10 * count
    return float(output.split()[-1])


def main(slots, count=None):
    launch()
    if count is None:
        DBOS.register_queue("jobs", worker_concurrency=slots, polling_interval_sec=0.001)
        threading.Event().wait()
    with ThreadPoolExecutor(slots) as pool:
        print(seconds(lambda: list(pool.map(lambda _: ten_steps(), range(count)))))
    DBOS.destroy()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
