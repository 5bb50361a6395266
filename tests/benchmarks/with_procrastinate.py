"""Procrastinate's worker, in a process of its own. An async task is its fastest kind."""

import asyncio
import os
import sys
import time

import procrastinate

app = procrastinate.App(
    connector=procrastinate.PsycopgConnector(conninfo=os.environ["DATABASE_URL"], max_size=16)
)


@app.task(name="nothing")
async def nothing():
    pass


async def drain(count, concurrency):
    async with app.open_async():
        if not await app.job_manager.check_connection_async():
            await app.schema_manager.apply_schema_async()
        await nothing.batch_defer_async(*[{}] * count)
        began = time.perf_counter()
        await app.run_worker_async(concurrency=concurrency, wait=False, listen_notify=False)
        taken = time.perf_counter() - began
        assert not list(await app.job_manager.list_jobs_async(status="todo"))
        return taken


if __name__ == "__main__":
    print(asyncio.run(drain(*map(int, sys.argv[1:]))))
