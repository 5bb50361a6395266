"""Each mistake gets an error that names the line and the remedy."""

import asyncio
import random
import re
import time
import uuid
from dataclasses import dataclass

import pytest
from django.db import transaction
from django.utils import timezone

from orchestra import Workflow, engine
from orchestra.definition.function_context import Answer
from orchestra.exceptions import DefinitionError
from orchestra.testing import Driver
from tests.database import ALIAS
from tests.functions.helpers import echo, result_of, start
from tests.helpers import DAY, incident, notes
from tests.testapp.models import Note


async def never_awaits(ctx, step):
    ctx.run(step, 1)
    await ctx.sleep(DAY)


async def keeps_a_call_and_never_awaits_it(ctx, step):
    call = ctx.run(step, 1)  # noqa: F841


async def queries(ctx, step):
    Note.objects.count()


async def queries_and_swallows_the_error(ctx, step):
    try:
        Note.objects.create(text="written")
    except Exception:
        await ctx.run(step, 1)


async def queries_the_async_way(ctx, step):
    await Note.objects.acreate(text="written")


async def sleeps_with_asyncio(ctx, step):
    await asyncio.sleep(1)


async def yields_to_asyncio(ctx, step):
    await asyncio.sleep(0)


async def gathers_with_asyncio(ctx, step):
    await asyncio.gather(ctx.run(step, 1), ctx.run(step, 2))


async def passes_what_cannot_be_stored(ctx, step):
    await ctx.run(step, object())


async def passes_too_much(ctx, step):
    await ctx.run(step, 1, 2)


async def runs_a_plain_function(ctx, step):
    await ctx.run(print)


async def runs_a_step_of_another_workflow(ctx, step):
    await ctx.run(step.elsewhere, 1)


async def calls_a_step_directly(ctx, step):
    step(ctx, 1)


async def gives_all_its_calls_one_by_one(ctx, step):
    await ctx.all(ctx.run(step, 1), ctx.run(step, 2))


async def asks_a_step(ctx, step):
    await ctx.ask(step)


async def sleeps_for_a_number(ctx, step):
    await ctx.sleep("soon")


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (never_awaits, "never awaited. Await it"),
        (keeps_a_call_and_never_awaits_it, "never awaited. Await it"),
        (queries, "runs a query. Move that into a step"),
        (queries_and_swallows_the_error, "runs a query. Move that into a step"),
        (queries_the_async_way, "Move that into a step"),
        (sleeps_with_asyncio, "use ctx.sleep"),
        (yields_to_asyncio, "use ctx.sleep"),
        (gathers_with_asyncio, "ctx.all"),
        (passes_what_cannot_be_stored, "value is of type object"),
        (passes_too_much, "too many positional arguments"),
        (runs_a_plain_function, "@flow.step"),
        (runs_a_step_of_another_workflow, "flow.call"),
        (calls_a_step_directly, "Use `await ctx.run("),
        (gives_all_its_calls_one_by_one, "one list of calls"),
        (asks_a_step, "Use ctx.run"),
        (sleeps_for_a_number, "'soon'"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_mistake_names_its_line_and_the_remedy(flow, workflows, mistake, remedy):
    step = echo(flow)
    step.elsewhere = echo(Workflow("other"))

    async def main(ctx):
        await mistake(ctx, step)

    message = incident(start(flow, main)).message
    assert remedy in message
    line = int(re.search(r"functions/test_mistakes.py:(\d+)", message)[1])
    assert 0 < line - mistake.__code__.co_firstlineno <= 2
    assert notes() == []


def test_a_function_that_looks_for_the_subject_is_told_where_it_is(flow, workflows):
    async def main(ctx):
        return ctx.subject

    assert "Read it in a step" in incident(start(flow, main)).message


def test_a_misspelt_field_of_an_answer_gets_the_forms_fields_too():
    with pytest.raises(AttributeError, match="'supplier'"):
        Answer(outcome="order", data={"supplier": "acme"}).suplier  # noqa: B018


def test_awaiting_inside_a_transaction_is_a_mistake(flow, workflows):
    async def main(ctx):
        with transaction.atomic(using=ALIAS):
            await ctx.sleep(DAY)

    assert "into a step" in incident(start(flow, main)).message


def test_a_result_that_cannot_be_stored_is_a_bad_value(flow, workflows):
    async def main(ctx):
        return {1, 2}

    assert incident(start(flow, main)).kind == "bad_value"


def test_a_dataclass_that_would_not_come_back_equal_is_a_bad_value(flow, workflows):
    @dataclass
    class Vague:
        value: object

    @flow.step
    def make(ctx) -> Vague:
        return Vague((1, 2))

    async def main(ctx):
        await ctx.run(make)

    stopped = incident(start(flow, main))
    assert stopped.kind == "bad_value"
    assert "would not come back equal" in stopped.message


def test_the_check_refuses_a_called_node_that_has_flows(flow, db):
    step = echo(flow)

    @flow.function
    async def main(ctx):
        await ctx.run(step, 1)

    flow.begin.then(main).then(step)
    with pytest.raises(DefinitionError, match="'echo' has flows or catchers"):
        engine.start("w")


def test_the_check_refuses_a_function_that_is_not_async(flow, db):
    with pytest.raises(DefinitionError, match="async def"):
        start(flow, lambda ctx: None)


@pytest.mark.parametrize("source", [timezone.now, time.time, random.random, uuid.uuid4])
def test_the_clock_and_chance_fail_in_a_test(flow, db, source):
    step = echo(flow)

    async def main(ctx):
        await ctx.run(step, source())

    with pytest.raises(AssertionError, match=r"test_mistakes.py:\d+. Use ctx.now"), Driver():
        start(flow, main)
    assert notes() == []


def test_a_stub_takes_the_steps_arguments_and_gives_its_types(flow, workflows):
    @dataclass
    class Reply:
        text: str

    @flow.step(background=True)
    async def ask_model(ctx, question: str) -> Reply:
        raise NotImplementedError

    async def main(ctx):
        return (await ctx.run(ask_model, "Why?")).text

    instance = start(flow, main)
    stub = workflows.stub(ask_model, returns=Reply("Because."))
    workflows.drain()
    assert result_of(instance) == "Because."
    assert stub.call_args.args[1:] == ("Why?",)


def test_the_check_finds_a_helper_that_is_never_awaited(flow, db):
    step = echo(flow)

    async def charge(ctx):
        await ctx.run(step, 1)

    async def check_out(ctx):
        charge(ctx)

    async def main(ctx):
        await check_out(ctx)

    line = check_out.__code__.co_firstlineno + 1
    with pytest.raises(DefinitionError, match=rf"charge\(\) at .*py:{line}, and never awaits"):
        start(flow, main)
