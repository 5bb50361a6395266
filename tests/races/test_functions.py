"""A function resumes without its family's lock, so its record may change meanwhile."""

import pytest

from orchestra import engine
from orchestra.engine.functions import driver
from orchestra.workers.worker import Worker
from tests.functions.helpers import echo, result_of, start
from tests.helpers import ending, notes, signal
from tests.races.tools import Gate, Racer, both_orders, race

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def forget():
    yield
    driver.forget()


@pytest.fixture
def gate(monkeypatch):
    """Leave each function to a worker, which stops between resuming it and committing that."""
    gate, resume = Gate(), driver.resume

    def slowly(*arguments):
        advance = resume(*arguments)
        if advance.read > 0:
            gate.pause()
        return advance

    monkeypatch.setattr(driver, "resume_if_quick", lambda *arguments: None)
    monkeypatch.setattr(driver, "resume", slowly)
    return gate


@both_orders
def test_two_calls_are_answered_at_once(flow, order):
    step, waits = echo(flow), [flow.wait("a"), flow.wait("b")]

    async def main(ctx):
        async def one(wait):
            await ctx.ask(wait)
            return await ctx.run(step, wait.id)

        return await ctx.all(map(one, waits))

    instance = start(flow, main)
    outcomes = race(lambda: signal(instance, "a"), lambda: signal(instance, "b"), order)
    assert outcomes == (None, None)
    assert notes() == ["a", "b"][::order]
    assert result_of(instance) == ["a", "b"]


def test_a_call_is_answered_while_a_worker_resumes_its_function(flow, gate):
    step, waits = echo(flow), [flow.wait("a"), flow.wait("b")]

    async def main(ctx):
        later = ctx.start(ctx.ask(waits[1]))
        await ctx.ask(waits[0])
        await ctx.run(step, "once")
        return (await later).outcome

    instance = start(flow, main)
    Worker().drain()
    signal(instance, "a")
    worker = Racer(Worker().drain)
    gate.until_reached()
    signal(instance, "b", "yes")
    gate.open()
    assert worker.outcome() is None
    assert notes() == ["once"]
    assert result_of(instance) == "yes"


@pytest.mark.parametrize("goes_on", ["to its finally", "to a call", "to a mistake"])
def test_an_instance_is_cancelled_while_a_worker_resumes_its_function(flow, gate, goes_on):
    step, wait = echo(flow), flow.wait("wait")

    async def main(ctx):
        try:
            await ctx.ask(wait)
            if goes_on == "to a call":
                await ctx.run(step, "too late")
            elif goes_on == "to a mistake":
                await ctx.sleep("soon")
        finally:
            await ctx.run(step, "tidy")

    instance = start(flow, main)
    Worker().drain()
    signal(instance, "wait")
    worker = Racer(Worker().drain)
    gate.until_reached()
    engine.cancel(instance)
    gate.open()
    assert worker.outcome() is None
    assert notes() == ["tidy"]
    assert ending(instance) == ("cancelled", "completed")
