import csv
import json
from datetime import UTC, datetime
from io import StringIO

import pytest
import time_machine
from django.core.management import CommandError, call_command

from orchestra import engine
from orchestra.models import Event, Message
from tests.factories import people
from tests.helpers import fresh, status

pytestmark = pytest.mark.django_db


def run(*arguments):
    call_command(*arguments, stdout=(out := StringIO()))
    return out.getvalue()


def exported(*arguments):
    return list(csv.DictReader(StringIO(run("orchestra_export", *arguments))))


@pytest.mark.parametrize("reason", ["=1+1", "+1", "-1", "@SUM(A1)"])
def test_the_export_says_who_did_what_and_text_stays_text(flow, reason):
    [clerk] = people("clerk")
    flow.begin.then(flow.task("t", outcomes=["yes"])).then(flow.wait("w"))
    instance = engine.start(flow)
    engine.complete(instance.tasks.get(), "yes", by=clerk)
    engine.cancel(instance, reason=f"{reason}, “twice”\nover", by=clerk)
    rows = exported()
    assert [row["event"] for row in rows] == [event.kind for event in instance.events.all()]
    decision, cancel = [row for row in rows if row["user"] == "clerk"][:2]
    assert (decision["node"], decision["outcome"]) == ("t", "yes")
    assert cancel["reason"] == f"'{reason}, “twice”\nover"


def test_the_export_is_narrowed_and_a_last_day_counts_whole(flow):
    flow.begin.then(flow.wait("w"))
    started = {}
    for day in (1, 2, 3):
        with time_machine.travel(datetime(2024, 3, day, 23, 59, tzinfo=UTC), tick=False):
            started[day] = engine.start(flow)
    rows = exported("--workflow", "w", "--since", "2024-03-02", "--until", "2024-03-02")
    assert {row["instance"] for row in rows} == {str(started[2].pk)}
    assert exported("--workflow", "expense") == []


def test_the_export_pages_through_everything_and_masks_secrets(flow, monkeypatch):
    monkeypatch.setattr("orchestra.reading.narration.audit.CHUNK", 2)
    flow.begin.then(flow.wait("w"))
    for _ in range(3):
        instance = engine.start(flow)
        engine.set_variables(instance, {"password": "hunter22"})
        engine.cancel(instance)
    text = run("orchestra_export", "--format", "jsonl")
    lines = [(row["instance"], row["sequence"]) for row in map(json.loads, text.splitlines())]
    stored = Event.objects.values_list("instance", "sequence")
    assert lines == sorted((str(id), sequence) for id, sequence in stored)
    assert "hunter22" not in text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["orchestra_export", "--since", "last week"], "--since is 'last week'"),
        (["orchestra_export", "--since", "2024-03-02", "--until", "2024-03-01"], "not after"),
        (["orchestra_export", "--workflow", "expens"], "expense"),
        (["orchestra_send", "paid", "--variables", "[1]"], "object"),
        (["orchestra_send", "paid", "--to", "7"], "7"),
    ],
)
def test_bad_input_is_named(arguments, words):
    with pytest.raises(CommandError, match=words):
        run(*arguments)
    assert not Message.objects.exists()


@pytest.mark.django_db(transaction=True)
def test_send_says_what_became_of_the_message(flow):
    flow.begin.then(flow.receive("r", "paid", match="order"))
    instance = engine.start(flow, variables={"order": "A-7"})
    assert "Nothing has taken it yet" in run("orchestra_send", "paid", "--key", "B")
    said = run("orchestra_send", "paid", "--key", "A-7", "--variables", '{"sum": 5}')
    assert f"Delivered to {instance.pk}" in said
    assert status(instance) == "completed"
    assert fresh(instance).variables["sum"] == 5


def test_send_warns_of_a_name_that_no_workflow_receives(flow):
    flow.begin.then(flow.send("s", "pay")).then(flow.receive("r", "paid"))
    assert "No workflow" not in run("orchestra_send", "paid")
    assert "No current workflow receives 'pay'." in run("orchestra_send", "pay")
    assert "Did you mean 'paid'?" in run("orchestra_send", "piad")


def test_show_gives_history_in_the_sites_zone(flow, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    flow.begin.then(flow.wait("w"))
    with time_machine.travel(datetime(2026, 3, 1, 20, tzinfo=UTC), tick=False):
        instance = engine.start(flow)
    assert "2026-03-02 05:00:00 Started" in run("orchestra_show", str(instance.pk))
