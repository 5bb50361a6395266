"""Nothing that one step or one release does may hold up the rest of a worker."""

import asyncio
from contextlib import contextmanager

import pytest

from orchestra import Retry, Workflow, engine
from orchestra.models import Resource
from orchestra.workers.worker import Worker
from tests.boxes import taking
from tests.helpers import failing, incident, noting, status
from tests.races.tools import Gate, Racer, wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def working(settings):
    settings.ORCHESTRA = {"POLL": 0.05, "LOCK_WAIT": 0.1}
    racer = Racer((worker := Worker()).run)
    try:
        yield
    finally:
        worker.stopping.set()
        racer.outcome()


def test_an_exception_of_any_kind_is_the_steps_failure(flow, settings):
    flow.begin.then(failing(flow, "s", asyncio.CancelledError(), background=True, retry=Retry(1)))
    other = Workflow("other")
    other.begin.then(noting(other, "s", background=True))
    broken, next_one = engine.start(flow), engine.start(other)
    with working(settings):
        wait_until(lambda: status(next_one) == "completed", 10)
    assert incident(broken).message == "CancelledError"


def test_a_release_that_hangs_holds_up_no_sweep(flow, box, settings):
    gate, other = Gate(), Workflow("other")
    box.on_release = gate.pause
    flow.begin.then(taking(flow, box, "a"))
    other.begin.then(other.timer("t", after="PT0S"))
    engine.start(flow)
    with working(settings):
        gate.until_reached()
        timed = engine.start(other)
        wait_until(lambda: status(timed) == "completed", 10)
        gate.open()
        wait_until(lambda: not Resource.objects.unreleased().exists())
