import asyncio
import inspect
import threading

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.db import transaction

from orchestra import Retry, Workflow, engine
from orchestra.definition.catalogue import catalogue
from orchestra.exceptions import StepError
from orchestra.workers.worker import Worker
from tests.factories import ExpenseFactory
from tests.helpers import fresh, incident, notes, status
from tests.races.test_worker import working
from tests.races.tools import Gate
from tests.testapp.models import Note
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def test_they_run_side_by_side_on_one_event_loop(flow):
    together, threads = asyncio.Barrier(30), set()

    @flow.step(background=True)
    async def meet(ctx):
        threads.add(threading.current_thread())
        await asyncio.wait_for(together.wait(), 30)
        await engine.aset_variables(ctx.instance, {"own": True})
        return {"purpose": (await ctx.asubject()).purpose}

    flow.begin.then(meet)
    expense = ExpenseFactory()
    instances = [engine.start(flow, subject=expense) for _ in range(30)]
    Worker(concurrency=30).run(drain=True)
    assert len(threads) == 1
    assert [fresh(one).variables for one in instances] == [{"purpose": "Travel", "own": True}] * 30


def sleeping(flow, seen, **options):
    async def sleep(ctx):
        seen.append("began")
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            seen.append("cancelled")
            raise

    flow.begin.then(flow.step(sleep, background=True, retry=Retry(1), **options))
    return engine.start(flow)


@pytest.mark.parametrize("run", [lambda: Worker().run(drain=True), lambda: Worker().drain()])
def test_a_timeout_cancels_one(flow, run):
    instance = sleeping(flow, seen := [], timeout="PT1S")
    run()
    assert seen == ["began", "cancelled"]
    assert incident(instance).kind == "lease_lapsed"


def test_a_withdrawal_cancels_one(flow, settings):
    instance = sleeping(flow, seen := [])
    with working(settings, LEASE=3):
        wait_until(lambda: seen)
        engine.cancel(instance)
        wait_until(lambda: "cancelled" in seen)
    assert status(instance) == "cancelled"


def test_one_that_exits_stops_no_other(flow):
    @flow.step(background=True, retry=Retry(1))
    async def step(ctx):
        if ctx.variables["bad"]:
            raise SystemExit(2)

    flow.begin.then(step)
    bad, good = (engine.start(flow, variables={"bad": bad}) for bad in (True, False))
    Worker().run(drain=True)
    assert incident(bad).message == "SystemExit: 2"
    assert status(good) == "completed"


@pytest.mark.django_db
def test_the_test_kit_runs_one_and_its_compensation(flow, workflows):
    undone = []

    async def book(ctx):
        return {"purpose": (await ctx.asubject()).purpose}

    async def undo(ctx):
        undone.append(ctx.result)

    flow.begin.then(flow.step(book, background=True, compensate=undo)).then(flow.wait("w"))
    instance = async_to_sync(engine.astart)(flow, subject=ExpenseFactory())
    workflows.drain()
    async_to_sync(engine.acancel)(instance)
    workflows.drain()
    assert undone == [{"purpose": "Travel"}]


def test_an_inline_one_fails_the_check(flow):
    async def step(ctx):
        pass

    flow.begin.then(flow.step(step))
    [problem] = catalogue.find(flow).problems
    assert problem.hint == "Add background=True."


def test_every_verb_has_a_twin():
    twins = {name for name in engine.__all__ if inspect.iscoroutinefunction(getattr(engine, name))}
    assert twins == {f"a{name}" for name in {*engine.__all__} - twins - {"SYSTEM"}}


def writer():
    async def write(ctx):
        await Note.objects.acreate(text="written")

    flow = Workflow("writer")
    flow.begin.then(flow.step(write, background=True, timeout="PT15S", retry=Retry(1)))
    return flow


def test_one_that_leaves_a_transaction_open_loses_no_others_write(flow):
    @flow.step(background=True, retry=Retry(1))
    async def spoil(ctx):
        await sync_to_async(transaction.set_autocommit)(False)

    flow.begin.then(spoil)
    spoiler = engine.start(flow)
    engine.start(writer())
    Worker().run(drain=True)
    assert "left a transaction open" in incident(spoiler).message
    assert notes() == ["written"]


def test_one_that_hangs_in_sync_code_stops_no_others_queries(flow, settings):
    gate = Gate()

    @flow.step(background=True, timeout="PT0.5S", retry=Retry(1))
    async def hang(ctx):
        await sync_to_async(gate.pause)()

    flow.begin.then(hang)
    engine.start(flow)
    healthy = writer()
    with working(settings):
        gate.until_reached()
        instance = engine.start(healthy)
        wait_until(lambda: status(instance) == "completed", 12)
        gate.open()


@pytest.mark.parametrize("error", [ValueError("It said 500."), StepError("refused")])
def test_the_error_of_a_task_group_is_the_steps_own(flow, error):
    async def fail():
        await asyncio.sleep(0.01)
        raise error

    @flow.step(background=True, timeout="PT10M", retry=Retry(1))
    async def fan_out(ctx):
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    flow.begin.then(fan_out)
    instance = engine.start(flow)
    Worker().run(drain=True)
    assert incident(instance).message == f"{type(error).__name__}: {error}"
