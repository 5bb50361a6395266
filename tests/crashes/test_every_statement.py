"""The connection is cut at each statement of a verb in turn."""

from contextlib import suppress
from itertools import count

import pytest
from django.db import Error, OperationalError, connection

from orchestra import engine
from orchestra.models import Event, Incident, Instance, Task, Token
from orchestra.workers.sweeps import SWEEPS, runner
from tests.helpers import DAY, failing, incident, notes, noting
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db(transaction=True)

HANG_UP = {
    "postgresql": "SELECT pg_terminate_backend(pg_backend_pid())",
    "mysql": "KILL CONNECTION_ID()",
}
VERBS = {
    "start": lambda instance: engine.start("w", unique_key="k"),
    "complete": lambda instance: engine.complete(instance.tasks.get(node="task"), by=engine.SYSTEM),
    "timer": lambda instance: runner.run(SWEEPS["timeouts"]),
    "retry": lambda instance: engine.retry(incident(instance)),
    "cancel": engine.cancel,
}


def shape():
    rows = [
        list(model.objects.order_by("pk").values_list("status"))
        for model in (Instance, Token, Task, Incident)
    ]
    return [*rows, list(Event.objects.values_list("kind", "node")), notes()]


def cut_at(statement, verb):
    """Returns whether the verb got as far as that statement."""
    seen = count()

    def cut(execute, *arguments):
        if (number := next(seen)) >= statement and connection.vendor == "sqlite":
            raise OperationalError("disk I/O error")
        if number == statement:
            with suppress(connection.Database.Error):
                connection.create_cursor().execute(HANG_UP[connection.vendor])
        return execute(*arguments)

    with suppress(Error), connection.execute_wrapper(cut):
        verb()
    reached = next(seen) > statement
    with suppress(Error):
        connection.close()
    return reached


@pytest.mark.parametrize("name", VERBS)
def test_the_state_is_wholly_before_or_wholly_after(flow, name):
    task, timer = flow.task("task"), flow.timer("timer", after="PT0S")
    flow.begin.then(noting(flow, "first")).then(task, timer, failing(flow, "broken"))
    task.after(DAY)
    for node in (task, timer):
        node.then(noting(flow, f"after {node.id}")).then(flow.task(f"next {node.id}"))
    states = []
    for statement in count():
        instance = engine.start(flow)
        before = shape()
        reached = cut_at(statement, lambda: VERBS[name](instance))  # noqa: B023
        states.append(shape())
        for model in (Instance, Note):
            model.objects.all().delete()
        if not reached:
            break
    after = states[-1]
    assert statement >= 5
    assert after != before
    assert [index for index, state in enumerate(states) if state not in (before, after)] == []
