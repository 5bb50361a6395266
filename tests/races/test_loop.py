"""What a worker's loop leases, and when."""

import threading
import time
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from orchestra import Workflow, engine
from orchestra.models import Instance, Token
from orchestra.workers import rounds
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.loop import Loop
from orchestra.workers.rounds import Round
from orchestra.workers.worker import Worker
from tests.helpers import notes, noting, only_on, status
from tests.races.test_worker import working
from tests.races.tools import Gate, Racer
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def start_many(flow, count):
    with transaction.atomic():
        return [engine.start(flow) for _ in range(count)]


def test_no_job_is_leased_ahead_of_a_free_slot(flow, settings):
    gate, begun = Gate(), []
    flow.begin.then(flow.step(lambda ctx: begun.append(1) or gate.pause(), id="s", background=True))
    start_many(flow, 20)
    with working(settings, slots=8):
        wait_until(lambda: len(begun) == 8)
        swept_at = timezone.now() + timedelta(seconds=0.2)
        wait_until(lambda: timezone.now() > swept_at)
        assert Token.objects.filter(status="running").count() == 8
        gate.open()
        wait_until(lambda: not Instance.objects.live().exists())
    assert len(begun) == 20


def test_a_backlog_runs_each_step_once_and_outside_the_loop(flow, monkeypatch):
    ran, made_by, make = [], set(), Round.make

    def note(ctx):
        ran.append((ctx.instance.pk, ctx.node))
        assert threading.current_thread().name == "orchestra-slot"

    def counted(round, *arguments, **options):
        made_by.add(threading.current_thread().name)
        make(round, *arguments, **options)

    monkeypatch.setattr(Round, "make", counted)
    first, second = (flow.step(note, id=id, background=True) for id in ("first", "second"))
    flow.begin.then(first).then(flow.step(note, id="inline")).then(second)
    start_many(flow, 60)
    Worker(concurrency=16).run(drain=True)
    assert Instance.objects.filter(status="completed").count() == 60
    assert len(ran) == len(set(ran)) == 180
    assert made_by == {"orchestra-loop"}


def test_a_job_that_commits_behind_a_backlogs_progress_is_still_run(flow):
    late = Workflow("late")
    late.begin.then(noting(late, "late", background=True))

    def start_an_old_job(ctx):
        with transaction.atomic():
            engine.start(late).tokens.update(due_at=timezone.now() - timedelta(hours=1))

    flow.begin.then(flow.step(start_an_old_job, background=True))
    engine.start(flow)
    assert Loop([], Heartbeat()).work(seconds=60) is False
    assert notes() == ["late"]


def test_a_busy_queue_does_not_keep_anothers_poison_job_waiting(flow, settings):
    again = flow.step(lambda ctx: None, id="again", background=True, queue="busy")
    flow.begin.then(again).when("true").then(again)
    again.otherwise().then(flow.end("never"))
    other = Workflow("other")
    other.begin.then(noting(other, "poison", background=True))
    endless = start_many(flow, 3)
    settings.ORCHESTRA = {"POLL": 0.05}
    racer = Racer((worker := Worker(queues=["busy", "default"], concurrency=2)).run)
    try:
        wait_until(lambda: worker.stopping.is_set() or endless[0].events.count() > 9)
        with transaction.atomic():
            (poison := engine.start(other)).tokens.update(memo={"lapses": 2})
        wait_until(lambda: status(poison) == "completed", 10)
    finally:
        worker.stopping.set()
        racer.outcome()


def test_a_worker_whose_slots_are_all_busy_is_alive(flow, settings):
    gate, signs = Gate(), []
    flow.begin.then(flow.step(lambda ctx: gate.pause(), id="s", background=True))
    engine.start(flow)
    settings.ORCHESTRA = {"POLL": 0.05}
    racer = Racer((worker := Worker(on_alive=lambda: signs.append(1))).run)
    try:
        gate.until_reached()
        signs.clear()
        wait_until(lambda: len(signs) > 2, 10)
    finally:
        gate.open()
        worker.stopping.set()
        racer.outcome()


@only_on("postgresql")
@pytest.mark.parametrize("slots", [1, 4])
def test_a_worker_whose_fetch_hangs_is_not(settings, slots):
    signs = []
    settings.ORCHESTRA = {"POLL": 0.05}
    racer = Racer((worker := Worker(concurrency=slots, on_alive=lambda: signs.append(1))).run)
    try:
        wait_until(lambda: signs)
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("LOCK TABLE orchestra_token")
            time.sleep(0.3)
            signs.clear()
            time.sleep(0.4)
            assert signs == []
        wait_until(lambda: signs)
    finally:
        worker.stopping.set()
        racer.outcome()


def test_a_poison_job_that_hangs_holds_up_neither_the_next_nor_a_healthy_job(flow, settings):
    gate, other = Gate(), Workflow("other")
    flow.begin.then(flow.step(lambda ctx: gate.pause(), id="hang", background=True))
    other.begin.then(noting(other, "healthy", background=True))
    start_many(flow, 2)
    Token.objects.update(memo={"lapses": 2})
    healthy = engine.start(other)
    with working(settings, slots=4, LEASE=0.6):
        try:
            wait_until(lambda: status(healthy) == "completed", 10)
        finally:
            gate.open()


def test_work_waits_for_a_thread_that_cannot_be_started_yet(flow, settings, monkeypatch):
    start, refused = threading.Thread.start, []

    def start_unless_first(thread):
        if thread.name in ("orchestra-slot", "orchestra-helper") and thread.name not in refused:
            refused.append(thread.name)
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_unless_first)
    flow.begin.then(noting(flow, "s", background=True)).then(flow.task("has follow-ups"))
    instance = engine.start(flow)
    settings.ORCHESTRA = {"POLL": 0.05}
    Worker().run(drain=True)
    assert len(refused) == 2
    assert notes() == ["s"]
    assert instance.tasks.open().exists()


def test_a_fault_of_the_round_itself_is_logged_and_loses_no_result(flow, monkeypatch, caplog):
    monkeypatch.setattr(rounds, "turn_for", lambda root, results: {}[str(vars(results[0].trigger))])
    flow.begin.then(noting(flow, "s", {"password": "hunter2-secret"}, background=True))
    instance = engine.start(flow)
    Worker().drain()
    assert status(instance) == "completed"
    assert "could not be committed together" in caplog.text
    assert "hunter2-secret" not in caplog.text
