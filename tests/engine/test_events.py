"""Sending, escalating, conditions, compensating, and watching a whole scope."""

import pytest

from orchestra import ForEach, Workflow, engine
from orchestra.engine.after_commit.message_starts import start_for
from orchestra.exceptions import StepError
from orchestra.models import Instance, Message
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.database import ALIAS
from tests.helpers import (
    DAY,
    failing,
    fresh,
    incident,
    notes,
    noting,
    signal,
    signal_item,
    status,
    waiting,
)
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("nested", [False, True])
def test_during_runs_beside_a_scopes_work_or_instead_of_it(flow, workflows, nested):
    scope = flow.scope("s") if nested else flow
    if nested:
        flow.begin.then(scope).then(noting(flow, "after"))
    scope.begin.then(scope.wait("work"))
    scope.during.every(DAY).then(noting(scope, "daily"))
    scope.during.on_message("stop").then(scope.wait("stopping"))
    instance = engine.start(flow)
    workflows.advance(days=2)
    engine.send("stop")
    workflows.advance(days=2)
    assert waiting(instance) == ["stopping"]
    signal(instance, "stopping")
    assert status(instance) == "completed"
    assert notes() == ["daily", "daily", *["after"] * nested]


def test_during_catches_an_error_but_not_that_of_its_own_branch(flow):
    flow.begin.then(failing(flow, "first", StepError("x")))
    flow.during.on_error().then(failing(flow, "second", StepError("x")))
    assert incident(engine.start(flow)).node == "second"


def test_during_survives_a_migration(workflows):
    for name in ("old", "new"):
        flow = Workflow("w", replace=True)
        flow.begin.then(flow.wait("w"))
        flow.during.after(DAY).then(flow.end(name))
        instance = Instance.objects.first() or engine.start(flow)
    engine.migrate(instance)
    workflows.advance(days=1)
    assert fresh(instance).end_node == "new"


@pytest.mark.parametrize("interrupt", [True, False])
def test_an_escalation_reaches_a_parent(flow, interrupt):
    child = Workflow("child")
    child.begin.then(child.escalate("e", "late")).then(child.wait("w"))
    call = flow.begin.then(flow.call("call", child))
    call.on_escalation("other").then(noting(flow, "wrong"))
    call.on_escalation(interrupt=interrupt).then(noting(flow, "heard"))
    child_status = status(engine.start(flow).children.get())
    assert notes() == ["heard"]
    assert child_status == ("cancelled" if interrupt else "running")


def test_conditions_are_read_again_when_a_variable_is_set(flow):
    wait = flow.begin.then(flow.condition("enough", "n > 9"))
    wait.on_condition("n % 2 == 1", interrupt=False).then(noting(flow, "odd"))
    instance = engine.start(flow, variables={"n": 0})
    for n in (1, 3, 4, 5):
        engine.set_variables(instance, {"n": n})
    engine.suspend(instance)
    engine.set_variables(instance, {"n": 10})
    assert notes() == ["odd", "odd"]
    assert waiting(instance) == ["enough"]
    engine.resume(instance)
    assert status(instance) == "completed"


def test_a_condition_that_cannot_be_read_is_an_incident(flow):
    flow.begin.then(flow.wait("w")).on_condition("late").then(flow.end("late"))
    engine.retry(incident(instance := engine.start(flow)), variables={"late": True})
    assert fresh(instance).end_node == "late"


def test_compensating_undoes_only_its_own_item_and_each_visit_once(flow, workflows):
    def undo(ctx):
        Note.objects.create(text=f"undo {ctx.variables['item']}")

    each = flow.scope("each", for_each=ForEach("[1, 2]"))
    book = each.begin.then(noting(each, "book", compensate=undo))
    book.when("item == 2").then(each.compensate("regret"))
    book.otherwise().then(each.end("kept"))
    pack = flow.begin.then(each).then(noting(flow, "pack"))
    pack.on_compensation().then(noting(flow, "unpack"))
    pack.then(flow.wait("w"))
    instance = engine.start(flow)
    workflows.drain()
    engine.cancel(instance)
    workflows.drain()
    assert notes() == ["book", "book", "undo 2", "pack", "unpack", "undo 1"]


def test_compensating_waits_for_a_step_that_it_withdrew(flow, workflows):
    pay = noting(flow, "pay", background=True)
    pay.on_compensation().then(noting(flow, "refund"))
    flow.begin.then(pay)
    flow.begin.then(flow.wait("w")).then(flow.compensate("undo", terminate=True))
    instance, job = engine.start(flow), jobs.fetch_one()
    signal(instance, "w")
    jobs.perform(job, Heartbeat())
    workflows.advance(minutes=1)
    assert notes() == ["pay", "refund"]
    assert fresh(instance).verdict == "Completed"


def test_a_message_goes_to_a_waiting_token_or_else_starts_an_instance_once(flow, workflows):
    flow.begin_on("order").then(flow.receive("more", "order"))
    sender = Workflow("sender")
    sender.begin.then(sender.send("s", "order", variables={"n": "1 + 1"}))
    for _ in range(2):
        engine.send("order", idempotency_key="k", variables={"n": 1})
    workflows.drain()
    engine.start(sender)
    workflows.drain()
    instance = Instance.objects.get(workflow="w")
    assert instance.status == "completed"
    assert instance.variables == {"n": 2}
    assert set(Message.objects.values_list("status", "instance")) == {("delivered", instance.pk)}


def test_a_broadcast_is_heard_once_by_its_sender_and_by_others(flow, workflows):
    wait = flow.begin.then(flow.wait("w"))
    wait.on_message("news", interrupt=False).then(noting(flow, "heard"))
    flow.begin.then(flow.wait("go")).then(flow.send("s", "news", broadcast=True))
    first, _ = engine.start(flow), engine.start(flow)
    signal(first, "go")
    workflows.drain()
    assert notes() == ["heard", "heard"]


def test_a_message_starts_nothing_while_a_new_or_suspended_instance_wants_it(flow, workflows):
    flow.begin_on("m").then(flow.receive("second", "m")).then(flow.receive("third", "m"))
    for _ in range(2):
        engine.send("m")
    workflows.drain()
    engine.suspend(instance := Instance.objects.get())
    engine.send("m")
    workflows.drain()
    engine.resume(instance)
    workflows.drain()
    assert Instance.objects.get().status == "completed"


def test_two_deliveries_of_one_message_start_one_instance(flow):
    flow.begin_on("m").then(flow.end("e"))
    message = engine.send("m")
    assert [bool(start_for(ALIAS, message)) for _ in range(2)] == [True, False]
    assert Instance.objects.count() == 1


def test_a_child_gives_back_only_what_it_set(flow):
    child = Workflow("child")
    child.begin.then(child.wait("w"))
    flow.begin.then(flow.call("call", child, inputs="all", outputs="all"))
    instance = engine.start(flow, variables={"paid": False})
    engine.set_variables(instance, {"paid": True})
    signal(instance.children.get(), "w", parcel=1)
    assert fresh(instance).variables == {"paid": True, "parcel": 1}


@pytest.mark.parametrize("by", ["step", "end"])
def test_an_error_crosses_calls_to_a_catcher_that_names_it(flow, by):
    inner, middle = Workflow("inner"), Workflow("middle")
    inner.begin.then(
        failing(inner, "s", StepError("x")) if by == "step" else inner.end("e", error="x")
    )
    middle.begin.then(middle.call("call", inner))
    flow.begin.then(flow.call("call", middle)).on_error("x").then(flow.end("caught"))
    assert engine.start(flow).end_node == "caught"
    assert not Instance.objects.live().exists()


def test_a_handler_does_not_catch_its_own_escalation(flow):
    scope = flow.scope("scope")
    scope.begin.then(scope.escalate("first", "late")).then(scope.wait("work"))
    scope.during.on_escalation("late", interrupt=False).then(scope.escalate("again", "late"))
    flow.begin.then(scope).on_escalation("late", interrupt=False).then(flow.wait("told"))
    assert waiting(engine.start(flow)) == ["told", "work"]


def test_a_compensate_node_leaves_alone_a_for_each_that_is_still_running(flow, workflows):
    items = flow.wait("items", for_each=ForEach("[1, 2]"), compensate=lambda ctx: None)
    flow.begin.then(items, undo := flow.wait("undo"))
    undo.then(flow.compensate("compensate"))
    instance = engine.start(flow)
    signal_item(instance, 0)
    signal(instance, "undo")
    workflows.drain()
    assert not instance.events.filter(kind="compensated").exists()
