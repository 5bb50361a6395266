"""Cancels, deadlines and withdrawals, and what a function's `finally` then does."""

import gc

from orchestra import Retry, Workflow, engine
from orchestra.engine.functions import driver
from orchestra.exceptions import Cancelled
from tests.functions.helpers import echo, start
from tests.helpers import (
    DAY,
    HOUR,
    ending,
    failing,
    fresh,
    incident,
    notes,
    noting,
    signal,
    waiting,
)
from tests.testapp.models import Note


def tidy_after(flow, work=None, tidying=None):
    """Make a function that waits, and notes why it was stopped."""
    step = echo(flow, background=True)
    work = work or flow.task("work")

    async def main(ctx):
        try:
            await ctx.ask(work)
        except Cancelled as stop:
            await ctx.run(step, stop.cause)
            if tidying:
                await ctx.ask(tidying)
            raise

    return main


def test_a_function_cleans_up_before_compensations_and_the_cleanup_branch(flow, workflows):
    book = noting(flow, "book", compensate=lambda ctx: Note.objects.create(text="undo") and None)
    flow.cleanup.then(noting(flow, "cleanup"))
    waits = tidy_after(flow)

    async def main(ctx):
        await ctx.run(book)
        await waits(ctx)

    instance = start(flow, main)
    engine.cancel(instance)
    assert instance.tasks.get().status == "cancelled"
    workflows.drain()
    assert notes() == ["book", "cancel", "undo", "cleanup"]
    assert ending(instance) == ("cancelled", "completed")


def test_swallowing_the_stop_changes_no_ending(flow, workflows):
    @flow.function
    async def main(ctx):
        try:
            await ctx.sleep(DAY)
        except Cancelled:
            return {"swallowed": True}

    flow.begin.then(main).then(noting(flow, "after"))
    instance = engine.start("w")
    engine.cancel(instance)
    workflows.drain()
    assert ending(instance)[0] == "cancelled"
    assert notes() == []
    assert "swallowed" not in fresh(instance).variables


def test_terminating_raises_nothing(flow, workflows):
    instance = start(flow, tidy_after(flow))
    engine.terminate(instance)
    workflows.drain()
    assert notes() == []


def test_a_deadline_enters_the_cleanup_once_and_the_ending_stays(flow, workflows):
    main = tidy_after(flow, tidying=flow.wait("tidying"))
    instance = start(flow, main, timeout=3 * HOUR, cleanup_allowance=HOUR)
    workflows.advance(2.5 * HOUR)
    engine.cancel(instance)
    signal(instance, "tidying")
    workflows.drain()
    assert notes() == ["timeout"]
    assert ending(instance) == ("timed_out", "completed")


def test_nothing_extends_the_time_of_a_cleanup(flow, workflows):
    main = tidy_after(flow, tidying=flow.wait("tidying"))
    instance = start(flow, main, timeout=3 * HOUR, cleanup_allowance=HOUR)
    workflows.advance(DAY)
    assert ending(instance) == ("timed_out", "expired")
    assert fresh(instance).ended_at == instance.created_at + 3 * HOUR


def test_a_cleanup_that_had_no_time_is_expired(flow, workflows):
    instance = start(flow, tidy_after(flow), timeout=HOUR)
    workflows.advance(DAY)
    assert notes() == []
    assert ending(instance) == ("timed_out", "expired")


def test_a_child_is_cancelled_and_not_timed_out(flow, workflows):
    child = Workflow("child")
    child.begin.then(child.wait("wait"))
    main = tidy_after(flow, flow.call("call", child))
    instance = start(flow, main, timeout=3 * HOUR, cleanup_allowance=HOUR)
    workflows.advance(DAY)
    assert instance.children.get().status == "cancelled"
    assert ending(instance) == ("timed_out", "completed")


def test_a_withdrawn_function_finishes_beside_the_flow(flow, workflows):
    main = flow.function(tidy_after(flow, tidying=flow.wait("tidying")))
    flow.begin.then(main).after(HOUR).then(noting(flow, "late")).then(flow.end("gave_up"))
    instance = engine.start("w")
    workflows.advance(HOUR)
    assert sorted(notes()) == ["late", "withdrawn"]
    assert waiting(instance) == ["tidying"]
    signal(instance, "tidying")
    assert (fresh(instance).status, fresh(instance).end_node) == ("completed", "gave_up")


def test_a_cancel_does_not_stop_a_withdrawn_function_again(flow, workflows):
    main = flow.function(tidy_after(flow, tidying=flow.wait("tidying")))
    flow.begin.then(main).after(HOUR).then(flow.wait("late"))
    instance = engine.start("w")
    workflows.advance(HOUR)
    engine.cancel(instance)
    workflows.drain()
    assert waiting(instance) == ["tidying"]
    signal(instance, "tidying")
    assert notes() == ["withdrawn"]
    assert ending(instance) == ("cancelled", "completed")


def test_a_failure_elsewhere_is_the_cause(flow, workflows):
    broken = failing(flow, "broken", background=True, retry=Retry(1), on_failure="fail")
    flow.begin.then(flow.function(tidy_after(flow)), broken)
    instance = engine.start("w")
    workflows.drain()
    assert notes() == ["failure"]
    assert ending(instance) == ("failed", "completed")


def test_a_bug_in_the_cleanup_is_an_incident_to_repair(flow, workflows):
    step, divisors = echo(flow), [0]

    async def main(ctx):
        try:
            await ctx.sleep(DAY)
        finally:
            await ctx.run(step, 4 // divisors[0])

    instance = start(flow, main, timeout=3 * HOUR, cleanup_allowance=HOUR)
    workflows.advance(2 * HOUR)
    divisors[0] = 2
    engine.retry(incident(instance))
    workflows.drain()
    assert notes() == ["2"]
    assert ending(instance) == ("timed_out", "completed")


def test_setting_a_function_aside_has_no_effect(flow, workflows):
    step, leaked = echo(flow), []

    async def main(ctx):
        try:
            await ctx.sleep(DAY)
        finally:
            try:
                ctx.set(closed=True)
                await ctx.run(step, "finally")
            finally:
                Note.objects.create(text="query")
                leaked.append(True)

    instance = start(flow, main)
    driver.forget()
    gc.collect()
    assert notes() == leaked == []
    assert "closed" not in fresh(instance).variables
