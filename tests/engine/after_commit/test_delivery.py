"""Who hears a broadcast, what a bad message holds up, and what a sender pays for."""

import pytest

from orchestra import Lane, Workflow, engine
from orchestra.models import Instance, Message
from orchestra.reading.health import doctor
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests.database import ALIAS, atomic
from tests.helpers import events, fresh, incident, notes, noting, signal, status, waiting
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db(transaction=True)
MEBIBYTE = "x" * 1024 * 1024


def throwing(flow, how):
    if how == "node":
        return flow.send("throw", "stop", broadcast=True)
    return flow.step(lambda ctx: engine.broadcast("stop"), id="throw")


@pytest.mark.parametrize("how", ["node", "verb"])
@pytest.mark.parametrize("waits_first", [True, False])
def test_a_boundary_on_a_call_hears_the_childs_last_broadcast(flow, how, waits_first):
    child = Workflow("child")
    last = child.begin.then(child.wait("w")) if waits_first else child.begin
    last.then(throwing(child, how))
    call = flow.begin.then(flow.call("c", child))
    call.on_message("stop").then(flow.end("heard"))
    call.then(flow.end("missed"))
    parent = engine.start(flow)
    if waits_first:
        signal(parent.children.get(), "w")
    assert fresh(parent).end_node == "heard"


@pytest.mark.parametrize("how", ["node", "verb"])
def test_nobody_who_waits_only_later_in_the_commit_hears_a_broadcast(flow, how):
    child = Workflow("child")
    child.begin.then(throwing(child, how))
    flow.begin.then(flow.call("c", child)).then(flow.receive("r", "stop"))
    assert waiting(engine.start(flow)) == ["r"]


def test_a_suspended_member_of_the_family_hears_it_when_it_resumes(flow):
    child = Workflow("child")
    child.begin.then(child.receive("r", "stop"))
    flow.begin.then(flow.call("c", child))
    flow.begin.then(flow.wait("w")).then(throwing(flow, "node"))
    parent = engine.start(flow)
    engine.suspend(listener := parent.children.get())
    signal(parent, "w")
    assert waiting(listener) == ["r"]
    engine.resume(listener)
    assert status(parent) == "completed"


def test_a_payload_that_does_not_fit_is_an_incident_and_holds_up_no_other(flow):
    wait = flow.begin.then(flow.wait("w"))
    wait.on_message("note", interrupt=False).then(noting(flow, "noted"))
    instance = engine.start(flow, variables={"old": MEBIBYTE * 3})
    engine.send("note", variables={"new": MEBIBYTE * 2})
    engine.send("note", variables={"small": 1})
    assert notes() == ["noted"]
    assert incident(instance).kind == "bad_value"
    engine.retry(incident(instance), variables={"old": ""})
    assert notes() == ["noted"] * 2
    assert fresh(instance).variables["new"] == MEBIBYTE * 2


def test_messages_that_can_start_nothing_are_logged_once_and_shown(caplog, admin_client):
    flow = Workflow("w", subject=Note)
    flow.begin_on("created").then(flow.wait("w"))
    for _ in range(30):
        engine.send("created", key=404)
    for _ in range(2):
        runner.run(SWEEPS["messages"])
    assert sum(record.event == "start_failed" for record in caplog.records) == 30
    assert any("30 message(s) cannot start" in line for line in doctor.warnings(ALIAS))
    assert "There is no Note" in admin_client.get("/admin/orchestra/message/").content.decode()
    Note.objects.create(pk=404)
    runner.run(SWEEPS["messages"])
    assert Instance.objects.count() == 30
    assert not Message.objects.filter(error__isnull=False).exists()


def test_a_message_for_a_beginning_that_has_been_removed_says_so():
    flow = Workflow("w", subject=Note)
    flow.begin_on("created").then(flow.wait("w"))
    message = engine.send("created", key=404)
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.wait("w"))
    assert runner.run(SWEEPS["messages"]).failed == 0
    assert "no longer begins on 'created'" in fresh(message).error


@pytest.mark.slow
def test_a_loop_of_messages_is_left_to_workers(flow):
    count = flow.begin.then(flow.assign("count", {"n": "n + 1"}))
    count.when("n <= 300").then(flow.send("s", "tick")).then(flow.receive("r", "tick")).then(count)
    count.otherwise().then(flow.end("done"))
    instance = engine.start(flow, variables={"n": 0})
    assert 1 <= len(events(instance, "message_received")) <= 12
    Worker().drain()
    assert status(instance) == "completed"


def test_an_endless_loop_of_messages_ends_neither_a_start_nor_a_sweep(flow):
    send = flow.begin.then(flow.send("s", "tick"))
    send.then(flow.receive("r", "tick")).then(send)
    instance = engine.start(flow)
    assert runner.run(SWEEPS["messages"]).changed == 1
    assert status(instance) == "running"


def test_a_chain_of_starts_is_left_to_workers(flow):
    begin = flow.begin_on("next")
    begin.when("n < 40").then(flow.send("s", "next", variables={"n": "n + 1"}))
    begin.otherwise().then(flow.end("last"))
    engine.send("next", variables={"n": 1})
    assert 1 <= Instance.objects.count() <= 12
    Worker().drain()
    assert Instance.objects.filter(status="completed").count() == 40


def test_a_callers_own_broadcast_reaches_everyone_before_it_returns(flow):
    flow.begin.then(flow.receive("r", "go"))
    for _ in range(130):
        engine.start(flow)
    engine.broadcast("go")
    assert not Instance.objects.live().exists()


def test_a_signal_does_not_run_its_lanes_whole_queue():
    flow = Workflow("w", lane=Lane(1))
    flow.begin.when("first").then(flow.wait("w"))
    flow.begin.otherwise().then(flow.end("done"))
    first = engine.start(flow, variables={"first": True})
    for _ in range(60):
        engine.start(flow, variables={"first": False})
    signal(first, "w")
    assert 2 <= Instance.objects.filter(status="completed").count() <= 12
    Worker().drain()
    assert not Instance.objects.live().exists()


def test_a_callers_own_starts_are_all_admitted_and_run():
    flow = Workflow("w", lane=Lane(100))
    flow.begin.then(flow.wait("w"))
    with atomic():
        instances = [engine.start(flow) for _ in range(30)]
    assert [waiting(instance) for instance in instances] == [["w"]] * 30


def test_a_steps_broadcast_reaches_those_who_wait_at_the_call_and_goes_before_its_send(flow):
    other = Workflow("other")
    other.begin.then(other.receive("r", "stop"))
    early, late = engine.start(other), []

    @flow.step
    def throw(ctx):
        engine.broadcast("stop", variables={"by": "broadcast"})
        late.append(engine.start(other))
        engine.send("stop", variables={"by": "send"})

    flow.begin.then(throw)
    engine.start(flow)
    assert fresh(early).variables == {"by": "broadcast"}
    assert fresh(late[0]).variables == {"by": "send"}


def test_the_starter_hears_the_broadcast_of_an_instance_that_its_step_starts(flow):
    other = Workflow("other")
    other.begin.then(throwing(other, "verb"))
    flow.begin.then(
        flow.receive("r", "stop"), flow.step(lambda ctx: engine.start(other).pk, id="s")
    )
    assert engine.start(flow).status == "completed"


def test_a_send_does_not_pay_for_the_backlog_before_it(flow):
    receive = flow.begin.then(flow.receive("r", "tick"))
    receive.then(receive)
    for _ in range(60):
        engine.send("tick")
    instance = engine.start(flow)
    engine.send("tick")
    assert len(events(instance, "message_received")) <= 22
