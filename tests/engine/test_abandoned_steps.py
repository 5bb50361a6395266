"""Steps that a stopped instance leaves running."""

import pytest
from django.core.management import call_command

from orchestra import engine
from orchestra.exceptions import DefinitionError
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.helpers import (
    DAY,
    HOUR,
    ending,
    notes,
    noting,
    status,
    waiting,
)
from tests.races.tools import Gate, Racer
from tests.testapp.models import Note

pytestmark = pytest.mark.usefixtures("workflows")
CLOCKS = {"timeout": "PT70S", "cleanup_allowance": "PT10S"}
LOOSE = {"background": True, "abandon": True, "timeout": HOUR}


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
    instance, job = engine.start(flow, **CLOCKS), jobs.fetch_one()
    worker = Racer(lambda: jobs.perform(job, Heartbeat()))
    gate.until_reached()
    workflows.advance(seconds=61)
    meanwhile = ending(instance), waiting(instance)
    gate.open()
    assert worker.outcome() is None
    assert meanwhile == (("timed_out", "completed"), ["upload"])
    assert notes() == ["tidy", "upload"]
    assert waiting(instance) == []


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
            "claim": lambda: claimed.append(jobs.fetch_one()),
            "begin": lambda: jobs.perform(claimed.pop(), Heartbeat()),
        }[act]()
    workflows.drain()
    assert status(instance) == "closing"
    assert notes() == ["upload"]


def test_an_abandoned_step_whose_worker_is_lost_is_not_run_again(flow, workflows):
    flow.begin.then(noting(flow, "upload", **LOOSE))
    instance, _ = engine.start(flow, timeout="PT20S"), jobs.fetch_one()
    workflows.advance(seconds=20)
    history = instance.events.count()
    workflows.advance(DAY)
    assert notes() == []
    assert waiting(instance) == []
    assert instance.events.count() == history
