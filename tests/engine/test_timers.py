from collections import Counter
from datetime import UTC, date, datetime

import pytest
import time_machine
from django.core.management import call_command
from django.utils import timezone

from orchestra import engine
from tests.helpers import (
    DAY,
    HOUR,
    complete,
    fresh,
    incident,
    notes,
    noting,
    signal,
    status,
    token_at,
    waiting,
)

pytestmark = pytest.mark.django_db


@pytest.fixture
def chased(flow, workflows):
    review = flow.begin.then(flow.task("review"))
    review.after(DAY * 3.5).then(noting(flow, "expire"))
    review.every(DAY).then(noting(flow, "remind"))
    review.after(HOUR * 4, interrupt=False).then(noting(flow, "nudge"))
    return engine.start(flow)


def test_a_nudge_reminders_and_an_expiry_then_silence(chased, workflows):
    workflows.advance(days=30)
    assert notes() == ["nudge", "remind", "remind", "remind", "expire"]
    assert status(chased) == "completed"
    assert chased.tasks.get().status == "cancelled"


@pytest.mark.parametrize(
    ("days", "fired"), [(3, ["nudge", "remind"]), (9, ["nudge", "remind", "expire"])]
)
def test_there_is_no_flood_after_an_outage(chased, days, fired):
    with time_machine.travel(timezone.now() + DAY * days + HOUR):
        call_command("orchestra_sweep", "timeouts", verbosity=0)
        call_command("orchestra_sweep", "timeouts", verbosity=0)
    assert notes() == fired


def test_missed_repeats_count_and_the_schedule_holds(flow, workflows):
    flow.begin.then(flow.wait("w")).every(DAY, times=4, id="daily").then(noting(flow, "remind"))
    instance = engine.start(flow)
    with time_machine.travel(instance.created_at + DAY * 3.5):
        workflows.drain()
    assert token_at(instance, "daily").due_at == instance.created_at + DAY * 4
    workflows.advance(days=10)
    assert notes() == ["remind", "remind"]


def test_an_answer_disarms_the_timeouts(chased, workflows):
    engine.complete(chased.tasks.get(), by=engine.SYSTEM)
    workflows.advance(days=30)
    assert notes() == []


def test_a_reminder_knows_its_task(flow, workflows):
    remind = flow.step(lambda ctx: ctx.task.node, id="remind", into="about")
    flow.begin.then(flow.task("review")).every(DAY).then(flow.choice("c")).then(remind)
    instance = engine.start(flow)
    workflows.advance(days=1)
    assert fresh(instance).variables == {"about": "review"}


@pytest.mark.parametrize(("anchor", "days"), [("park", 7), ("node", 6), ("instance", 5)])
def test_what_a_timeout_counts_from(flow, workflows, anchor, days):
    wait = flow.begin.then(flow.timer("pause", after="P1D")).then(flow.wait("w"))
    wait.then(wait)
    wait.after(DAY * 5, anchor=anchor, id="late")
    instance = engine.start(flow)
    workflows.advance(days=2)
    signal(instance, "w")
    assert token_at(instance, "late").due_at == instance.created_at + DAY * days


def test_a_nudge_that_spans_a_loop_fires_once(flow, workflows):
    wait = flow.begin.then(flow.wait("w"))
    wait.then(wait).after(DAY, anchor="node", interrupt=False).then(noting(flow, "nudge"))
    instance = engine.start(flow)
    for _ in range(2):
        workflows.advance(days=2)
        signal(instance, "w")
    assert Counter(notes()) == {"nudge": 1}


@pytest.mark.parametrize(
    "when",
    [datetime(2090, 1, 1, 23, tzinfo=UTC), date(2090, 1, 2), "2090-01-02T00:00", "2090-01-02"],
)
def test_a_time_without_a_zone_is_the_sites(flow, settings, when):
    settings.TIME_ZONE = "Europe/Berlin"
    flow.begin.then(flow.timer("t", until="when")).at("when", id="at")
    instance = engine.start(flow, variables={"when": when})
    assert set(instance.tokens.values_list("due_at", flat=True)) == {
        datetime(2090, 1, 1, 23, tzinfo=UTC)
    }


def test_a_bad_time_is_an_incident_and_a_retry_arms_each_timeout_once(flow):
    wait = flow.begin.then(flow.wait("w"))
    wait.after(DAY)
    wait.at("when")
    instance = engine.start(flow, variables={"when": 5})
    assert "expected a time, but got the number 5" in incident(instance).message
    engine.retry(incident(instance), variables={"when": DAY})
    assert waiting(instance) == ["w"]
    assert instance.tokens.live().count() == 3


def test_a_timeout_that_loops_back_does_not_fire_for_ever(flow, workflows, monkeypatch):
    monkeypatch.setattr("orchestra.core.kernel.visit.MAX_STREAK", 20)
    anchored, fixed = flow.wait("anchored"), flow.wait("fixed")
    flow.begin.then(anchored, fixed)
    anchored.after(HOUR, anchor="instance").then(noting(flow, "escalate")).then(anchored)
    fixed.at("when").then(fixed)
    instance = engine.start(flow, variables={"when": timezone.now() - HOUR})
    workflows.advance(hours=2)
    assert notes() == ["escalate"]
    assert incident(instance).kind == "endless_loop"


def test_the_date_of_now_is_that_of_the_zone_in_which_timers_run(flow, workflows, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    timer = flow.begin.then(flow.timer("t", until="day"))
    timer.when("date(now()) == day").then(flow.end("on the day"))
    timer.otherwise().then(flow.end("too early"))
    instance = engine.start(flow, variables={"day": timezone.localdate() + 2 * DAY})
    workflows.advance(days=2)
    assert fresh(instance).end_node == "on the day"


def test_a_side_branch_outlives_the_task_that_set_it_off(flow, workflows):
    task = flow.begin.then(flow.task("t"))
    task.after(HOUR, interrupt=False).then(flow.wait("chase"))
    instance = engine.start(flow)
    workflows.advance(HOUR)
    complete(instance, "t")
    assert status(instance) == "running"
    assert waiting(instance) == ["chase"]
    signal(instance, "chase")
    assert status(instance) == "completed"


def test_a_day_is_24_hours_when_the_clocks_change(flow, settings):
    settings.TIME_ZONE = "Europe/Berlin"
    flow.begin.then(flow.timer("t", after="P1D"))
    with time_machine.travel(noon := datetime(2030, 3, 30, 11, tzinfo=UTC), tick=False):
        instance = engine.start(flow)
    assert token_at(instance, "t").due_at == noon + DAY
