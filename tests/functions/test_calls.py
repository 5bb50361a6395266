"""Each kind of call, and the values that pass through them."""

from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone
from pydantic import BaseModel

from orchestra import ForEach, Workflow, engine
from orchestra.engine.functions import run
from orchestra.exceptions import InvalidInput
from orchestra.models import Instance, Message, Token
from orchestra.reading.narration.subjects import descriptions_of
from tests.factories import UserFactory
from tests.functions.helpers import echo, result_of, start
from tests.helpers import DAY, HOUR, complete, decide, fresh, incident, notes, signal, status


@dataclass
class Turn:
    role: str
    text: str


class Reply(BaseModel):
    turns: list[Turn]
    cost: Decimal


@pytest.mark.parametrize("background", [False, True])
def test_a_loop_runs_each_step_once_and_returns_a_result(flow, workflows, background):
    step = echo(flow, background=background)

    async def main(ctx, count: int):
        return [await ctx.run(step, number) for number in range(count)]

    instance = start(flow, main, variables={"count": "3"})
    assert status(instance) == ("running" if background else "completed")
    workflows.drain()
    assert result_of(instance) == [0, 1, 2]
    assert notes() == ["0", "1", "2"]


def test_a_calls_result_sets_no_variable(flow, workflows):
    step = echo(flow)

    async def main(ctx):
        await ctx.run(step, {"amount": 5})

    assert "amount" not in fresh(start(flow, main)).variables


def test_an_async_step_is_awaited(flow, workflows):
    @flow.step(background=True)
    async def double(ctx, number, *, times=2):
        return number * times

    async def main(ctx):
        return [await ctx.run(double, 4), await ctx.run(double, number=4, times=3)]

    instance = start(flow, main)
    workflows.drain()
    assert result_of(instance) == [8, 12]


@pytest.mark.parametrize(
    ("variables", "cause"), [({}, "no variable 'count'"), ({"count": "x"}, "count")]
)
def test_a_start_is_refused_if_the_parameters_do_not_fit(flow, workflows, variables, cause):
    async def main(ctx, count: int): ...

    with pytest.raises(InvalidInput, match=cause):
        start(flow, main, variables=variables)
    assert not Instance.objects.exists()


def test_parameters_are_read_once(flow, workflows):
    wait = flow.wait("wait")

    async def main(ctx, count: int):
        await ctx.ask(wait)
        return count

    instance = start(flow, main, variables={"count": 1})
    engine.set_variables(instance, {"count": 2})
    signal(instance, "wait")
    workflows.drain()
    assert result_of(instance) == 1


@pytest.mark.parametrize("background", [False, True])
def test_dataclasses_and_models_come_back_as_themselves(flow, workflows, background):
    @flow.step(background=background)
    def answer(ctx, transcript: list[Turn]) -> Reply:
        return Reply(turns=[*transcript, Turn("model", transcript[0].text)], cost=Decimal("0.10"))

    async def main(ctx):
        reply = await ctx.run(answer, [Turn("user", "hi")])
        await ctx.sleep(DAY)
        return [reply.turns[1] == Turn("model", "hi"), reply.cost]

    instance = start(flow, main)
    workflows.advance(DAY)
    assert result_of(instance) == [True, Decimal("0.10")]


def test_a_step_cannot_change_what_the_function_holds(flow, workflows):
    @flow.step
    def spoil(ctx, items):
        items.append("spoilt")

    async def main(ctx):
        items = ["kept"]
        await ctx.run(spoil, items)
        return items

    assert result_of(start(flow, main)) == ["kept"]


def test_large_arguments_reach_a_background_step_and_are_not_stored(flow, workflows):
    @flow.step(background=True)
    def measure(ctx, transcript: list[Turn]) -> int:
        return sum(len(turn.text) for turn in transcript)

    async def main(ctx):
        transcript, sizes = [], []
        for round in range(4):
            transcript.append(Turn("user", "x" * 3_000))
            transcript[0].text += "y" * round  # An item that is changed in place counts too.
            sizes.append(await ctx.run(measure, transcript))
        return sizes

    instance = start(flow, main)
    workflows.drain()
    assert result_of(instance) == [3_000, 6_001, 9_003, 12_006]
    assert sum(len(str(memo)) for memo in Token.objects.values_list("memo", flat=True)) < 8_000


def test_a_task_gives_its_outcome_and_its_data(flow, workflows, manager):
    review = flow.task("review", groups=["managers"], outcomes=["yes", "no"], description="${sum}?")

    async def main(ctx):
        answer = await ctx.ask(review, sum=12)
        return [answer.outcome, answer.remark]

    instance = start(flow, main)
    assert list(descriptions_of([instance.tasks.get()]).values()) == ["12?"]
    workflows.assert_waiting_at(instance, review)
    decide(manager, "no", remark="Too much")
    workflows.drain()
    assert result_of(instance) == ["no", "Too much"]
    assert "remark" not in fresh(instance).variables


def test_an_approval_gives_its_outcome(flow, workflows, manager, user):
    approval = flow.approval(
        "approval", approvers=[manager, user], requester=repr(UserFactory().pk)
    )

    async def main(ctx):
        return [(await ctx.ask(approval)).outcome for _ in range(2)]

    instance = start(flow, main)
    for person, outcome in [(manager, "approve"), (user, "approve"), (manager, "reject")]:
        decide(person, outcome)
    workflows.drain()
    assert result_of(instance) == ["approve", "reject"]


def test_a_child_gives_its_variables(flow, workflows):
    child = Workflow("child")
    child.begin.then(child.assign("double", {"doubled": "number * 2"})).then(child.end("done"))
    call = flow.call("call", child, inputs={"number": "number"}, outputs="all")

    async def main(ctx):
        answer = await ctx.ask(call, number=4)
        return answer.doubled

    instance = start(flow, main)
    workflows.drain()
    assert result_of(instance) == 8


def test_an_external_step_gives_its_variables(flow, workflows):
    scan = flow.external("scan", topic="scans", inputs={"file": "file"})

    async def main(ctx):
        return (await ctx.ask(scan, file="a.pdf")).pages

    instance = start(flow, main)
    assert workflows.answer("scans", returns={"pages": 3}) == {"file": "a.pdf"}
    assert result_of(instance) == 3


def test_a_for_each_gives_its_results(flow, workflows):
    each = flow.step(lambda ctx: ctx.variables["item"] + 1, id="each", for_each=ForEach("items"))

    async def main(ctx):
        return (await ctx.ask(each, items=[1, 2])).results

    assert result_of(start(flow, main)) == [2, 3]


def test_sleeps_end_on_time_and_move_the_functions_clock(flow, workflows):
    began = timezone.now()

    async def main(ctx):
        times = [ctx.now()]
        await ctx.sleep(DAY)
        times.append(ctx.now())
        await ctx.sleep(times[0] + 3 * DAY)
        return [*times, ctx.now()]

    instance = start(flow, main)
    workflows.advance(3 * DAY - timedelta(seconds=1))
    assert status(instance) == "running"
    workflows.advance(seconds=1)
    assert result_of(instance) == [began, began + DAY, began + 3 * DAY]


def test_messages_are_taken_in_order_and_once_each(flow, workflows):
    async def main(ctx):
        await ctx.sleep(HOUR)
        return [(await ctx.receive("said", key=7)).text for _ in range(3)]

    instance = start(flow, main)
    engine.send("said", key=7, variables={"text": "a"})
    engine.send("said", key=8, variables={"text": "for another"})
    engine.send("said", key=7, variables={"text": "b"})
    workflows.advance(HOUR)
    engine.send("said", key=7, variables={"text": "c"})
    workflows.drain()
    assert result_of(instance) == ["a", "b", "c"]
    assert "text" not in fresh(instance).variables


def test_a_message_keeps_its_time_while_the_instance_is_suspended(flow, workflows):
    async def main(ctx):
        return (await ctx.receive("said")).text

    instance = start(flow, main)
    engine.suspend(instance)
    engine.send("said", variables={"text": "a"}, ttl=DAY)
    workflows.advance(2 * DAY)
    engine.resume(instance)
    workflows.drain()
    assert result_of(instance) == "a"
    assert Message.objects.get().status == "delivered"


def test_random_numbers_outlast_a_replay_and_differ_between_instances(flow, workflows):
    step = echo(flow, background=True)

    async def main(ctx):
        number = ctx.random.random()
        return [number, await ctx.run(step, number)]

    one, other = start(flow, main), engine.start("w")
    workflows.drain()
    assert len({*result_of(one), *result_of(other)}) == 2


def test_a_replay_sets_no_variable_again(flow, workflows):
    wait = flow.wait("wait")

    async def main(ctx):
        ctx.set(phase="waiting")
        await ctx.ask(wait)
        await ctx.ask(wait)

    instance = start(flow, main)
    assert fresh(instance).variables["phase"] == "waiting"
    engine.set_variables(instance, {"phase": "corrected"})
    signal(instance, "wait")
    workflows.drain()
    assert fresh(instance).variables["phase"] == "corrected"


def test_continuing_as_new_starts_a_successor_with_an_empty_record(flow, workflows):
    step = echo(flow)

    async def main(ctx, round: int):
        await ctx.run(step, round)
        await ctx.sleep(DAY)
        if round < 3:
            ctx.continue_as_new(round=round + 1)
        return round

    instance = start(flow, main, variables={"round": 1})
    workflows.advance(3 * DAY)
    assert status(instance) == "continued"
    assert result_of(fresh(instance).successor.successor) == 3
    assert notes() == ["1", "2", "3"]


def test_too_many_calls_point_to_continue_as_new(flow, workflows, monkeypatch):
    monkeypatch.setattr(run, "MAX_CALLS", 5)
    step = echo(flow, background=True)

    async def main(ctx):
        while True:
            await ctx.run(step, 1)

    instance = start(flow, main)
    workflows.drain()
    assert "continue_as_new" in incident(instance).message
    assert len(notes()) == 5


def test_a_function_is_a_node_among_others(flow, workflows):
    step = echo(flow, background=True)

    @flow.function(for_each=ForEach("numbers", item="number"), into="squares")
    async def square(ctx, number: int):
        return await ctx.run(step, number * number)

    flow.begin.then(flow.task("before")).then(square).then(flow.task("after"))
    instance = engine.start("w")
    complete(instance, "before", numbers=[1, 2, 3])
    workflows.drain()
    workflows.assert_waiting_at(instance, "after")
    assert fresh(instance).variables["squares"] == [1, 4, 9]


def test_each_visit_of_a_loop_has_a_record_of_its_own(flow, workflows):
    step = echo(flow, background=True)

    @flow.function
    async def count(ctx, n: int = 0):
        return {"n": await ctx.run(step, n + 1)}

    flow.begin.then(count)
    count.when("n < 3").then(count)
    count.otherwise().then(flow.end("done"))
    instance = engine.start("w")
    workflows.drain()
    assert notes() == ["1", "2", "3"]
    assert status(instance) == "completed"


def test_a_long_run_of_inline_steps_ends(flow, workflows):
    step = flow.step(lambda ctx, number: number + 1, id="step")

    async def main(ctx):
        number = 0
        while number < 120:
            number = await ctx.run(step, number)
        return number

    instance = start(flow, main)
    workflows.drain()
    assert result_of(instance) == 120


@dataclass
class Progress:
    rounds: int


def test_a_parameter_can_be_given_as_a_dataclass_to_start_and_to_a_successor(flow, workflows):
    async def main(ctx, progress: Progress):
        if progress.rounds < 2:
            ctx.continue_as_new(progress=Progress(progress.rounds + 1))
        return progress.rounds

    start(flow, main, variables={"progress": Progress(1)})
    workflows.drain()
    assert result_of(Instance.objects.latest("pk")) == 2


def test_an_item_of_a_long_list_that_changes_to_an_equal_value_reaches_the_step(flow, workflows):
    first_flag = flow.step(lambda ctx, items: repr(items[0]["flag"]), id="first_flag")

    async def main(ctx):
        items = [{"flag": 1, "text": "x" * 5_000}]
        before = await ctx.run(first_flag, items)
        items[0]["flag"] = True
        return [before, await ctx.run(first_flag, items)]

    assert result_of(start(flow, main)) == ["1", "True"]
