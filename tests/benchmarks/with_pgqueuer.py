"""PgQueuer: async jobs on uvloop and asyncpg, with its default, durable tables."""

import os
import sys

import asyncpg
import uvloop
from pgqueuer import Queries, QueueManager

from tests.benchmarks.databases import analyze, empty, sql
from tests.benchmarks.draining import Backlog
from tests.benchmarks.measuring import job_begins

BACKLOG = Backlog(unfinished="pgqueuer", finished="pgqueuer_log WHERE status = 'successful'")
TABLES = ["pgqueuer", "pgqueuer_log", "pgqueuer_statistics"]


def refill(count):
    async def call(work):
        connection = await asyncpg.connect(os.environ["DATABASE_URL"])
        await work(Queries.from_asyncpg_connection(connection))
        await connection.close()

    if not sql("SELECT to_regclass('pgqueuer')"):
        uvloop.run(call(Queries.install))
    logged = "SELECT bool_and(relpersistence = 'p') FROM pg_class WHERE relname = ANY(%s)"
    assert sql(logged, TABLES), "PgQueuer's tables are not durable."
    empty(TABLES)
    uvloop.run(call(lambda jobs: jobs.enqueue(["nothing"] * count, [None] * count, [0] * count)))
    analyze(TABLES)


async def serve(slots):
    connection = await asyncpg.connect(os.environ["DATABASE_URL"])
    manager = QueueManager(Queries.from_asyncpg_connection(connection))

    @manager.entrypoint("nothing")
    async def nothing(job):
        job_begins()

    # This is the largest batch that PgQueuer allows with so many slots.
    await manager.run(batch_size=slots // 2, max_concurrent_tasks=slots)


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
