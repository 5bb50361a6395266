from dataclasses import dataclass, field
from unittest.mock import Mock

import pytest

from orchestra import Workflow, engine
from orchestra.exceptions import InvalidInput
from tests.helpers import complete, ending, fresh, notes, noting, signal, status

pytestmark = pytest.mark.django_db


@dataclass
class Turn:
    role: str
    text: str


@dataclass
class ToolCall:
    name: str


@dataclass
class Reply:
    text: str = ""
    refund: int = 0
    tools: list[ToolCall] = field(default_factory=list)


def test_every_block(page, workflows):
    a_conversation(page, workflows)
    a_daily_reminder(page, workflows)
    a_machine_is_returned_after_a_cancel(page, workflows)
    a_new_call_is_only_for_those_that_had_not_passed(page)
    page.assert_every_block_ran()


def a_conversation(page, workflows):
    def reply(transcript):
        if len(transcript) == 1:
            return Reply(refund=20, tools=[ToolCall("refund"), ToolCall("mail")])
        return Reply(" ".join(turn.text for turn in transcript[1:]))

    tools = Mock(use=Mock(side_effect=lambda call: Turn("tool", call.name)))
    types = {"Turn": Turn, "ToolCall": ToolCall, "Reply": Reply}
    page.run("FunctionContext", model=Mock(reply=reply), tools=tools, **types)
    with pytest.raises(InvalidInput):
        engine.start("support", variables={"question": 5})
    for outcome, answer in [("no", "Refused."), ("yes", "refund mail")]:
        instance = engine.start("support", variables={"question": "My money?"})
        workflows.drain()
        assert tools.use.call_count == 0
        complete(instance, "allow", outcome)
        workflows.drain()
        assert fresh(instance).variables["answer"] == answer


def a_daily_reminder(page, workflows):
    flow = Workflow("reminder")
    review, remind = flow.task("review"), noting(flow, "remind")

    @flow.function
    async def chase(ctx):
        await page.run_in_a_function("ctx.start", ctx=ctx, review=review, remind=remind)

    flow.begin.then(chase)
    instance = engine.start(flow)
    workflows.advance(days=2, hours=1)
    complete(instance, "review")
    workflows.advance(days=2)
    assert (notes(), status(instance)) == (["remind"] * 2, "completed")


def a_machine_is_returned_after_a_cancel(page, workflows):
    flow, returned = Workflow("build"), []
    steps = {
        "rent_machine": flow.step(lambda ctx: "m1", id="rent"),
        "build": flow.step(lambda ctx, machine: None, id="build", background=True),
        "return_machine": flow.step(lambda ctx, machine: returned.append(machine), id="return"),
    }

    @flow.function
    async def work(ctx):
        await page.run_in_a_function("rent_machine", ctx=ctx, **steps)

    flow.begin.then(work)
    instance = engine.start(flow)
    assert returned == []
    engine.cancel(instance)
    workflows.drain()
    assert (returned, ending(instance)) == (["m1"], ("cancelled", "completed"))


def a_new_call_is_only_for_those_that_had_not_passed(page):
    checked = []

    def deploy(*, with_the_check):
        flow = Workflow("order", replace=True)
        check = flow.step(lambda ctx, order: checked.append(order), id="check")
        pay, pack = flow.wait("pay"), flow.wait("pack")

        async def fulfil(ctx, order):
            await ctx.ask(pay)
            if with_the_check:
                await page.run_in_a_function("changed", ctx=ctx, check_for_fraud=check, order=order)
            await ctx.ask(pack)

        flow.begin.then(flow.function(fulfil))

    deploy(with_the_check=False)
    paid, unpaid = (engine.start("order", variables={"order": name}) for name in ("paid", "unpaid"))
    signal(paid, "pay")
    deploy(with_the_check=True)
    signal(unpaid, "pay")
    signal(paid, "pack")
    assert (checked, status(paid)) == (["unpaid"], "completed")
