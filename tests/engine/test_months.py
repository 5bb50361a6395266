"""A duration in months counts on the calendar of the site's zone."""

import re
from datetime import datetime

import pytest
import time_machine
from django.utils import timezone, translation

from orchestra import Workflow, engine
from orchestra.core.diagram.captions import Captions
from orchestra.definition.catalogue import catalogue
from orchestra.formats.bpmn import writing
from orchestra.testing import Driver
from tests.helpers import DAY, complete

pytestmark = pytest.mark.django_db


def at(month, day):
    return datetime(2030, month, day, 9, tzinfo=timezone.get_default_timezone())


@pytest.fixture(autouse=True)
def workflows():
    with time_machine.travel(at(1, 31), tick=False), Driver() as driver:
        yield driver


def firings(instance):
    return [event.at for event in instance.events.filter(kind="timer_fired").order_by("sequence")]


def test_a_timer_and_a_due_time(flow, workflows):
    flow.begin.then(flow.timer("timer", after="P1M"), flow.task("task", due="P1M1D"))
    instance = engine.start(flow)
    workflows.advance(40 * DAY)
    assert firings(instance) == [at(2, 28)]
    assert instance.tasks.get().due_at == at(3, 1)


def test_a_repeat_does_not_drift_after_a_short_month(flow, workflows):
    flow.begin.then(flow.wait("wait")).every("P1M", times=3)
    instance = engine.start(flow)
    workflows.advance(200 * DAY)
    assert firings(instance) == [at(2, 28), at(3, 31), at(4, 30)]


@pytest.mark.parametrize(("anchor", "due"), [("park", (3, 10)), ("instance", (2, 28))])
def test_a_timeout_counts_from_its_anchor(flow, workflows, anchor, due):
    flow.begin.then(flow.task("first")).then(flow.wait("wait")).after("P1M", anchor=anchor)
    instance = engine.start(flow)
    workflows.advance(10 * DAY)
    complete(instance, "first")
    workflows.advance(40 * DAY)
    assert firings(instance) == [at(*due)]


def test_a_functions_sleep(flow, workflows):
    @flow.function
    async def main(ctx):
        await ctx.sleep("P1M")

    flow.begin.then(main)
    instance = engine.start(flow)
    workflows.advance(40 * DAY)
    assert firings(instance) == [at(2, 28)]


def test_an_export_keeps_the_months(flow):
    wait = flow.begin.then(flow.timer("timer", after="P1M")).then(flow.task("task", due="P1Y"))
    wait.every("P1M", times=3).then(flow.end("reminded"))
    wait.after("P6M").then(flow.end("late"))
    graph = catalogue.find("w").graph
    exported = writing.export(graph, "w", {})
    assert re.findall(rb"(timeCycle|timeDuration)[^>]*>([^<\s]+)<", exported) == [
        (b"timeDuration", b"P1M"),
        (b"timeCycle", b"R3/P1M"),
        (b"timeDuration", b"P6M"),
    ]
    Workflow.from_bpmn(exported, replace=True)
    assert catalogue.find("w").graph.nodes == graph.nodes


def test_a_diagram_spells_months_and_years(flow):
    task = flow.task("task")
    flow.begin.then(task)
    task.after("P1Y6M", id="late").then(flow.end("lapsed"))
    task.every("P1Y", id="yearly").then(flow.end("reminded"))
    graph = catalogue.find("w").graph
    captions = Captions(graph, {}, translation)
    assert captions.of_node(graph.nodes["late"]) == "after 18 months"
    assert captions.of_node(graph.nodes["yearly"]) == "every 1 year"
