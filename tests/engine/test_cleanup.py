import pytest
from django.core.management import call_command

from orchestra import ForEach, Lane, Workflow, engine
from orchestra.exceptions import AlreadyRunning, Conflict
from orchestra.models import Instance
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.helpers import (
    DAY,
    HOUR,
    complete,
    ending,
    events,
    failing,
    fresh,
    incident,
    notes,
    noting,
    signal,
    signal_item,
    status,
    waiting,
    writes_nothing,
)
from tests.testapp.models import Note

pytestmark = pytest.mark.usefixtures("workflows")


def undo(ctx):
    Note.objects.create(text=f"undo {ctx.result} for {ctx.cause}", key=ctx.idempotency_key)


def tidy(flow):
    flow.cleanup.then(
        flow.step(lambda ctx: Note.objects.create(text=f"{flow.name} {ctx.cause}").pk, id="tidy")
    )


@pytest.mark.parametrize(
    ("stop", "cause", "ending"),
    [
        (engine.cancel, "cancel", "cancelled"),
        (lambda i: engine.fail(incident(i)), "failure", "failed"),
        (lambda i: engine.cancel_branch(incident(i)), "cancel", "cancelled"),
    ],
)
def test_children_then_compensations_newest_first_then_the_branch(
    flow, workflows, stop, cause, ending
):
    items = flow.step(
        lambda ctx: ctx.locals["item"], id="items", for_each=ForEach("[1, 2]"), compensate=undo
    )
    flow.begin.then(flow.step(lambda ctx: 0, id="first", compensate=undo)).then(items).then(
        failing(flow, "broken", compensate=undo)
    )
    tidy(flow)
    instance = engine.start(flow)
    stop(instance)
    assert status(instance) == "closing"
    workflows.drain()
    assert notes() == [*(f"undo {n} for {cause}" for n in (2, 1, 0)), f"w {cause}"]
    assert status(instance) == ending
    assert fresh(instance).cleanup_outcome == "completed"


@pytest.mark.parametrize(("tidied", "outcome"), [(True, "completed"), (False, "expired")])
def test_a_child_inside_a_scope_is_cancelled_and_waited_for(flow, workflows, tidied, outcome):
    child = Workflow("child")
    child.begin.then(child.wait("w"))
    child.cleanup.then(child.wait("slow")).then(
        child.step(lambda ctx: ctx.cause, id="why", into="cause")
    )
    scope = flow.begin.then(flow.scope("scope"))
    scope.begin.then(scope.call("c", child))
    tidy(flow)
    parent = engine.start(flow, timeout=DAY, cleanup_allowance=HOUR)
    born = parent.children.get()
    workflows.advance(DAY - HOUR)
    assert status(parent) == "closing"
    assert status(born) == "closing"
    assert notes() == []
    signal(born, "slow") if tidied else workflows.advance(HOUR)
    assert list(Instance.objects.order_by("pk").values_list("status", "cleanup_outcome")) == [
        ("timed_out", outcome),
        ("cancelled", outcome),
    ]
    assert (fresh(born).variables, notes()) == (
        ({"cause": "cancel"}, ["w timeout"]) if tidied else ({}, [])
    )


def test_terminate_skips_the_cleanup_of_the_whole_family(flow):
    child = Workflow("child")
    child.begin.then(child.wait("w"))
    tidy(child)
    flow.begin.then(flow.call("c", child))
    engine.terminate(engine.start(flow))
    assert list(Instance.objects.order_by("pk").values_list("status", "cleanup_outcome")) == [
        ("terminated", "preempted"),
        ("terminated", "preempted"),
    ]


@pytest.mark.parametrize(
    ("verb", "outcome"),
    [(engine.skip, "failed"), (engine.cancel_branch, "failed"), (engine.fail, "failed")],
)
def test_with_no_limit_a_failed_refund_waits_for_an_operator(flow, workflows, verb, outcome):
    flow.begin.then(noting(flow, "pay", compensate=lambda ctx: 1 / 0)).then(flow.wait("w"))
    engine.cancel(instance := engine.start(flow))
    workflows.advance(DAY)
    engine.retry(incident(instance))
    workflows.advance(DAY)
    assert status(instance) == "closing"
    assert len(events(instance, "step_failed")) == 6
    assert notes() == ["pay"]
    verb(incident(instance))
    assert status(instance) == "cancelled"
    assert fresh(instance).cleanup_outcome == outcome


def test_only_at(flow):
    flow.begin.then(flow.wait("a")).then(flow.wait("b"))
    instance = engine.start(flow)
    with writes_nothing(), pytest.raises(Conflict, match="is at"):
        engine.cancel(instance, only_at=["b"])
    engine.cancel(instance, only_at=["a", "b"])
    assert instance.status == "cancelled"
    assert instance.cleanup_outcome == ""


def test_a_withdrawn_step_that_never_reports_is_compensated_with_no_result(flow, workflows):
    flow.begin.then(noting(flow, "pay", background=True, compensate=undo))
    instance = engine.start(flow)
    jobs.fetch_one()
    engine.cancel(instance)
    workflows.advance(seconds=30)
    assert notes() == []
    workflows.advance(minutes=5)
    assert notes() == ["undo None for cancel"]
    assert status(instance) == "cancelled"


def test_an_abandoned_step_is_listed_and_finishes_quietly(flow, workflows):
    flow.begin.then(failing(flow, "upload", background=True, abandon=True, timeout=HOUR)).then(
        noting(flow, "next")
    )
    instance, job = engine.start(flow, timeout="PT20S"), jobs.fetch_one()
    workflows.advance(seconds=30)
    call_command("orchestra_sweep", verbosity=0)
    history = instance.events.count()
    assert status(instance) == "timed_out"
    assert waiting(instance) == ["upload"]
    assert instance.events.last().data["abandoned"] == ["upload"]
    jobs.perform(job, Heartbeat())
    workflows.advance(DAY)
    assert waiting(instance) == []
    assert instance.events.count() == history
    assert instance.incidents.count() == 0
    assert notes() == []


def test_a_successor_has_the_variables_the_key_and_the_current_version(flow):
    child = Workflow("child")
    count = child.begin.then(
        child.step(lambda ctx: {"n": fresh(ctx.instance).variables.get("n", 0) + 1}, id="count")
    )
    count.when("n < 3").then(child.end("again", continue_as_new=True))
    count.otherwise().then(child.wait("w"))
    first = engine.start(child, unique_key="k")
    last = first.successor.successor
    with pytest.raises(AlreadyRunning) as caught:
        engine.start(child, unique_key="k")
    assert caught.value.instance == last
    assert last.variables == {"n": 3}
    assert last.successor is None

    flow.begin.then(flow.call("c", child, outputs={"n": "n"}))
    parent = engine.start(flow)
    signal(parent.children.live().get(), "w")
    assert status(parent) == "completed"
    assert fresh(parent).variables == {"n": 3}


def test_a_redrive_resumes_everywhere_and_repeats_no_finished_step(flow, workflows):
    child, keys = Workflow("child"), []
    child.begin.then(noting(child, "in child")).then(child.wait("w"))
    flaky = flow.step(
        lambda ctx: keys.append(ctx.idempotency_key) or 1 / (len(keys) - 1),
        id="flaky",
        on_failure="fail",
    )
    items = flow.wait("items", for_each=ForEach("[1, 2]"), into="results")
    join, go = flow.parallel("join"), flow.wait("go")
    flow.begin.then(noting(flow, "done"), flow.task("task"), items, flow.call("c", child)).then(
        join
    )
    flow.begin.then(go).then(flaky).then(join)
    failed = engine.start(flow, timeout=DAY, unique_key="k")
    signal_item(failed, 0, n=0)
    signal(failed, "go")
    workflows.advance(HOUR)

    successor = engine.redrive(failed)
    with writes_nothing(), pytest.raises(Conflict, match="has a successor"):
        engine.redrive(failed)
    assert failed.successor == successor
    assert successor.deadline == failed.deadline
    assert keys[0] == keys[1]
    complete(successor, "task")
    signal_item(successor, 1, n=1)
    signal(successor.children.get(), "w")
    assert status(successor) == "completed"
    assert notes() == ["done", "in child"]
    assert fresh(successor).variables == {"results": [{"n": 0}, {"n": 1}]}


@pytest.mark.parametrize("why", ["deadline has passed", "cleaned up", "not failed"])
def test_a_redrive_is_refused(flow, workflows, why):
    flow.begin.then(failing(flow, "s", on_failure="incident" if why == "not failed" else "fail"))
    if why == "cleaned up":
        tidy(flow)
    instance = engine.start(flow, timeout=DAY)
    workflows.advance(DAY * 2)
    with writes_nothing(), pytest.raises(Conflict, match=why):
        engine.redrive(instance)


def test_no_compensation_runs_until_the_children_have_finished(flow, workflows):
    child = Workflow("child")
    child.begin.then(child.wait("w"))
    child.cleanup.then(child.wait("slow"))
    pay = noting(flow, "pay", compensate=lambda ctx: Note.objects.create(text="refund").pk)
    flow.begin.then(pay).then(flow.call("c", child))
    flow.cleanup.then(noting(flow, "tidy"))
    engine.cancel(parent := engine.start(flow))
    workflows.advance(DAY)
    assert status(parent) == "closing"
    assert notes() == ["pay"]
    signal(parent.children.get(), "slow")
    workflows.drain()
    assert status(parent) == "cancelled"
    assert notes() == ["pay", "refund", "tidy"]


def test_each_compensation_keeps_a_key_of_its_own_through_its_retries(flow, workflows):
    done, undone = [], []

    def undo(ctx):
        undone.append(ctx.idempotency_key)
        return 1 / (ctx.attempt - 1)

    @flow.step(for_each=ForEach("[1, 2]"), compensate=undo)
    def pay(ctx):
        done.append(ctx.idempotency_key)

    flow.begin.then(pay).then(flow.wait("w"))
    engine.cancel(instance := engine.start(flow))
    workflows.advance(HOUR)
    assert undone[::2] == undone[1::2]
    assert len(undone) == 4
    assert len({*done, *undone}) == 4
    assert ending(instance) == ("cancelled", "completed")


def test_a_failing_step_ends_a_cleanup_that_the_cancel_limited(flow):
    flow.begin.then(flow.wait("w"))
    flow.cleanup.then(failing(flow, "tidy"))
    engine.cancel(instance := engine.start(flow), within=HOUR)
    assert ending(instance) == ("cancelled", "failed")
    assert instance.incidents.open().count() == 0


def test_a_cancel_cannot_pass_itself_off_as_a_timeout(flow):
    flow.begin.then(flow.wait("w"))
    flow.cleanup.then(flow.step(lambda ctx: ctx.cause, id="why", into="seen"))
    instance = engine.start(flow, variables={"cause": "timeout"})
    engine.cancel(instance, reason="timeout")
    assert status(instance) == "cancelled"
    assert fresh(instance).variables["seen"] == "cancel"


@pytest.mark.parametrize(
    ("stop", "expected"),
    [(engine.cancel, "cancelled"), (engine.terminate, "terminated"), (None, "timed_out")],
)
def test_a_queued_instance_ends_with_no_cleanup(workflows, stop, expected):
    flow = Workflow("w", lane=Lane(1))
    flow.begin.then(flow.wait("w"))
    flow.cleanup.then(noting(flow, "tidy"))
    engine.start(flow)
    queued = engine.start(flow, timeout="PT70S", cleanup_allowance="PT10S")
    workflows.drain()
    stop(queued) if stop else workflows.advance(seconds=70)
    assert ending(queued) == (expected, "")
    assert notes() == []
    assert events(queued, "cleanup_started") == []


def test_the_cleanups_outcome_is_shown_beside_the_status(flow, admin_client, capsys):
    flow.begin.then(flow.wait("w"))
    flow.cleanup.then(failing(flow, "tidy"))
    engine.cancel(instance := engine.start(flow), within=HOUR)
    call_command("orchestra_show", str(instance.pk))
    url = "/admin/orchestra/instance/"
    pages = [admin_client.get(u, follow=True).text for u in (url, f"{url}{instance.pk}/change/")]
    for text in (capsys.readouterr().out, *pages):
        assert "Cancelled, cleanup failed" in text
    read = admin_client.get(f"/api/instances/{instance.pk}/").json()
    assert read["status"] == "cancelled"
    assert read["cleanup_outcome"] == "failed"
