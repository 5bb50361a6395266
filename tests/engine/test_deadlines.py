"""A timeout of 70 seconds with an allowance of 10, unless a test says otherwise."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from orchestra import Retry, Workflow, checks, engine
from orchestra.definition.registry import registry
from orchestra.exceptions import Conflict, InvalidInput
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.helpers import (
    ending,
    events,
    failing,
    fresh,
    incident,
    notes,
    noting,
    signal,
    waiting,
    writes_nothing,
)


def seconds(n):
    return timedelta(seconds=n)


@pytest.fixture
def at(workflows):
    """Jump to a second, with nothing running on the way. Then drain, unless told not to."""
    zero = timezone.now()

    def at(second, drain=True):
        workflows._move_to(zero + seconds(second))
        if drain:
            workflows.drain()
        return timezone.now()

    return at


def start(cleanup=lambda flow: flow.wait("tidy"), **clocks):
    flow = Workflow("w", **{"timeout": seconds(70), "cleanup_allowance": seconds(10), **clocks})
    flow.begin.then(flow.wait("work")).then(flow.end("again", continue_as_new=True))
    flow.cleanup.then(flow.step(lambda ctx: ctx.cause, id="why", into="cause")).then(cleanup(flow))
    return engine.start(flow)


def test_cleanup_starts_at_60_and_is_done_at_65(at):
    instance = start()
    at(59.9)
    assert waiting(instance) == ["work"]
    noticed = at(60)
    assert ending(instance) == ("closing", "")
    assert fresh(instance).variables == {"cause": "timeout"}
    with writes_nothing():
        at(65)
    signal(instance, "tidy")
    [started] = events(instance, "cleanup_started")
    times = [started.data[name] for name in ("work_deadline", "deadline", "detected_at")]
    assert started.data["clock"] == "overall"
    assert times == [instance.deadline - seconds(10), instance.deadline, noticed]
    assert ending(instance) == ("timed_out", "completed")
    assert fresh(instance).verdict == "Timed out, cleanup completed"


def test_a_cleanup_step_runs_out_of_attempts_at_62(at):
    instance = start(lambda flow: failing(flow, "tidy", retry=Retry(2, backoff="PT2S")))
    at(60), at(62)
    failure = events(instance, "finished")[0].data["failure"]
    assert ending(instance) == ("timed_out", "failed")
    assert failure["at"] == "tidy"
    assert instance.events.get(sequence=failure["sequence"]).kind == "step_failed"
    assert len(events(instance, "cleanup_started")) == 1


@pytest.mark.parametrize("noticed", [60, 67])
@pytest.mark.parametrize("by", ["sweep", "step"])
def test_cleanup_is_unfinished_at_70(at, noticed, by):
    instance = start(lambda flow: noting(flow, "tidy", background=True))
    at(noticed, drain=False)
    call_command("orchestra_sweep", "deadlines", verbosity=0)
    job = jobs.fetch_one()
    at(70, drain=by == "sweep")
    jobs.perform(job, Heartbeat())
    assert ending(instance) == ("timed_out", "expired")


def test_an_inline_cleanup_that_runs_past_70_has_expired(at):
    instance = start(lambda flow: flow.step(lambda ctx: at(71, drain=False), id="slow"))
    at(60)
    assert ending(instance) == ("timed_out", "expired")


def test_first_noticed_at_75(at):
    instance = start()
    at(75)
    assert ending(instance) == ("timed_out", "expired")
    assert events(instance, "cleanup_started") == []


def test_a_replaced_worker_changes_no_deadline(at, settings):
    settings.ORCHESTRA = {"LEASE": 1}
    instance = start(
        lambda flow: noting(flow, "tidy", background=True, retry=Retry(2, backoff="PT0S"))
    )
    at(60, drain=False)
    call_command("orchestra_sweep", "deadlines", verbosity=0)
    jobs.fetch_one()
    at(62), at(64)
    assert ending(instance) == ("timed_out", "completed")
    assert len(events(instance, "cleanup_started")) == 1
    assert fresh(instance).deadline == instance.deadline


def test_a_missing_cleanup_handler_can_be_repaired_until_70(at):
    instance = start(lambda flow: noting(flow, "tidy"))
    function = registry["w"].rebind(("tidy", "run"), None)
    at(60)
    assert ending(instance) == ("closing", "")
    assert incident(instance).kind == "deployment"
    registry["w"].rebind(("tidy", "run"), function)
    at(69, drain=False)
    engine.retry(incident(instance))
    assert ending(instance) == ("timed_out", "completed")


def test_terminate_and_cancel_at_63(at):
    instance = start()
    at(60), at(63)
    engine.cancel(instance, within="PT1S")
    at(65)
    assert waiting(instance) == ["tidy"]
    assert events(instance, "cancel_requested")[0].data == {"already_closing": "timeout"}
    engine.terminate(instance)
    assert ending(instance) == ("terminated", "preempted")


@pytest.mark.parametrize(
    ("within", "expected"), [(120, ("timed_out", "preempted")), (30, ("cancelled", "expired"))]
)
def test_cancel_at_20_and_still_unfinished(at, within, expected):
    instance = start()
    at(20)
    engine.cancel(instance, within=seconds(within))
    at(49), at(60), at(70)
    assert ending(instance) == expected
    assert len(events(instance, "cleanup_started")) == 1
    assert fresh(instance).variables == {"cause": "cancel"}


@pytest.mark.parametrize(
    ("clocks", "deadlines"),
    [({}, [60, 70]), ({"timeout": None, "run_timeout": seconds(70)}, [90, 100])],
)
def test_continue_as_new_at_30(at, clocks, deadlines):
    instance, zero = start(**clocks), at(0)
    at(30)
    signal(instance, "work")
    successor = instance.successor
    assert [
        round((t - zero).total_seconds()) for t in (successor.check_at, successor.deadline)
    ] == deadlines
    assert ending(instance) == ("continued", "")
    assert waiting(successor) == ["work"]


def test_a_run_timeout_of_40_as_well(at):
    instance = start(run_timeout=seconds(40))
    at(30)
    assert events(instance, "cleanup_started")[0].data["clock"] == "run"
    at(40)
    assert ending(instance) == ("timed_out", "expired")


def test_a_verb_past_a_deadline_writes_nothing_and_a_suspended_instance_still_times_out(at):
    instance = start()
    engine.suspend(instance)
    at(61, drain=False)
    with writes_nothing(), pytest.raises(Conflict, match="past its deadline"):
        engine.resume(instance)
    at(61)
    signal(instance, "tidy")
    assert ending(instance) == ("timed_out", "completed")


def test_without_an_allowance_no_cleanup_runs_and_the_check_warns(at):
    instance = start(lambda flow: noting(flow, "tidy"), cleanup_allowance=None)
    at(70)
    assert ending(instance) == ("timed_out", "expired")
    assert notes() == []
    assert [message.id for message in checks.check_workflows()] == ["orchestra.W005"]


@pytest.mark.parametrize(
    "clocks",
    [
        {"cleanup_allowance": "PT5S"},
        {"timeout": "PT70S", "cleanup_allowance": "PT0.5S"},
        {"timeout": "PT70S", "cleanup_allowance": "PT1.5S"},
        {"timeout": "PT70S", "cleanup_allowance": "PT0S"},
        {"timeout": "P9D", "cleanup_allowance": "PT86401S"},
        {"timeout": "PT70S", "run_timeout": "PT10S", "cleanup_allowance": "PT10S"},
        {"timeout": "soon"},
    ],
)
def test_bad_clocks_are_refused_before_any_write(flow, db, clocks):
    flow.begin.then(noting(flow, "a"))
    with writes_nothing(), pytest.raises(InvalidInput):
        engine.start(flow, **clocks)
