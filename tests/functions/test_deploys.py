"""The deployed function is the one that runs, and a replay is compared with the record."""

from dataclasses import dataclass

import pytest

from orchestra import Workflow, engine
from orchestra.reading.health import doctor
from tests.database import ALIAS
from tests.functions.helpers import echo, result_of
from tests.helpers import DAY, complete, decide, incident, notes, signal, waiting


def deploy(*program, **task):
    """Deploy a function that runs a step for each text in `program`, and waits at each None."""
    flow = Workflow("w", replace=True)
    steps = {id: echo(flow, id) for id in sorted({line[0] for line in program if line} - {"?"})}
    wait = flow.wait("wait")
    review = flow.task("review", **task) if task else None

    @flow.function(into="result")
    async def main(ctx):
        results = []
        for line in program:
            if line is None:
                await ctx.ask(wait)
            elif line == "?":
                results.append((await ctx.ask(review)).outcome)
            elif "+" not in line or ctx.changed(line):
                results.append(await ctx.run(steps[line[0]], line))
        return results

    flow.begin.then(main)


def test_calls_that_are_yet_to_come_may_change_freely(workflows):
    deploy("a", None, "b")
    instance = engine.start("w")
    deploy("a", None, "c", "b2")
    assert list(doctor.errors(ALIAS)) == []
    signal(instance, "wait")
    workflows.drain()
    assert result_of(instance) == ["a", "c", "b2"]


def test_a_task_that_is_new_in_the_code_works_in_an_old_instance(workflows, manager):
    deploy(None)
    instance = engine.start("w")
    deploy(None, "?", groups=["managers"], outcomes=["yes", "no"], label="Refund")
    signal(instance, "wait")
    workflows.drain()
    assert instance.tasks.get().label == "Refund"
    decide(manager, "yes")
    workflows.drain()
    assert result_of(instance) == ["yes"]


def test_an_open_call_outlasts_a_migration(workflows):
    deploy("?", "a", outcomes=["yes"])
    instance = engine.start("w")
    deploy("?", "b", outcomes=["yes"])
    engine.migrate(instance)
    complete(instance, "review")
    workflows.drain()
    assert result_of(instance) == ["yes", "b"]


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (("c", "a", "b", None), "Call 1 was 'a', but functions/test_deploys.py:"),
        (("a", None), "Call 2 was 'b', but"),
        (("b", "a", None), "Call 1 was 'a', but"),
        (("a",), "Call 2 was 'b' at functions/test_deploys.py:"),
    ],
    ids=["inserted", "removed", "swapped", "cut short"],
)
def test_a_difference_waits_for_ten_minutes_and_nothing_is_lost(workflows, program, cause):
    deploy("a", "b", None, "d")
    instance = engine.start("w")
    deploy(*program)
    [error] = [error for error in doctor.errors(ALIAS) if "replay" in error]
    assert cause in error
    signal(instance, "wait")
    workflows.advance(minutes=9)
    assert not instance.incidents.exists()
    workflows.advance(DAY)
    assert incident(instance).kind == "deployment"
    assert cause in incident(instance).message
    assert instance.incidents.count() == 1
    deploy("a", "b", None, "d")
    engine.retry(incident(instance))
    workflows.drain()
    assert result_of(instance) == notes() == ["a", "b", "d"]


@dataclass
class Receipt:
    number: int


@dataclass
class Invoice:
    total: int


def deploy_with_types(parameter, result):
    flow = Workflow("w", replace=True)
    wait = flow.wait("wait")

    @flow.step
    def charge(ctx) -> result:
        return result(7)

    @flow.function(into="result")
    async def main(ctx, order: parameter):
        charged = await ctx.run(charge)
        await ctx.ask(wait)
        return type(charged).__name__

    flow.begin.then(main)


@pytest.mark.parametrize(
    ("types", "cause"),
    [((int, Receipt), "began with other parameters"), ((str, Invoice), "cannot be read now")],
    ids=["parameter", "result"],
)
def test_a_type_that_no_longer_fits_the_record_is_a_difference(workflows, types, cause):
    deploy_with_types(str, Receipt)
    instance = engine.start("w", variables={"order": "A-1"})
    deploy_with_types(*types)
    signal(instance, "wait")
    workflows.advance(DAY)
    assert incident(instance).kind == "deployment"
    assert cause in incident(instance).message
    deploy_with_types(str, Receipt)
    engine.retry(incident(instance))
    workflows.drain()
    assert result_of(instance) == "Receipt"


def test_a_process_with_the_fitting_code_goes_on_by_itself(workflows):
    deploy("a", None)
    instance = engine.start("w")
    deploy("b", None)
    signal(instance, "wait")
    workflows.advance(minutes=1)
    deploy("a", None)
    workflows.advance(minutes=5)
    assert result_of(instance) == ["a"]


def test_skipping_accepts_a_record_that_differs_only_in_arguments(workflows):
    deploy("a1", None, "b")
    instance = engine.start("w")
    deploy("a2", None, "b")
    signal(instance, "wait")
    workflows.advance(DAY)
    assert 'value="a1"' in incident(instance).message
    engine.skip(incident(instance))
    workflows.drain()
    assert result_of(instance) == notes() == ["a1", "b"]


def test_changed_is_false_only_where_the_instance_had_passed(workflows):
    deploy(None, "a", None)
    past, before = engine.start("w"), engine.start("w")
    signal(past, "wait")
    deploy(None, "n+", "a", None)
    signal(before, "wait")
    workflows.drain()
    for instance in (past, before):
        assert waiting(instance) == ["wait"]
        signal(instance, "wait")
    workflows.drain()
    assert result_of(past) == ["a"]
    assert result_of(before) == ["n+", "a"]
