"""Nothing that one step or one release does may hold up the rest of a worker."""

import asyncio
import sys
from contextlib import ExitStack, contextmanager
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from orchestra import ForEach, Retry, Workflow, beat, engine, signals
from orchestra.engine.turn import offloading
from orchestra.models import Instance, Resource, Sweep
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests import jobs
from tests.boxes import taking
from tests.helpers import events, failing, fresh, incident, notes, noting, only_on, status
from tests.races.tools import Gate, Racer, uncommitted
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@contextmanager
def working(settings, slots=1, **more):
    settings.ORCHESTRA = {"POLL": 0.05, "LOCK_WAIT": 0.1, **more}
    racer = Racer((worker := Worker(concurrency=slots)).run)
    try:
        yield
    finally:
        worker.stopping.set()
        racer.outcome()


def test_an_exception_of_any_kind_is_the_steps_failure(flow, settings):
    flow.begin.then(failing(flow, "s", asyncio.CancelledError(), background=True, retry=Retry(1)))
    other = Workflow("other")
    other.begin.then(noting(other, "s", background=True))
    broken, next_one = engine.start(flow), engine.start(other)
    with working(settings):
        wait_until(lambda: status(next_one) == "completed", 10)
    assert incident(broken).message == "CancelledError"


def test_a_release_that_hangs_holds_up_no_sweep(flow, box, settings):
    gate, other = Gate(), Workflow("other")
    box.on_release = gate.pause
    flow.begin.then(taking(flow, box, "a"))
    other.begin.then(other.timer("t", after="PT0S"))
    engine.start(flow)
    with working(settings):
        gate.until_reached()
        timed = engine.start(other)
        wait_until(lambda: status(timed) == "completed", 10)
        gate.open()
        wait_until(lambda: not Resource.objects.unreleased().exists())


@pytest.mark.parametrize("raises", [True, False])
def test_a_step_that_leaves_a_transaction_open_fails_and_spoils_no_other(flow, raises):
    @flow.step(background=True, retry=Retry(1))
    def careless(ctx):
        transaction.set_autocommit(False)
        if raises:
            raise RuntimeError("boom")

    flow.begin.then(careless)
    other = Workflow("other")
    other.begin.then(noting(other, "s", background=True))
    broken, _ = engine.start(flow), engine.start(other)
    Worker().run(drain=True)
    assert "left a transaction open" in incident(broken).message
    assert notes() == ["s"]


def test_a_receiver_that_hangs_or_exits_holds_up_no_job_and_no_timer(flow, settings):
    gate, calls = Gate(), []

    def receiver(instance, **signal):
        calls.append(instance)
        if len(calls) == 1:
            gate.pause()
        sys.exit(1)

    flow.begin.then(noting(flow, "s", background=True)).then(flow.timer("t", after="PT0S"))
    signals.instance_finished.connect(receiver)
    try:
        engine.start(flow)
        with working(settings):
            gate.until_reached()
            later = [engine.start(flow) for _ in range(3)]
            wait_until(lambda: len(calls) == 4, 20)
            gate.open()
    finally:
        signals.instance_finished.disconnect(receiver)
    assert {status(instance) for instance in later} == {"completed"}


@only_on("postgresql", "mysql")
def test_a_locked_family_holds_up_no_other_result(flow, settings):
    flow.begin.then(noting(flow, "s", background=True))
    locked, *others = (engine.start(flow) for _ in range(4))
    with ExitStack() as stack:
        with transaction.atomic():
            Instance.objects.select_for_update().get(pk=locked.pk)
            stack.enter_context(working(settings))
            wait_until(lambda: {status(other) for other in others} == {"completed"}, 20)
        wait_until(lambda: status(locked) == "completed")


def test_a_timer_does_not_fire_before_what_an_earlier_one_leads_to(flow):
    first = flow.timer("first", after="PT0S")
    second = flow.timer("second", after="PT0.001S")
    flow.begin.then(first, second)
    first.then(noting(flow, "s")).then(flow.end("over", terminate=True))
    second.then(noting(flow, "never"))
    instance = engine.start(flow)
    Worker(concurrency=4).run(drain=True)
    assert status(instance) == "completed"
    assert notes() == ["s"]


def test_the_items_of_a_wide_for_each_each_keep_their_result(flow):
    items = ForEach(lambda ctx: range(150))
    step = flow.step(
        lambda ctx: ctx.locals["item"], id="s", background=True, for_each=items, into="r"
    )
    flow.begin.then(step)
    instance = engine.start(flow)
    Worker(concurrency=16).run(drain=True)
    assert fresh(instance).variables["r"] == list(range(150))


def test_a_worker_on_one_queue_still_runs_the_inline_steps_that_it_comes_to(flow):
    mail = noting(flow, "mail", background=True, queue="mail")
    flow.begin.then(flow.timer("t", after="PT0S")).then(noting(flow, "before")).then(mail)
    mail.then(noting(flow, "after"))
    instance = engine.start(flow)
    Worker(queues=["mail"]).run(drain=True)
    assert notes() == ["before", "mail", "after"]
    assert status(instance) == "completed"


def test_a_drain_walks_the_live_instances_though_it_began_with_a_backlog(flow):
    flow.begin.then(noting(flow, "s", background=True))
    for _ in range(20):
        engine.start(flow)
    Worker().run(drain=True)
    assert set(Sweep.objects.values_list("name", flat=True)) == set(filter(beat.is_on, SWEEPS))


def test_the_last_progress_is_written_though_it_was_throttled(flow, settings):
    gate = Gate()

    def work(ctx):
        for done in range(100):
            ctx.progress(done)
        gate.pause()

    flow.begin.then(flow.step(work, background=True))
    instance = engine.start(flow)
    with working(settings):
        gate.until_reached()
        wait_until(lambda: instance.tokens.get()._progress["done"] == 99)
        gate.open()


def test_an_instances_next_step_does_not_pass_a_job_of_a_higher_priority(flow):
    urgent = Workflow("urgent")
    urgent.begin.then(noting(urgent, "urgent", background=True))
    first = flow.step(
        lambda ctx: engine.start(urgent, priority=1) and None, id="a", background=True
    )
    flow.begin.then(first).then(noting(flow, "next", background=True))
    engine.start(flow)
    Worker().run(drain=True)
    assert notes() == ["urgent", "next"]


def test_any_worker_takes_a_turn_that_another_has_offloaded(flow):
    flow.begin.then(flow.timer("t", after="PT0S")).then(noting(flow, "inline"))
    engine.start(flow)
    with offloading.enabled():
        runner.run(SWEEPS["timeouts"])
    assert notes() == []
    jobs.perform(jobs.fetch_one("any other queue"), Heartbeat())
    assert notes() == ["inline"]


def test_a_worker_goes_on_once_the_poison_job_that_it_waited_for_has_gone(flow, settings):
    gate, other = Gate(), Workflow("other")
    flow.begin.then(flow.step(lambda ctx: gate.pause(), id="long", background=True))
    other.begin.then(noting(other, "s", background=True))
    engine.start(flow)
    with working(settings, slots=4):
        gate.until_reached()
        with transaction.atomic():
            poison = engine.start(other)
            poison.tokens.update(memo={"lapses": 2})
        later = timezone.now() + timedelta(seconds=0.5)
        wait_until(lambda: Sweep.objects.filter(name="leases", last_run_at__gt=later).exists())
        assert notes() == []
        engine.cancel(poison)
        healthy = engine.start(other)
        wait_until(lambda: status(healthy) == "completed", 10)
        gate.open()


def test_a_step_that_passes_its_timeout_is_no_poison_job(flow, settings):
    gate = Gate()
    options = {"background": True, "timeout": "PT0.2S", "retry": Retry(2, backoff="PT1H")}
    flow.begin.then(flow.step(lambda ctx: gate.pause(), id="hang", **options))
    instance = engine.start(flow)
    with working(settings):
        wait_until(lambda: events(instance, "step_failed"))
        wait_until(lambda: instance.tokens.get()._notes.lapses == 0, 10)
        gate.open()


@only_on("postgresql", "mysql")
def test_results_that_waited_for_their_familys_lock_are_committed_together(flow, settings):
    gate, begun, ended = Gate(), [], []

    def item(ctx):
        begun.append(ctx.locals["item"])
        gate.pause()
        ended.append(ctx.locals["item"])

    flow.begin.then(flow.step(item, background=True, for_each=ForEach(lambda ctx: range(12))))
    instance = engine.start(flow)
    with working(settings, slots=12):
        wait_until(lambda: len(begun) == 12)
        with uncommitted(lambda: engine.set_variables(instance, {"held": True})):
            gate.open()
            wait_until(lambda: len(ended) == 12)
        wait_until(lambda: status(instance) == "completed")
    assert len({event.at for event in events(instance, "step_completed")}) <= 3
