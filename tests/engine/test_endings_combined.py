"""Where deadlines, cleanup, children, resources and redrive meet."""

import pytest
from django.utils import timezone

from orchestra import ForEach, Retry, Workflow, engine
from orchestra.exceptions import Conflict
from orchestra.store import leases
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.boxes import taking
from tests.database import ALIAS
from tests.helpers import HOUR, failing, fresh, notes, noting, signal, status
from tests.testapp.models import Note

pytestmark = pytest.mark.django_db(transaction=True)
CLOCKS = {"timeout": "PT70S", "cleanup_allowance": "PT10S"}


def refund(ctx):
    Note.objects.create(text=f"refund {ctx.result}")


@pytest.mark.parametrize("in_child", [False, True])
def test_a_step_that_is_claimed_past_a_deadline_does_not_run(flow, workflows, in_child):
    inner = Workflow("child") if in_child else flow
    inner.begin.then(noting(inner, "pay", background=True, compensate=refund))
    if in_child:
        flow.begin.then(flow.call("call", inner))
    instance = engine.start(flow, **CLOCKS)
    workflows._move_to(timezone.now() + HOUR)
    jobs.perform(jobs.fetch_one(), Heartbeat())
    assert notes() == []
    assert fresh(instance).verdict == "Timed out"


@pytest.mark.parametrize("how", ["lapse", "shutdown"])
def test_a_step_whose_worker_never_reported_is_compensated(flow, workflows, how):
    slow = Retry(3, backoff=HOUR)
    flow.begin.then(noting(flow, "pay", background=True, retry=slow, compensate=refund))
    instance, job = engine.start(flow), jobs.fetch_one()
    workflows.advance(minutes=10) if how == "lapse" else leases.give_back(ALIAS, job.lease)
    engine.cancel(instance)
    workflows.drain()
    assert notes() == ["refund None"]


def test_a_step_that_reported_its_failure_is_not_compensated(flow, workflows):
    flow.begin.then(failing(flow, "pay", background=True, compensate=refund))
    instance = engine.start(flow)
    workflows.advance(hours=1)
    engine.retry(instance.incidents.get())
    workflows.drain()
    engine.cancel(instance)
    assert fresh(instance).verdict == "Cancelled"


@pytest.mark.parametrize(("how", "outcome"), [("fails", "failed"), ("waits", "expired")])
def test_a_childs_bad_cleanup_shows_on_its_parent(flow, workflows, how, outcome):
    child = Workflow("child")
    child.begin.then(child.wait("w"))
    child.cleanup.then(failing(child, "refund") if how == "fails" else child.wait("refund"))
    flow.begin.then(flow.call("call", child))
    instance = engine.start(flow, **CLOCKS)
    workflows.advance(seconds=80)
    assert status(instance) == "timed_out"
    assert fresh(instance).cleanup_outcome == outcome


def test_a_redrive_keeps_items_that_finished_in_the_failing_turn(flow):
    faults = [RuntimeError()]

    @flow.step(on_failure="fail", for_each=ForEach("[1, 2, 3, 4]"), into="out")
    def echo(ctx):
        if ctx.variables["item"] == 3 and faults:
            raise faults.pop()
        return ctx.variables["item"]

    flow.begin.then(echo)
    assert engine.redrive(engine.start(flow)).variables == {"out": [1, 2, 3, 4]}


@pytest.mark.parametrize("what", ["abandoned", "child held"])
def test_a_redrive_that_would_lose_or_repeat_a_step_is_refused(flow, box, workflows, what):
    child = Workflow("child")
    child.begin.then(taking(child, box, "a")).then(child.wait("w"))
    loose = {"background": True, "abandon": True, "timeout": HOUR}
    side = noting(flow, "side", **loose) if what == "abandoned" else flow.call("side", child)
    flow.begin.then(side)
    flow.begin.then(flow.wait("w")).then(failing(flow, "fail", on_failure="fail"))
    instance = engine.start(flow)
    jobs.fetch_one() if what == "abandoned" else workflows.drain()
    signal(instance, "w")
    with pytest.raises(Conflict, match="cannot be redriven"):
        engine.redrive(instance)


@pytest.mark.parametrize("where", ["abandoned", "child", "predecessor"])
def test_a_resource_is_not_released_while_a_step_may_be_using_it(flow, box, workflows, where):
    first = flow.begin.then(flow.choice("first"))
    first.when(lambda ctx: ctx.held(box)).then(flow.wait("later"))
    take = first.otherwise().then(taking(flow, box, "a"))
    inner = Workflow("child") if where == "child" else flow
    use = noting(inner, "use", background=True, abandon=where == "abandoned", timeout=HOUR)
    if where == "child":
        inner.begin.then(use)
    take.then(flow.call("call", inner) if where == "child" else use)
    take.then(flow.wait("w")).then(flow.end("again", continue_as_new=True))
    instance = engine.start(flow)
    jobs.perform(jobs.fetch_one(), Heartbeat())
    job = jobs.fetch_one()
    if where == "predecessor":
        signal(instance, "w")
    engine.cancel(instance.successor or instance)
    workflows.drain()
    assert box.released == []
    workflows.advance(minutes=5) if where != "abandoned" else jobs.perform(job, Heartbeat())
    workflows.drain()
    assert box.released == ["a"]
