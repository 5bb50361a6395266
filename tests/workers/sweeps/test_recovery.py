"""The damage here is done with SQL, as a restore or a slip of the hand would do it."""

import json

import pytest
from django.core.management import CommandError, call_command

from orchestra import Workflow, engine
from orchestra.models import Incident, Instance, Sweep, Task, Token
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.helpers import (
    DAY,
    failing,
    incident,
    notes,
    noting,
    signal,
    status,
    waiting,
    writes_nothing,
)

pytestmark = pytest.mark.django_db


def sweep(*arguments):
    call_command("orchestra_sweep", *arguments, verbosity=0)


@pytest.fixture
def busy(flow):
    flow.begin.then(flow.task("t"), flow.parallel("join"), failing(flow, "s")).then(flow.wait("w"))
    return engine.start(flow, unique_key="k")


def test_healthy_instances_are_passed(flow):
    flow.begin.then(flow.task("t"), flow.choice("c"), failing(flow, "s")).then(
        flow.parallel("join")
    )
    engine.start(flow)
    with writes_nothing():
        sweep("stalled", "terminal_tokens")


@pytest.mark.parametrize(
    "damage",
    [
        lambda: Token.objects.filter(node="t").update(status="consumed"),
        lambda: Token.objects.all().delete(),
        lambda: Task.objects.update(status="completed"),
        lambda: Token.objects.filter(role="watcher").update(due_at=None),
    ],
)
def test_a_lost_token_or_task_is_one_incident_that_can_be_retried(flow, damage):
    flow.begin.then(flow.task("t")).after(DAY)
    instance = engine.start(flow)
    damage()
    sweep("stalled"), sweep("stalled")
    assert incident(instance).kind == "stalled"
    assert Task.objects.open().count() == 0
    engine.retry(incident(instance))
    assert Task.objects.open().count() == 1
    assert instance.tokens.live().count() == 2


def test_an_incident_that_was_closed_by_hand_is_opened_again(busy):
    Incident.objects.update(status="resolved", open_claim=None)
    sweep("stalled")
    assert incident(busy).node == "s"


def test_an_instance_in_which_a_branch_ended_is_completed(flow):
    flow.begin.then(flow.end("end"), flow.wait("w"))
    instance = engine.start(flow)
    Token.objects.update(status="consumed")
    sweep("stalled")
    assert status(instance) == "completed"


def test_a_waiting_join_is_decided_again(flow):
    flow.begin.then(flow.wait("w"), flow.choice("c")).then(flow.inclusive("j")).then(
        noting(flow, "after")
    )
    engine.start(flow)
    Token.objects.filter(node="w").update(status="cancelled")
    sweep("stalled")
    assert notes() == ["after"]


@pytest.mark.leaves_damage
def test_the_cursor_gets_past_instances_that_cannot_be_fixed(flow, monkeypatch):
    flow.begin.then(flow.end("end"), flow.wait("w"))
    *hopeless, fixable = [engine.start(flow) for _ in range(6)]
    Token.objects.update(status="consumed")
    Instance.objects.exclude(pk=fixable.pk).update(memo=[])
    for _ in range(3):
        assert status(fixable) == "running"
        sweep("stalled", "--batch=2", "--max-batches=1")
    record = Sweep.objects.get()
    assert status(fixable) == "completed"
    assert record.failed == 1
    assert str(hopeless[-1].pk) in record.last_error
    sweep("stalled", "--batch=2", "--max-batches=1")
    assert Sweep.objects.get().cursor == [hopeless[1].pk]


def test_the_closing_of_an_instance_marked_as_finished_is_finished(busy, flow):
    Instance.objects.update(status="cancelled")
    with pytest.raises(CommandError):
        call_command("orchestra_doctor", verbosity=0)
    sweep("terminal_tokens")
    assert waiting(busy) == []
    assert Task.objects.open().count() == 0
    assert Incident.objects.open().count() == 0
    call_command("orchestra_doctor", verbosity=0)
    assert engine.start(flow, unique_key="k") != busy


def test_a_stale_sweep_is_a_warning_unless_strict(capsys):
    call_command("orchestra_doctor")
    assert "warning: The timeouts sweep has never run" in capsys.readouterr().out
    with pytest.raises(CommandError):
        call_command("orchestra_doctor", "--strict")
    sweep()
    call_command("orchestra_doctor", "--strict")


def test_the_doctor_names_a_missing_handler_and_counts_who_needs_it(flow, capsys):
    flow.begin.then(flow.wait("a")).then(noting(flow, "b")).then(flow.wait("c"))
    past, *_ = [engine.start(flow) for _ in range(3)]
    signal(past, "a")
    newer = Workflow("w", replace=True)
    newer.begin.then(noting(newer, "renamed")).then(newer.wait("c")).then(newer.wait("a"))
    with pytest.raises(CommandError):
        call_command("orchestra_doctor", "--json")
    assert json.loads(capsys.readouterr().out)["errors"] == [
        "w v1 has no handler for 'b', which 2 live instance(s) need. "
        "Bind one with flow.handler('b'), or migrate them."
    ]
    signal(past, "c")
    assert status(past) == "completed"


def test_a_job_of_an_instance_that_was_finished_by_hand_is_not_run(flow):
    flow.begin.then(noting(flow, "s", background=True))
    engine.start(flow)
    Instance.objects.update(status="cancelled")
    jobs.perform(jobs.fetch_one(), Heartbeat())
    sweep("terminal_tokens")
    assert notes() == []


def test_a_task_whose_only_active_user_is_excluded_is_an_incident(flow, user, manager):
    flow.begin.then(flow.task("t", users=lambda ctx: [user, manager], exclude=lambda ctx: [user]))
    instance = engine.start(flow)
    type(user).objects.filter(pk=manager.pk).update(is_active=False)
    sweep("stalled")
    assert incident(instance).kind == "no_candidates"


def test_a_timeout_of_the_whole_instance_that_lost_its_time_does_not_fire_at_once(flow, workflows):
    flow.begin.then(flow.wait("w"))
    flow.during.after(DAY).then(flow.end("late"))
    instance = engine.start(flow)
    Token.objects.filter(role="watcher").update(due_at=None)
    sweep("stalled")
    engine.retry(incident(instance))
    workflows.advance(hours=23)
    assert status(instance) == "running"
    workflows.advance(hours=2)
    assert status(instance) == "completed"
