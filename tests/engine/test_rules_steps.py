"""What a step runs under, and what its attempts and its results count for."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from orchestra import Retry, Workflow, engine
from orchestra.definition.registry import find
from orchestra.workers import jobs
from orchestra.workers.heartbeat import Heartbeat
from tests.helpers import HOUR, events, fresh, incident, noting, status, token_at

pytestmark = pytest.mark.django_db


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("background", [False, True])
def test_only_an_inline_step_runs_in_a_transaction(flow, workflows, background):
    flow.begin.then(
        flow.step(lambda ctx: connection.in_atomic_block, id="s", into="s", background=background)
    )
    instance = engine.start(flow)
    workflows.drain()
    assert fresh(instance).variables == {"s": not background}


def test_a_heartbeat_extends_a_lease_up_to_the_steps_timeout(flow, workflows, settings):
    settings.ORCHESTRA = {"LEASE": 60}
    flow.begin.then(noting(flow, "s", background=True, timeout="PT100S"))
    instance, job, zero = engine.start(flow), jobs.claim(), timezone.now()
    heartbeat, expiries = Heartbeat(), []
    with heartbeat.keeping(job.lease):
        for _ in range(3):
            workflows.advance(seconds=30)
            heartbeat.beat()
            expiries.append(round((token_at(instance, "s").due_at - zero) / timedelta(seconds=1)))
    assert expiries == [90, 100, 100]


def test_a_missing_handler_costs_no_attempt_and_never_fails_the_instance(flow, workflows):
    step = flow.step(
        lambda ctx: ctx.attempt,
        id="s",
        into="s",
        background=True,
        retry=Retry(3),
        on_failure="fail",
    )
    flow.begin.then(step)
    instance = engine.start(flow)
    function = find("w").draft.bindings.pop(("s", "run"))
    workflows.advance(HOUR)
    assert (status(instance), incident(instance).kind, token_at(instance, "s").attempts) == (
        "running",
        "deployment",
        0,
    )
    find("w").draft.bindings["s", "run"] = function
    engine.retry(incident(instance))
    workflows.drain()
    assert fresh(instance).variables == {"s": 1}


@pytest.mark.parametrize("order", [1, -1])
def test_of_two_steps_that_set_one_variable_the_later_to_commit_wins(flow, order):
    flow.begin.then(*(noting(flow, id, {"last": id, id: 1}, background=True) for id in "ab"))
    instance = engine.start(flow)
    claimed = [jobs.claim(), jobs.claim()][::order]
    for job in claimed:
        jobs.perform(job, Heartbeat())
    assert fresh(instance).variables == {"a": 1, "b": 1, "last": claimed[-1].token.node}


def test_a_turn_stops_at_5000_nodes_and_leaves_a_job(flow):
    spin = flow.begin.then(flow.choice("spin"))
    spin.then(spin)
    instance = engine.start(flow)
    assert 4_990 < len(events(instance, "node_entered")) <= 5_000
    assert jobs.claim().token.node == "spin"


def test_a_unique_key_is_not_shared_between_workflows(flow):
    other = Workflow("other")
    for each in (flow, other):
        each.begin.then(each.wait("w"))
    assert [engine.start(each, unique_key="k").status for each in (flow, other)] == ["running"] * 2
