"""Pauses as the commands, the metrics and each kind of worker meet them."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from prometheus_client import CollectorRegistry

from orchestra import engine
from orchestra.metrics import OrchestraCollector
from orchestra.models import Pause
from orchestra.workers.celery import work
from tests.factories import UserFactory
from tests.helpers import notes, noting, status, writes_nothing
from tests.inbox.visiting import as_user

pytestmark = pytest.mark.django_db


def run(*arguments, **options):
    call_command(*arguments, stdout=(out := StringIO()), **options)
    return out.getvalue()


@pytest.fixture
def instance(flow):
    flow.begin.then(noting(flow, "send", background=True, queue="mail"))
    flow.begin_on("order").then(flow.wait("w"))
    return engine.start(flow)


def test_the_command_pauses_lists_and_unpauses(instance, user):
    assert run("orchestra_pause") == "Nothing is paused.\n"
    run("orchestra_pause", "--workflow=w", "--starts", f"--by={user}", "--reason=\x1b[2J")
    engine.send("order")
    listed = run("orchestra_pause")
    assert f"UTC by {user}: '\\x1b[2J'. 1 job(s) wait." in listed
    assert "refuses new instances, and 1 message(s) wait" in listed
    [pause] = json.loads(run("orchestra_pause", "--json"))["pauses"]
    assert pause.items() >= {"workflow": "w", "starts": True, "jobs": 1, "by": str(user)}.items()
    assert run("orchestra_pause", "--queue=mail", "--undo").startswith("That was not paused.\nThe")
    assert run("orchestra_pause", workflow="w", undo=True) == "Unpaused.\nNothing is paused.\n"
    assert not Pause.objects.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--queue mial", "Did you mean 'mail'"),
        ("--queue mail --queue default", "one --queue at a time"),
        ("--queue mail --workflow w", "but not both"),
        ("--queue mail --starts", "Only a workflow"),
        ("--workflow w --starts --undo", "takes no --starts"),
        ("--starts", "either a queue or a workflow"),
        ("--undo", "either a queue or a workflow"),
        ("--reason outage", "either a queue or a workflow"),
    ],
)
def test_the_command_names_a_mistake(instance, arguments, message):
    with writes_nothing(), pytest.raises(CommandError, match=message):
        run("orchestra_pause", *arguments.split())


@pytest.mark.parametrize("is_aside", [True, False])
def test_the_doctor_and_the_metrics_tell_of_a_pause_and_raise_no_alarm(
    instance, workflows, is_aside
):
    engine.pause(queue="mail")
    if is_aside:
        workflows.drain()
    workflows._clock.shift(3600)
    run("orchestra_sweep")
    report = run("orchestra_doctor", "--strict")
    assert report.startswith("Healthy.\nThe queue 'mail' has been paused since")
    assert json.loads(run("orchestra_doctor", "--json"))["pauses"][0]["jobs"] == 1
    (metrics := CollectorRegistry()).register(OrchestraCollector())
    labels = {"kind": "queue", "name": "mail"}
    assert metrics.get_sample_value("orchestra_paused_jobs", labels) == 1
    assert round(metrics.get_sample_value("orchestra_pause_age_seconds", labels)) == 3600
    assert metrics.get_sample_value("orchestra_backlog_jobs", {"queue": "mail"}) is None
    assert not instance.incidents.exists()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    "worker",
    [
        lambda: run("orchestra_worker", "--drain"),
        lambda: run("orchestra_worker", "--drain", "--concurrency=4", "--queue=mail"),
        lambda: work.apply(["mail"], throw=True),
    ],
    ids=["drain", "slots", "celery"],
)
def test_a_worker_ends_while_jobs_are_paused_and_runs_them_afterwards(instance, worker):
    engine.pause(workflow="w")
    worker()
    assert notes() == []
    engine.unpause(workflow="w")
    worker()
    assert status(instance) == "completed"


def test_a_worker_over_http_gets_no_paused_job(flow, workflows):
    flow.begin.then(flow.external("print", topic="print"))
    engine.start(flow)
    client = as_user(UserFactory(permissions=["work_external_token"]))
    topics = [{"topicName": "print", "lockDuration": 60_000}]
    body = {"workerId": "printer", "maxTasks": 5, "topics": topics}

    def fetch():
        return client.post("/api/external-task/fetchAndLock", body, "application/json").json()

    engine.pause(queue="default")
    assert fetch() == []
    engine.unpause(queue="default")
    workflows.drain()
    assert len(fetch()) == 1


@pytest.mark.django_db(transaction=True)
def test_the_log_names_a_user_and_a_reason_only_if_there_is_one(instance, user, caplog):
    engine.pause(queue="mail")
    engine.unpause(queue="mail", by=user, reason="Mended")
    assert "paused: the queue 'mail'" in caplog.messages
    assert (
        f"unpaused: the queue 'mail', by user {user.pk}, for the reason 'Mended'" in caplog.messages
    )


def test_a_worker_warns_of_a_queue_that_nothing_uses(instance):
    queues = ["mial", "mail,slow", "mail"]
    run("orchestra_worker", "--drain", queue=queues, stderr=(said := StringIO()))
    misspelt, joined = said.getvalue().splitlines()
    assert "No workflow uses the queue 'mial'" in misspelt
    assert "Did you mean 'mail'?" in misspelt
    assert "repeat --queue" in joined
