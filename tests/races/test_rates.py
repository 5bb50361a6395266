"""A rate counts the steps that begin, however long after their claim they do."""

import time
from contextlib import contextmanager

import pytest

from orchestra import Limit, engine
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.helpers import notes, noting
from tests.races.test_worker import working
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)

PER = 0.3


def most_in_a_period(times):
    return max(sum(begin <= other < begin + PER for other in times) for begin in times)


def slow_at_first(ctx):
    @contextmanager
    def wrapper():
        time.sleep(PER * 0.9 if ctx.variables["n"] < 3 else 0)
        yield

    return wrapper()


@pytest.mark.parametrize("delay", ["event loop", "wrapper"])
def test_steps_that_begin_late_leave_the_next_ones_no_room(flow, settings, delay):
    begun = []

    async def call(ctx):
        begun.append(time.time())
        if delay == "event loop" and ctx.variables["n"] == 0:
            time.sleep(PER * 0.9)

    function = call if delay == "event loop" else lambda ctx: begun.append(time.time())
    limit = Limit(rate=3, per=f"PT{PER}S")
    flow.begin.then(flow.step(function, id="call", background=True, limit=limit))
    for n in range(9):
        engine.start(flow, variables={"n": n})
    wrappers = [f"{__name__}.slow_at_first"] if delay == "wrapper" else []
    with working(settings, slots=6, STEP_WRAPPERS=wrappers):
        wait_until(lambda: len(begun) == 9)
    assert most_in_a_period(begun) <= 3


def test_a_claim_counts_until_its_step_has_begun_and_for_one_period_more(flow, workflows):
    flow.begin.then(noting(flow, "s", background=True, limit=Limit(rate=1, per="PT10S")))
    for _ in range(2):
        engine.start(flow)
    job = jobs.fetch_one()
    workflows.advance(seconds=15)
    assert notes() == []
    jobs.perform(job, Heartbeat())
    workflows.advance(seconds=9)
    assert notes() == ["s"]
    workflows.advance(seconds=1)
    assert notes() == ["s", "s"]


def test_a_claim_whose_worker_died_does_not_hold_the_rate_for_good(flow, workflows):
    flow.begin.then(noting(flow, "s", background=True, limit=Limit(rate=1, per="PT10S")))
    engine.start(flow)
    jobs.fetch_one()
    for _ in range(3):
        workflows.advance(minutes=2)
    assert notes() == ["s"]
