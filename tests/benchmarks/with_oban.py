"""Oban for Python: async jobs on uvloop, with its own pool's defaults and no log of each job."""

import asyncio
import os
import sys

import uvloop
from oban import Oban, worker
from oban.schema import install_sql

from tests.benchmarks.databases import analyze, empty, sql
from tests.benchmarks.draining import Backlog
from tests.benchmarks.measuring import job_begins

BACKLOG = Backlog(
    unfinished="oban_jobs WHERE state IN ('available', 'executing')",
    finished="oban_jobs WHERE state = 'completed'",
)


@worker()
class Nothing:
    async def process(self, job):
        job_begins()


def refill(count):
    async def enqueue():
        async with await Oban.create_pool(dsn=os.environ["DATABASE_URL"]) as pool:
            await Oban(pool=pool).enqueue_many([Nothing.new({}) for _ in range(count)])

    if not sql("SELECT to_regclass('oban_jobs')"):
        sql(install_sql())
    empty(["oban_jobs", "oban_leaders", "oban_producers"])
    uvloop.run(enqueue())
    analyze(["oban_jobs"])


async def serve(slots):
    pool = await Oban.create_pool(dsn=os.environ["DATABASE_URL"])
    async with Oban(pool=pool, queues={"default": slots}):
        await asyncio.Event().wait()


if __name__ == "__main__":
    # Jobs name their worker by its module, which here would be `__main__`.
    from tests.benchmarks import with_oban

    uvloop.run(with_oban.serve(int(sys.argv[1])))
