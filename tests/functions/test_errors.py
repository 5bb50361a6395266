"""Errors of calls, bugs in the function, and an operator's repairs."""

from dataclasses import dataclass

import pytest

from orchestra import Retry, Workflow, engine
from orchestra.exceptions import Conflict, InvalidInput, StepError, StepFailed
from tests.functions.helpers import echo, result_of, start
from tests.helpers import DAY, failing, fresh, incident, notes, signal, status, waiting
from tests.testapp.models import Note


@dataclass
class Receipt:
    number: int


def flaky(flow, errors, keys=None, **options):
    """Add a step that raises each of the errors in turn, and then succeeds."""

    def charge(ctx) -> Receipt:
        (keys if keys is not None else []).append(ctx.idempotency_key)
        if errors:
            raise errors.pop(0)
        return Receipt(1)

    return flow.step(charge, **options)


@pytest.mark.parametrize("background", [False, True])
def test_a_step_error_is_raised_at_the_await(flow, workflows, background):
    refuse = failing(flow, "refuse", StepError("declined", "No funds"), background=background)

    async def main(ctx):
        try:
            await ctx.run(refuse)
        except StepError as error:
            await ctx.sleep(DAY)
            return [error.code, error.message]

    instance = start(flow, main)
    workflows.advance(DAY)
    assert result_of(instance) == ["declined", "No funds"]


def test_a_failed_child_is_raised_at_the_await(flow, workflows):
    child = Workflow("child")
    child.begin.then(child.end("sold_out", error="sold_out"))
    call = flow.call("call", child)

    async def main(ctx):
        try:
            await ctx.ask(call)
        except StepError as error:
            return error.code

    instance = start(flow, main)
    workflows.drain()
    assert result_of(instance) == "sold_out"


def test_a_catcher_takes_an_error_that_gets_out(flow, workflows):
    refuse = failing(flow, "refuse", StepError("declined"), background=True)

    @flow.function
    async def main(ctx):
        await ctx.run(refuse)

    flow.begin.then(main).on_error("declined").then(flow.wait("caught"))
    instance = engine.start("w")
    workflows.drain()
    assert waiting(instance) == ["caught"]


def test_retrying_an_error_that_got_out_repeats_that_call_and_what_it_led_to(flow, workflows):
    step = echo(flow, background=True)
    charge = flaky(flow, [StepError("declined")], background=True)

    async def main(ctx):
        await ctx.run(step, "before")
        try:
            return (await ctx.run(charge)).number
        finally:
            await ctx.run(step, "finally")

    instance = start(flow, main)
    workflows.drain()
    assert incident(instance).kind == "uncaught_error"
    engine.retry(incident(instance))
    workflows.drain()
    assert result_of(instance) == 1
    assert notes() == ["before", "finally", "finally"]


def test_a_retry_keeps_the_finished_calls_beside_the_one_that_failed(flow, workflows):
    step = echo(flow, background=True)
    charge = flaky(flow, [StepError("declined")], background=True)
    wait = flow.wait("wait")

    async def main(ctx):
        await ctx.all([ctx.run(step, "beside"), ctx.run(charge), ctx.ask(wait)])

    instance = start(flow, main)
    workflows.drain()
    engine.retry(incident(instance))
    workflows.drain()
    signal(instance, "wait")
    assert result_of(instance) is None
    assert notes() == ["beside"]


def test_the_function_goes_on_once_a_steps_incident_is_repaired(flow, workflows):
    keys = []
    charge = flaky(flow, [OSError(), OSError()], keys, background=True, retry=Retry(2))

    async def main(ctx):
        return (await ctx.run(charge)).number

    instance = start(flow, main)
    workflows.advance(DAY)
    assert incident(instance).node == "charge"
    engine.retry(incident(instance))
    workflows.drain()
    assert result_of(instance) == 1
    assert keys == [keys[0]] * 3


def test_skipping_a_step_asks_for_its_result(flow, workflows):
    charge = flaky(flow, [OSError()], background=True, retry=Retry(1))

    async def main(ctx):
        return (await ctx.run(charge)).number

    instance = start(flow, main)
    workflows.drain()
    with pytest.raises(InvalidInput, match="waits for the result of 'charge'"):
        engine.skip(incident(instance))
    with pytest.raises(InvalidInput, match=r"result\.number"):
        engine.skip(incident(instance), result={"number": "many"})
    stopped = incident(instance)
    engine.skip(stopped, result={"number": 7})
    workflows.drain()
    assert result_of(instance) == 7
    with pytest.raises(Conflict):
        engine.skip(stopped, result={"number": 8})


def test_a_skip_that_comes_after_a_retry_is_a_conflict_and_asks_for_no_result(flow, workflows):
    charge = flaky(flow, [OSError()], background=True, retry=Retry(1))

    async def main(ctx):
        return (await ctx.run(charge)).number

    instance = start(flow, main)
    workflows.drain()
    engine.retry(stopped := incident(instance))
    with pytest.raises(Conflict):
        engine.skip(stopped)


def test_skipping_a_task_asks_for_its_outcome(flow, workflows):
    review = flow.task("review", users=lambda ctx: 1 / 0, outcomes=["yes", "no"])

    async def main(ctx):
        return (await ctx.ask(review)).outcome

    instance = start(flow, main)
    with pytest.raises(InvalidInput, match="waits for an outcome"):
        engine.skip(incident(instance))
    with pytest.raises(InvalidInput, match="has no outcome 'noo'"):
        engine.skip(incident(instance), variables={"outcome": "noo"})
    engine.skip(incident(instance), variables={"outcome": "no"})
    assert result_of(instance) == "no"


def test_only_a_call_takes_a_result_or_a_call_number(flow, workflows):
    flow.begin.then(failing(flow, "plain"))
    instance = engine.start("w")
    with pytest.raises(InvalidInput, match="no call of a function"):
        engine.skip(incident(instance), result=1)
    with pytest.raises(InvalidInput, match="no function"):
        engine.retry(incident(instance), from_call=1)


@pytest.mark.parametrize("is_caught", [True, False])
def test_a_step_that_fails_its_instance_is_raised_first(flow, workflows, is_caught):
    charge = flaky(flow, [OSError("down")], background=True, retry=Retry(1), on_failure="fail")

    async def main(ctx):
        try:
            return (await ctx.run(charge)).number
        except StepFailed as error:
            if not is_caught:
                raise
            return str(error)

    instance = start(flow, main)
    workflows.drain()
    if is_caught:
        assert "down" in result_of(instance)
        return
    assert status(instance) == "failed"
    successor = engine.redrive(instance)
    workflows.drain()
    assert result_of(successor) == 1


def test_a_bug_opens_an_incident_and_a_retry_after_the_fix_repeats_nothing(flow, workflows):
    step, divisors = echo(flow, background=True), [0]

    async def main(ctx):
        return await ctx.run(step, 6) / divisors[0]

    instance = start(flow, main)
    workflows.drain()
    assert "ZeroDivisionError" in incident(instance).message
    assert "divisors[0]" in incident(instance).traceback
    divisors[0] = 2
    engine.retry(incident(instance))
    workflows.drain()
    assert result_of(instance) == 3
    assert notes() == ["6"]


def test_retrying_from_a_call_makes_it_anew_and_keeps_its_compensation_owed(flow, workflows):
    keys, wait = [], flow.wait("wait")

    @flow.step(compensate=lambda ctx: Note.objects.create(text=f"undo {ctx.result}") and None)
    def book(ctx):
        keys.append(ctx.idempotency_key)
        return len(keys)

    async def main(ctx):
        first, second = await ctx.run(book), await ctx.run(book)
        assert second != 2
        ctx.set(booked=[first, second])
        await ctx.ask(wait)

    instance = start(flow, main)
    with pytest.raises(InvalidInput, match="has no call 3"):
        engine.retry(incident(instance), from_call=3)
    engine.retry(incident(instance), from_call=2)
    assert fresh(instance).variables["booked"] == [1, 3]
    assert len(set(keys)) == 3
    engine.cancel(instance)
    workflows.drain()
    assert notes() == ["undo 3", "undo 2", "undo 1"]


def test_retrying_a_steps_incident_from_an_earlier_call(flow, workflows):
    numbers = iter([0, 2])
    fetch = flow.step(lambda ctx: next(numbers), id="fetch")
    divide = flow.step(lambda ctx, by: 6 / by, id="divide", background=True, retry=Retry(1))

    async def main(ctx):
        return await ctx.run(divide, await ctx.run(fetch))

    instance = start(flow, main)
    workflows.drain()
    engine.retry(incident(instance), from_call=1)
    workflows.drain()
    assert result_of(instance) == 3


def test_cancelling_a_calls_branch_stops_its_function(flow, workflows):
    broken, step = failing(flow, "broken"), echo(flow)

    async def main(ctx):
        try:
            await ctx.run(broken)
        finally:
            await ctx.run(step, "finally")

    instance = start(flow, main)
    engine.cancel_branch(incident(instance))
    workflows.drain()
    assert notes() == ["finally"]
    assert status(instance) == "cancelled"


def test_no_secret_is_shown_in_an_incident(flow, workflows):
    fetch = flow.step(lambda ctx: {"api_key": "sesame-1234"}, id="fetch")

    @flow.step(background=True, retry=Retry(1))
    def use(ctx, credential):
        raise OSError(f"Refused {credential}")

    async def main(ctx):
        await ctx.run(use, (await ctx.run(fetch))["api_key"])

    instance = start(flow, main)
    workflows.drain()
    stopped = incident(instance)
    assert "Refused" in stopped.message
    assert "sesame" not in stopped.message + stopped.traceback + stopped.token._notes.preview
    assert "sesame" not in str(list(instance.events.values_list("data")))
