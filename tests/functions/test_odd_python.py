"""Unusual exceptions, async generators, and code that will not be unwound."""

import asyncio
import gc
from contextlib import aclosing

import pytest

from orchestra.engine.functions import driver
from tests.functions.helpers import echo, result_of, start
from tests.helpers import DAY, HOUR, incident, notes, status


class NoProblems(Exception):
    def __len__(self):
        return 0


@pytest.mark.parametrize("kind", [SystemExit, asyncio.CancelledError, GeneratorExit, NoProblems])
@pytest.mark.parametrize("way", ["await", "all", "start"])
def test_any_exception_opens_an_incident(flow, workflows, kind, way):
    step = echo(flow, background=True)

    async def fail():
        raise kind

    async def main(ctx):
        await ctx.run(step, 1)
        if way == "start":
            ctx.start(fail())
            await ctx.sleep(DAY)
        await (fail() if way == "await" else ctx.all([fail()]))

    instance = start(flow, main)
    workflows.drain()
    assert incident(instance).message == kind.__name__


def test_a_server_that_ends_the_request_opens_no_incident(flow, workflows):
    async def main(ctx):
        raise SystemExit

    with pytest.raises(SystemExit):
        start(flow, main)


def paging(flow, is_closed):
    step = echo(flow)

    async def main(ctx):
        async def pages():
            try:
                yield await ctx.run(step, "page")
                yield await ctx.run(step, "another")
            finally:
                await ctx.run(step, "close")

        if is_closed:
            async with aclosing(pages()) as opened:
                return await anext(opened)
        return await anext(pages())

    return main


def test_an_async_generator_cleans_up_when_it_is_closed(flow, workflows):
    assert result_of(start(flow, paging(flow, is_closed=True))) == "page"
    assert notes() == ["page", "close"]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_call_in_a_generator_that_was_dropped_is_a_mistake(flow, workflows):
    instance = start(flow, paging(flow, is_closed=False))
    assert "aclosing" in incident(instance).message


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_loop_that_swallows_everything_hangs_no_process(flow, workflows):
    rounds, is_stubborn = [], [True]

    async def main(ctx):
        while is_stubborn and len(rounds) < 10_000:
            try:
                await ctx.sleep(HOUR)
                break
            except BaseException:
                rounds.append(None)

    instance = start(flow, main)
    driver.forget()
    assert len(rounds) < 10_000
    workflows.advance(HOUR)
    is_stubborn.clear()
    gc.collect()
    assert status(instance) == "completed"
