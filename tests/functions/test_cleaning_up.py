"""A `finally` runs however far behind its record the function is when it is stopped."""

from contextlib import asynccontextmanager

import pytest

from orchestra import engine
from orchestra.exceptions import StepError
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.functions.helpers import echo, start
from tests.helpers import DAY, HOUR, ending, failing, incident, notes, noting
from tests.testapp.models import Note


async def in_a_finally(ctx, work, step):
    try:
        await work()
    finally:
        await ctx.all([ctx.run(step, "unplug")])
        await ctx.start(ctx.run(step, "return"))


async def in_a_context_manager(ctx, work, step):
    @asynccontextmanager
    async def machine():
        try:
            yield
        finally:
            await ctx.run(step, "unplug")
            await ctx.run(step, "return")

    async with machine():
        await work()


async def in_a_coroutine(ctx, work, step):
    await ctx.first(in_a_finally(ctx, work, step), ctx.sleep(DAY))


@pytest.mark.parametrize("guarded", [in_a_finally, in_a_context_manager, in_a_coroutine])
@pytest.mark.parametrize("fails", [False, True])
def test_the_work_ends_during_a_suspension_and_then_it_is_cancelled(
    flow, workflows, guarded, fails
):
    step = echo(flow, background=True)
    error = StepError("broken")
    build = (
        failing(flow, "build", error, background=True)
        if fails
        else flow.step(lambda ctx: None, id="build", background=True)
    )

    async def main(ctx):
        await guarded(ctx, lambda: ctx.run(build), step)
        await ctx.run(step, "deliver")

    instance = start(flow, main)
    job = jobs.fetch_one()
    engine.suspend(instance)
    jobs.perform(job, Heartbeat())
    engine.cancel(instance)
    workflows.drain()
    assert notes() == ["unplug", "return"]
    assert ending(instance) == ("cancelled", "completed")


async def queries(ctx):
    Note.objects.count()


async def starts_a_bug(ctx):
    async def divide():
        return 1 // 0

    ctx.start(divide())
    await ctx.sleep(DAY)


async def waits_for_itself(ctx):
    async def circle():
        await ctx.sleep(HOUR)
        await handle

    handle = ctx.start(circle())
    await handle


@pytest.mark.parametrize("mistake", [queries, starts_a_bug, waits_for_itself])
def test_cancelling_a_function_that_has_an_incident_cleans_up(flow, workflows, mistake):
    step = echo(flow, background=True)

    async def main(ctx):
        await ctx.sleep(HOUR)
        await in_a_finally(ctx, lambda: mistake(ctx), step)

    instance = start(flow, main)
    workflows.advance(3 * HOUR)
    assert incident(instance).node == "main"
    engine.cancel(instance)
    workflows.drain()
    assert notes() == ["unplug", "return"]
    assert ending(instance) == ("cancelled", "completed")


@pytest.mark.parametrize("size", [1, 5_000])
def test_an_abandoned_step_keeps_no_function_from_cleaning_up(flow, workflows, size):
    step = echo(flow, background=True)
    upload = flow.step(
        lambda ctx, text: Note.objects.create(text="upload") and None,
        id="upload",
        background=True,
        abandon=True,
        timeout=HOUR,
    )

    async def main(ctx):
        await in_a_finally(ctx, lambda: ctx.run(upload, "x" * size), step)

    instance = start(flow, main, timeout=3 * HOUR, cleanup_allowance=HOUR)
    engine.pause(queue="default")
    workflows.advance(2.5 * HOUR)
    engine.unpause(queue="default")
    workflows.drain()
    assert notes() == [*["upload"] * (size == 1), "unplug", "return"]
    assert ending(instance) == ("timed_out", "completed")


def test_a_functions_own_undoing_takes_the_place_of_its_calls(flow, workflows):
    book = noting(flow, "book", compensate=lambda ctx: Note.objects.create(text="unbook") and None)

    @flow.function
    async def trip(ctx):
        await ctx.run(book)

    trip.on_compensation().then(noting(flow, "refund all"))
    flow.begin.then(trip).then(flow.wait("wait"))
    engine.cancel(engine.start(flow))
    workflows.drain()
    assert notes() == ["book", "refund all"]


def test_a_finally_that_the_stop_cuts_short_is_a_failed_cleanup(flow, workflows):
    step = echo(flow, background=True)

    async def main(ctx):
        await in_a_finally(ctx, lambda: ctx.all([]), step)

    instance = start(flow, main)
    engine.cancel(instance)
    workflows.drain()
    assert notes() == []
    assert ending(instance) == ("cancelled", "failed")
