import os
from contextlib import contextmanager
from uuid import uuid4

from dbos import DBOS, SetWorkflowID


@DBOS.step()
def nothing():
    pass


@DBOS.workflow()
def ten_steps():
    for _ in range(10):
        nothing()


@contextmanager
def launched():
    url = os.environ["DATABASE_URL"].replace("postgres://", "postgresql://")
    DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR"})
    DBOS.launch()
    try:
        yield
    finally:
        DBOS.destroy()


def work():
    with SetWorkflowID(id := str(uuid4())):
        ten_steps()
    return lambda: DBOS.get_workflow_status(id).status == "SUCCESS"
