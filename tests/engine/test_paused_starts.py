from datetime import UTC, datetime

import pytest
import time_machine
from django import forms

from orchestra import Lane, Schedule, Workflow, engine
from orchestra.exceptions import Conflict
from orchestra.models import Instance, Message
from orchestra.testing import Driver
from tests.database import atomic
from tests.factories import UserFactory
from tests.helpers import failing, fresh, notes, noting, signal, status, writes_nothing
from tests.inbox.visiting import as_user, hidden, words

pytestmark = pytest.mark.django_db

REFUSAL = "The workflow 'w' is paused, and takes no new instances."


def close(flow):
    engine.pause(workflow=flow, starts=True, reason="A private reason.")


@pytest.mark.parametrize("lane", [None, Lane(1)])
@pytest.mark.parametrize("options", [{}, {"defer": True}, {"unique_key": 1}], ids=str)
@pytest.mark.parametrize("has_code", [True, False])
def test_a_start_is_refused_before_any_step_runs(options, lane, has_code):
    calls = []
    flow = Workflow("w", lane=lane)
    flow.begin.then(flow.step(calls.append, id="s") if has_code else flow.wait("s"))
    close(flow)
    with writes_nothing(), atomic(), pytest.raises(Conflict) as refusal:
        engine.start(flow, **options)
    assert str(refusal.value) == REFUSAL
    assert calls == []
    engine.unpause(workflow=flow)
    assert engine.start(flow, **options)


def test_only_that_workflow_refuses_and_only_if_asked_to(flow):
    flow.begin.then(flow.wait("w"))
    other = Workflow("other")
    other.begin.then(other.wait("w"))
    close(flow)
    assert engine.start(other).status == "running"
    engine.pause(workflow=flow)
    assert engine.start(flow).status == "running"


def test_a_start_that_is_repeated_still_returns_its_instance(flow):
    flow.begin.then(flow.wait("w"))
    first = engine.start(flow, idempotency_key=1)
    close(flow)
    assert engine.start(flow, idempotency_key=1) == first
    assert engine.start_many(flow, [{"idempotency_key": 1}]) == 0


def test_start_many_says_how_far_it_got(flow, monkeypatch):
    monkeypatch.setattr("orchestra.engine.verbs.starts.CHUNK", 2)
    flow.begin.then(flow.wait("w"))

    def starts():
        yield from [{}, {}]
        close(flow)
        yield from [{}, {}]

    with pytest.raises(Conflict) as refusal:
        engine.start_many(flow, starts())
    assert str(refusal.value) == f"Start number 3: {REFUSAL} Instances started before: 2."
    assert Instance.objects.count() == 2


def test_children_and_successors_go_on(flow):
    flow.begin.then(flow.wait("w")).then(flow.end("again", continue_as_new=True))
    parent = Workflow("parent")
    parent.begin.then(parent.call("call", flow))
    first = engine.start(flow)
    close(flow)
    signal(first, "w")
    assert status(first.successor) == "running"
    assert engine.start(parent).children.get().status == "running"


def test_a_redrive_is_refused_and_can_be_made_afterwards(flow):
    flow.begin.then(failing(flow, "s", on_failure="fail"))
    failed = engine.start(flow)
    close(flow)
    with writes_nothing(), pytest.raises(Conflict, match="is paused"):
        engine.redrive(failed)
    engine.unpause(workflow=flow)
    assert engine.redrive(failed).predecessor == failed


def test_messages_outlast_their_time_to_live_and_then_start_in_order(flow, workflows, caplog):
    flow.begin_on("order").then(noting(flow, "s"))
    close(flow)
    engine.send("order", variables={"n": 0}, ttl="PT1M")
    engine.send("order", variables={"n": 1}, ttl="PT2H")
    engine.broadcast("order", variables={"n": 2})
    workflows.advance(days=8)
    assert notes() == []
    assert list(Message.objects.values_list("status", "error")) == [("kept", None)] * 3
    engine.unpause(workflow=flow)
    workflows.drain()
    assert [one.variables["n"] for one in Instance.objects.order_by("pk")] == [0, 1, 2]
    assert [record.event for record in caplog.records] == ["paused", "unpaused"]


def test_a_running_instance_still_receives_a_message_that_could_start_another(flow, workflows):
    flow.begin_on("order").then(flow.receive("more", "order"))
    engine.send("order")
    workflows.drain()
    close(flow)
    message = engine.send("order")
    workflows.drain()
    assert fresh(message).instance == Instance.objects.get(status="completed")


def test_a_schedule_starts_its_latest_time_after_the_pause_and_logs_the_others(caplog):
    flow = Workflow("w", schedule=Schedule("0 2 * * *", zone="UTC"))
    flow.begin.then(flow.wait("w"))
    with time_machine.travel(datetime(2030, 1, 1, tzinfo=UTC), tick=False), Driver() as workflows:
        close(flow)
        workflows.advance(days=3)
        assert not Instance.objects.exists()
        engine.unpause(workflow=flow)
        workflows.drain()
    assert Instance.objects.get().idempotency_key == "schedule:2030-01-03T02:00:00+00:00"
    assert [record.event for record in caplog.records] == ["paused", "unpaused", "schedule_missed"]


class Request(forms.Form):
    wish = forms.CharField()


@pytest.fixture
def asking():
    flow = Workflow("w", start_form=Request)
    flow.begin.then(flow.wait("w"))
    close(flow)
    return flow


def test_a_start_form_warns_keeps_its_answers_and_can_be_sent_afterwards(asking, user):
    client = as_user(user)
    page = client.get(url := "/inbox/new/w/")
    assert "New requests of this kind are paused" in words(page)
    form = hidden(page) | {"wish": "A pony"}
    with writes_nothing():
        refused = client.post(url, form)
    assert "Your request was not sent." in words(refused)
    assert 'value="A pony"' in refused.text
    assert "private" not in refused.text
    engine.unpause(workflow=asking)
    assert client.post(url, form).status_code == 302
    assert Instance.objects.get().variables == {"wish": "A pony"}


def test_the_api_and_the_admin_give_the_refusal(asking):
    client = as_user(UserFactory(is_staff=True, permissions=["start_instance"]))
    with writes_nothing():
        answer = client.post("/api/instances/", {"workflow": "w"}, "application/json")
        page = client.post("/admin/orchestra/instance/start/?workflow=w", {})
    assert answer.status_code == 409
    assert answer.json() == {"detail": REFUSAL}
    assert REFUSAL in words(page)
