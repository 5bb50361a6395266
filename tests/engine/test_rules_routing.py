"""Plain joins, side branches, children's clocks, and time as timers and messages count it."""

from datetime import UTC, datetime

import pytest
import time_machine

from orchestra import Workflow, engine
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


def test_a_side_branch_outlives_the_task_that_set_it_off(flow, workflows):
    task = flow.begin.then(flow.task("t"))
    task.after(HOUR, interrupt=False).then(flow.wait("chase"))
    instance = engine.start(flow)
    workflows.advance(HOUR)
    complete(instance, "t")
    assert (status(instance), waiting(instance)) == ("running", ["chase"])
    signal(instance, "chase")
    assert status(instance) == "completed"


@pytest.mark.parametrize("caught", [False, True])
def test_a_child_that_runs_out_of_its_own_time_raises_at_the_call(flow, workflows, caught):
    child = Workflow("child", timeout=HOUR)
    child.begin.then(child.wait("w"))
    call = flow.begin.then(flow.call("c", child))
    call.on_error("child_timed_out" if caught else "child_failed").then(flow.wait("caught"))
    parent = engine.start(flow)
    workflows.advance(HOUR)
    assert (parent.children.get().status, waiting(parent)) == (
        "timed_out",
        ["caught" if caught else "c"],
    )
    assert caught or incident(parent).message.startswith("child_timed_out")


def test_a_signal_moves_one_token_of_two_at_the_same_node(flow):
    wait = flow.wait("w")
    flow.begin.then(flow.choice("a"), flow.choice("b")).then(wait).then(noting(flow, "after"))
    instance = engine.start(flow)
    signal(instance, "w")
    assert (waiting(instance), notes()) == (["w"], ["after"])


def test_a_day_is_24_hours_when_the_clocks_change(flow, settings):
    settings.TIME_ZONE = "Europe/Berlin"
    flow.begin.then(flow.timer("t", after="P1D"))
    with time_machine.travel(noon := datetime(2030, 3, 30, 11, tzinfo=UTC), tick=False):
        instance = engine.start(flow)
    assert token_at(instance, "t").due_at == noon + DAY


def test_a_message_is_kept_for_seven_days_and_then_listed_as_expired(workflows, admin_client):
    message = engine.send("paid", key=1)
    workflows.advance(days=7, seconds=-1)
    assert fresh(message).status == "kept"
    engine.send("paid", key=2)
    workflows.advance(seconds=2)
    page = admin_client.get("/admin/orchestra/message/?status__exact=expired")
    assert list(page.context["cl"].result_list) == [message]


def test_an_arrival_at_a_join_follows_its_renamed_source_in_a_migration():
    def define(name):
        flow = Workflow("w", replace=True)
        join = flow.begin.then(flow.wait(name), flow.wait("other")).then(flow.parallel("join"))
        join.then(noting(flow, "after"))
        return flow

    instance = engine.start(define("old"))
    signal(instance, "old")
    define("new")
    engine.migrate(instance, mapping={"old": "new"})
    signal(instance, "other")
    assert (status(instance), notes()) == ("completed", ["after"])
