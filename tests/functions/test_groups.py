"""`all`, `first` and `start`."""

import pytest

from orchestra import engine
from orchestra.exceptions import Cancelled, StepError
from orchestra.models import Message
from tests.functions.helpers import echo, result_of, start
from tests.helpers import DAY, HOUR, complete, failing, incident, notes, signal, status, waiting


@pytest.mark.parametrize("count", [0, 3, 30])
def test_all_gives_results_in_the_order_of_the_calls(flow, workflows, count):
    step = echo(flow, background=True)

    async def main(ctx):
        return await ctx.all(ctx.run(step, number) for number in range(count))

    instance = start(flow, main)
    assert waiting(instance) == ["echo"] * count
    workflows.drain()
    assert result_of(instance) == list(range(count))


def test_coroutines_go_on_apart_whichever_is_answered_first(flow, workflows):
    step, a, b = echo(flow), flow.wait("a"), flow.wait("b")

    async def main(ctx):
        async def branch(wait):
            return await ctx.run(step, (await ctx.ask(wait)).said)

        return await ctx.all([branch(a), branch(b)])

    instance = start(flow, main)
    signal(instance, "b", said="second")
    assert notes() == ["second"]
    signal(instance, "a", said="first")
    assert result_of(instance) == ["first", "second"]


def test_an_error_in_all_withdraws_the_rest(flow, workflows):
    refuse = failing(flow, "refuse", StepError("no"), background=True)
    review, wait = flow.task("review"), flow.wait("wait")

    async def main(ctx):
        try:
            await ctx.all([ctx.ask(review), ctx.run(refuse)])
        except StepError:
            await ctx.ask(wait)

    instance = start(flow, main)
    workflows.drain()
    assert waiting(instance) == ["wait"]
    assert instance.tasks.get().status == "cancelled"


@pytest.mark.parametrize("is_answered", [True, False])
def test_first_gives_the_winner_and_withdraws_the_loser(flow, workflows, is_answered):
    review, wait = flow.task("review", outcomes=["yes"]), flow.wait("wait")

    async def main(ctx):
        position, answer = await ctx.first(ctx.ask(review), ctx.sleep(DAY))
        await ctx.ask(wait)
        return [position, answer and answer.outcome]

    instance = start(flow, main)
    if is_answered:
        complete(instance, "review")
    workflows.advance(2 * DAY)
    assert waiting(instance) == ["wait"]
    signal(instance, "wait")
    assert result_of(instance) == ([0, "yes"] if is_answered else [1, None])


@pytest.mark.parametrize("in_a_coroutine", [False, True])
def test_a_receive_that_loses_consumes_nothing(flow, workflows, in_a_coroutine):
    async def main(ctx):
        async def receive(name):
            return await ctx.receive(name)

        await ctx.sleep(HOUR)
        make = receive if in_a_coroutine else ctx.receive
        return (await ctx.first(make("a"), make("b")))[0]

    instance = start(flow, main)
    engine.send("a")
    engine.send("b")
    workflows.advance(HOUR)
    assert Message.objects.get(status="kept").name == "ba"[result_of(instance)]


def test_a_loser_cleans_up_before_the_function_goes_on(flow, workflows):
    step = echo(flow, background=True)

    async def main(ctx):
        async def slow():
            try:
                await ctx.sleep(DAY)
            except Cancelled as stop:
                await ctx.run(step, stop.cause)
                raise

        await ctx.first(slow(), ctx.sleep(HOUR))
        await ctx.run(step, "after")

    start(flow, main)
    workflows.advance(DAY)
    assert notes() == ["withdrawn", "after"]


def test_a_started_task_outlasts_each_reminder(flow, workflows):
    review, remind = flow.task("review", outcomes=["yes"]), echo(flow)

    async def main(ctx):
        answer = ctx.start(ctx.ask(review))
        while (await ctx.first(answer, ctx.sleep(DAY)))[0] == 1:
            await ctx.run(remind, "reminder")
        return (await answer).outcome

    instance = start(flow, main)
    workflows.advance(2 * DAY)
    complete(instance, "review")
    workflows.advance(2 * DAY)
    assert result_of(instance) == "yes"
    assert notes() == ["reminder"] * 2
    assert instance.tasks.count() == 1


def test_what_is_still_open_is_withdrawn_when_the_function_returns(flow, workflows):
    review = flow.task("review")

    async def main(ctx):
        ctx.start(ctx.ask(review))
        await ctx.sleep(HOUR)

    instance = start(flow, main)
    workflows.advance(HOUR)
    assert status(instance) == "completed"
    assert instance.tasks.get().status == "cancelled"


def test_the_error_of_a_started_call_is_not_lost(flow, workflows):
    refuse = failing(flow, "refuse", StepError("declined"))

    async def main(ctx):
        ctx.start(ctx.run(refuse))
        await ctx.sleep(HOUR)

    instance = start(flow, main)
    workflows.advance(HOUR)
    assert "declined" in incident(instance).message
