"""The order and the limits of a cleanup, and the steps that it leaves running."""

import pytest
from django.core.management import call_command

from orchestra import ForEach, Lane, Workflow, engine
from orchestra.exceptions import DefinitionError
from orchestra.workers import jobs
from orchestra.workers.heartbeat import Heartbeat
from tests.helpers import DAY, HOUR, events, failing, fresh, notes, noting, signal, status, waiting
from tests.races.tools import Gate, Racer
from tests.testapp.models import Note

pytestmark = pytest.mark.usefixtures("workflows")
CLOCKS = {"timeout": "PT70S", "cleanup_allowance": "PT10S"}
LOOSE = {"background": True, "abandon": True, "timeout": HOUR}


def ending(instance):
    return status(instance), fresh(instance).cleanup_outcome


def test_no_compensation_runs_until_the_children_have_finished(flow, workflows):
    child = Workflow("child")
    child.begin.then(child.wait("w"))
    child.cleanup.then(child.wait("slow"))
    pay = noting(flow, "pay", compensate=lambda ctx: Note.objects.create(text="refund").pk)
    flow.begin.then(pay).then(flow.call("c", child))
    flow.cleanup.then(noting(flow, "tidy"))
    engine.cancel(parent := engine.start(flow))
    workflows.advance(DAY)
    assert (status(parent), notes()) == ("closing", ["pay"])
    signal(parent.children.get(), "slow")
    workflows.drain()
    assert (status(parent), notes()) == ("cancelled", ["pay", "refund", "tidy"])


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
    assert (undone[::2], len(undone), len({*done, *undone})) == (undone[1::2], 4, 4)
    assert ending(instance) == ("cancelled", "completed")


def test_a_failing_step_ends_a_cleanup_that_the_cancel_limited(flow):
    flow.begin.then(flow.wait("w"))
    flow.cleanup.then(failing(flow, "tidy"))
    engine.cancel(instance := engine.start(flow), within=HOUR)
    assert (ending(instance), instance.incidents.open().count()) == (("cancelled", "failed"), 0)


def test_a_cancel_cannot_pass_itself_off_as_a_timeout(flow):
    flow.begin.then(flow.wait("w"))
    flow.cleanup.then(flow.step(lambda ctx: ctx.cause, id="why", into="seen"))
    instance = engine.start(flow, variables={"cause": "timeout"})
    engine.cancel(instance, reason="timeout")
    assert (status(instance), fresh(instance).variables["seen"]) == ("cancelled", "cancel")


@pytest.mark.parametrize(
    ("stop", "expected"),
    [(engine.cancel, "cancelled"), (engine.terminate, "terminated"), (None, "timed_out")],
)
def test_a_queued_instance_ends_with_no_cleanup(workflows, stop, expected):
    flow = Workflow("w", lane=Lane(1))
    flow.begin.then(flow.wait("w"))
    flow.cleanup.then(noting(flow, "tidy"))
    engine.start(flow)
    queued = engine.start(flow, **CLOCKS)
    workflows.drain()
    stop(queued) if stop else workflows.advance(seconds=70)
    assert (ending(queued), notes(), events(queued, "cleanup_started")) == ((expected, ""), [], [])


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
    assert (read["status"], read["cleanup_outcome"]) == ("cancelled", "failed")


def test_an_abandoned_step_needs_a_timeout(flow):
    flow.begin.then(noting(flow, "upload", background=True, abandon=True))
    with pytest.raises(DefinitionError, match="timeout"):
        engine.start(flow)


@pytest.mark.django_db(transaction=True)
def test_a_running_abandoned_step_holds_up_no_cleanup_and_finishes_later(flow, workflows, settings):
    settings.ORCHESTRA, gate = {"LEASE": 600}, Gate()

    @flow.step(**LOOSE)
    def upload(ctx):
        gate.pause()
        Note.objects.create(text="upload")

    flow.begin.then(upload).then(noting(flow, "next"))
    flow.cleanup.then(noting(flow, "tidy"))
    instance, job = engine.start(flow, **CLOCKS), jobs.claim()
    worker = Racer(lambda: jobs.perform(job, Heartbeat()))
    gate.until_reached()
    workflows.advance(seconds=61)
    meanwhile = ending(instance), waiting(instance)
    gate.open()
    assert (worker.outcome(), meanwhile) == (None, (("timed_out", "completed"), ["upload"]))
    assert (notes(), waiting(instance)) == (["tidy", "upload"], [])


@pytest.mark.parametrize("order", ["sweep claim begin", "claim begin sweep", "claim sweep begin"])
def test_an_abandoned_step_that_has_not_begun_by_the_work_deadline_runs_during_cleanup(
    flow, workflows, order
):
    flow.begin.then(noting(flow, "upload", **LOOSE))
    flow.cleanup.then(flow.wait("tidy"))
    instance, claimed = engine.start(flow, **CLOCKS), []
    workflows._move_to(instance.check_at)
    for act in order.split():
        {
            "sweep": lambda: call_command("orchestra_sweep", "deadlines", verbosity=0),
            "claim": lambda: claimed.append(jobs.claim()),
            "begin": lambda: jobs.perform(claimed.pop(), Heartbeat()),
        }[act]()
    workflows.drain()
    assert (status(instance), notes()) == ("closing", ["upload"])


def test_an_abandoned_step_whose_worker_is_lost_is_not_run_again(flow, workflows):
    flow.begin.then(noting(flow, "upload", **LOOSE))
    instance, _ = engine.start(flow, timeout="PT20S"), jobs.claim()
    workflows.advance(seconds=20)
    history = instance.events.count()
    workflows.advance(DAY)
    assert (notes(), waiting(instance), instance.events.count()) == ([], [], history)
