import os
import sys
import time
from contextlib import contextmanager
from uuid import uuid4

from dbos import DBOS, DBOSClient, SetWorkflowID


@DBOS.step()
def nothing():
    pass


@DBOS.workflow()
def ten_steps():
    for _ in range(10):
        nothing()


def _url():
    return os.environ["DATABASE_URL"].replace("postgres://", "postgresql://")


@contextmanager
def launched():
    DBOS(config={"name": "benchmark", "system_database_url": _url(), "log_level": "ERROR"})
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


def work():
    with SetWorkflowID(id := str(uuid4())):
        ten_steps()
    return lambda: DBOS.get_workflow_status(id).status == "SUCCESS"


@DBOS.workflow()
def one_step():
    nothing()


def drain(count, concurrency):
    """Enqueue while its queue is not yet served, and time it from then on."""
    with launched():
        name = f"backlog {uuid4()}"
        client = DBOSClient(system_database_url=_url())
        options = {
            "queue_name": name,
            "workflow_name": "one_step",
            "app_version": DBOS.application_version,
        }
        for _ in range(count):
            client.enqueue(options)
        DBOS.register_queue(name, worker_concurrency=concurrency or None, polling_interval_sec=0.01)
        while DBOS.list_queued_workflows(queue_name=name, limit=1):
            time.sleep(0.2)
        done = DBOS.list_workflows(
            queue_name=name, status="SUCCESS", load_input=False, load_output=False
        )
        assert len(done) == count
        return (max(w.updated_at for w in done) - min(w.dequeued_at for w in done)) / 1000


if __name__ == "__main__":
    print(drain(*map(int, sys.argv[1:])))
