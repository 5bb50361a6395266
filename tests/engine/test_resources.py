import threading
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from orchestra import Lane, Workflow, engine
from orchestra.definition.registry import registry
from orchestra.exceptions import Conflict
from orchestra.models import Instance, Resource
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests import jobs
from tests.boxes import release, taking
from tests.database import connection
from tests.helpers import (
    DAY,
    failing,
    fresh,
    incident,
    signal,
    status,
    writes_nothing,
)
from tests.races.tools import Gate, Racer

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "way", ["complete", "cancel", "cancel_all", "terminate", "timeout", "removed", "by hand"]
)
def test_each_is_released_however_it_ends_and_a_failed_release_is_retried(
    flow, box, workflows, way
):
    flow.begin.then(taking(flow, box, "a", "b")).then(flow.wait("w"))
    instance = engine.start(flow, timeout=DAY)
    workflows.drain()
    box.stuck.add("a")
    {
        "complete": lambda: signal(instance, "w"),
        "cancel": lambda: engine.cancel(instance),
        "cancel_all": lambda: engine.cancel_all(flow),
        "terminate": lambda: engine.terminate(instance),
        "timeout": lambda: workflows.advance(DAY),
        "removed": lambda: engine.cancel_all(registry.pop("w").definition.name),
        "by hand": lambda: Instance.objects.update(status="failed"),
    }[way]()
    workflows.advance(minutes=10)
    stuck = Resource.objects.unreleased().get()
    assert stuck.handle == "a"
    assert stuck.error == "OSError: stuck"
    assert stuck.attempts == 6
    assert box.released == ["b"]
    box.stuck.clear()
    workflows.advance(hours=1)
    assert box.live == set()
    assert Resource.objects.unreleased().count() == 0


def test_a_retry_gets_the_same_handle_and_a_successor_keeps_it(flow, box, workflows):
    acquired = []
    box.on_acquire = staticmethod(lambda: acquired.append(1))
    take = flow.step(
        lambda ctx: ctx.acquire(box) and 1 / (ctx.attempt - 1), id="take", background=True
    )
    choice = flow.begin.then(flow.choice("has one"))
    choice.when(lambda ctx: ctx.held(box)).then(flow.wait("w"))
    choice.otherwise().then(take).then(flow.end("again", continue_as_new=True))
    instance = engine.start(flow)
    workflows.advance(minutes=1)
    assert acquired == [1]
    assert instance.successor.resources.get().status == "held"
    signal(instance.successor, "w")
    workflows.drain()
    assert box.released == ["box"]


def test_an_inline_step_cannot_acquire(flow, box):
    flow.begin.then(flow.step(lambda ctx: ctx.acquire(box), id="s"))
    assert "background=True" in incident(engine.start(flow)).message


@pytest.mark.parametrize("limit", [1, 2])
def test_starts_at_once_own_their_resources_and_a_failed_acquire_wedges_nothing(
    box, workflows, limit
):
    flow = Workflow("w", lane=Lane(limit))
    flow.begin.then(taking(flow, box, "fine", "broken", on_failure="fail"))
    gate = Gate()
    racers = [Racer(lambda: gate.pause() or engine.start(flow)) for _ in range(2)]
    gate.open()
    instances = [racer.outcome() for racer in racers]
    workflows.advance(minutes=5)
    assert [(status(i), i.resources.count()) for i in instances] == [("failed", 2)] * 2
    assert box.live == set()
    assert box.released.count(None) == 2


def test_a_payment_succeeds_just_after_its_instance_was_cancelled(flow, box):
    gate, refunds = Gate(), []
    pay = flow.step(
        lambda ctx: ctx.acquire(box) and (gate.pause() or "paid"),
        id="pay",
        background=True,
        compensate=lambda ctx: refunds.append(ctx.result),
    )
    flow.begin.then(pay)
    instance, worker = engine.start(flow), Racer(Worker().drain)
    gate.until_reached()
    engine.cancel(instance)
    Worker().drain()
    assert status(instance) == "closing"
    assert refunds == []
    assert box.released == []
    gate.open()
    assert worker.outcome() is None
    assert refunds == ["paid"]
    assert box.released == ["box"]
    assert fresh(instance).cleanup_outcome == "completed"


def test_a_step_that_was_withdrawn_can_record_no_resource(flow, box):
    flow.begin.then(taking(flow, box, "a"))
    instance, job = engine.start(flow), jobs.fetch_one()
    engine.cancel(instance)
    jobs.perform(job, Heartbeat())
    assert Resource.objects.count() == 0
    assert box.live == set()


@pytest.mark.parametrize("reports", ["in time", "during the release", "after the release"])
def test_an_acquire_in_flight_is_released_whenever_it_reports(flow, box, reports):
    acquiring, releasing = Gate(), Gate()
    box.on_acquire, box.on_release = staticmethod(acquiring.pause), staticmethod(releasing.pause)
    flow.begin.then(taking(flow, box, "a"))
    instance, job = engine.start(flow), jobs.fetch_one()
    step = Racer(lambda: jobs.perform(job, Heartbeat()))
    acquiring.until_reached()
    engine.terminate(instance)
    assert release().changed == 0
    assert box.released == []
    if reports != "in time":
        for minutes in (2, 4):
            with time_machine.travel(timezone.now() + timedelta(minutes=minutes)):
                runner.run(SWEEPS["leases"])
        sweep = Racer(release)
        releasing.until_reached()
        if reports == "after the release":
            releasing.open()
            sweep.outcome()
    acquiring.open()
    step.outcome()
    releasing.open()
    if reports != "in time":
        sweep.outcome()
    release()
    assert box.released[-1] == "a"
    assert box.live == set()
    assert Resource.objects.unreleased().count() == 0
    assert Resource.objects.count() == (2 if reports == "after the release" else 1)


def test_the_admin_lists_the_unreleased_and_releases_one_now(flow, box, workflows, admin_client):
    flow.begin.then(taking(flow, box, "sticky", "other"))
    box.stuck.add("sticky")
    engine.start(flow)
    workflows.drain()
    page = admin_client.get("/admin/orchestra/resource/").text
    assert "box sticky" in page
    assert "box other" not in page
    url = f"/admin/orchestra/resource/{Resource.objects.unreleased().get().pk}/repair/release/"
    assert "OSError: stuck" in admin_client.post(url, {"confirmed": "yes"}, follow=True).text
    box.stuck.clear()
    admin_client.post(url, {"confirmed": "yes"})
    assert box.live == set()


def test_releases_that_hang_are_waited_for_together(flow, box, settings):
    settings.ORCHESTRA = {"LOCK_WAIT": 30}
    flow.begin.then(taking(flow, box, *"abcdefgh"))
    engine.start(flow)
    jobs.perform(jobs.fetch_one(), Heartbeat())
    all_hanging = threading.Barrier(8)
    box.on_release = staticmethod(lambda: all_hanging.wait(20))
    runner.run(SWEEPS["resources"])
    assert sorted(box.released) == [*"abcdefgh"]


def test_a_resource_is_acquired_and_released_outside_any_transaction(flow, box, workflows):
    seen = []
    box.on_acquire = box.on_release = staticmethod(lambda: seen.append(connection.in_atomic_block))
    flow.begin.then(taking(flow, box, "a"))
    engine.start(flow)
    workflows.drain()
    assert seen == [False, False]
    assert Resource.objects.get().status == "released"


def test_an_instance_that_held_a_resource_is_not_redriven(flow, box):
    flow.begin.then(taking(flow, box, "a")).then(failing(flow, "s", on_failure="fail"))
    instance = engine.start(flow)
    jobs.perform(jobs.fetch_one(), Heartbeat())
    with writes_nothing(), pytest.raises(Conflict, match="resources"):
        engine.redrive(instance)


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_successor_that_ends_in_its_first_turn_passes_it_on(flow, box, workflows, goes_on):
    count = flow.step(lambda ctx: {"n": ctx.variables["n"] + 1}, id="count")
    count.then(flow.end("again", continue_as_new=True))
    which = flow.begin.then(flow.choice("which"))
    which.when("n == 2").then(flow.wait("use") if goes_on else flow.end("done"))
    which.when("n == 1").then(count)
    which.otherwise().then(taking(flow, box, "a")).then(flow.wait("w")).then(count)
    first = engine.start(flow, variables={"n": 0})
    workflows.drain()
    engine.signal(first.tokens.live().get())
    resource = Resource.objects.get()
    assert resource.instance == first.latest()
    assert resource.status == ("held" if goes_on else "releasing")
    workflows.drain()
    assert box.released == ([] if goes_on else ["a"])
