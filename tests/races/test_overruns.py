"""A step that is past its timeout counts as running until its thread has ended."""

import asyncio
from datetime import timedelta

import pytest
from asgiref.sync import sync_to_async
from django.urls import reverse
from django.utils import timezone

from orchestra import Lane, Limit, Retry, Workflow, engine
from orchestra.core.kernel.nodes import compensate
from orchestra.exceptions import Fatal, RetryLater
from orchestra.models import Resource, Sweep, Token
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.sweeps import SWEEPS, runner
from tests import jobs
from tests.helpers import ending, events, failing, fresh, incident, signal, status, token_at
from tests.races.test_worker import working
from tests.races.tools import Gate, Racer
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)

TIMED = {"background": True, "timeout": "PT0.1S", "retry": Retry(1)}


@pytest.fixture
def gate():
    yield (gate := Gate())
    gate.open()


def let_the_sweeps_run(seconds=0.4):
    """Wait for longer than the lease that these tests set."""
    later = timezone.now() + timedelta(seconds=seconds)
    wait_until(lambda: Sweep.objects.filter(name="leases", last_run_at__gt=later).exists())


def booking(gate, log, kind="plain"):
    def book(ctx):
        gate.pause()
        log.append("booked")
        return "B-1"

    async def book_in_a_thread(ctx):
        await (sync_to_async(book)(ctx) if kind == "query" else asyncio.to_thread(book, ctx))

    return book if kind == "plain" else book_in_a_thread


def undoing(log):
    return lambda ctx: log.append(f"undone {ctx.result}")


@pytest.mark.parametrize(("kind", "result"), [("plain", "B-1"), ("query", None), ("thread", None)])
def test_an_undo_comes_after_the_step_that_passed_its_timeout(flow, settings, gate, kind, result):
    options = {"compensate": undoing(log := []), "on_failure": "fail", **TIMED}
    flow.begin.then(flow.step(booking(gate, log, kind), **options))
    instance = engine.start(flow)
    with working(settings, LEASE=0.3):
        wait_until(lambda: status(instance) == "closing")
        let_the_sweeps_run(0.8)
        assert log == []
        gate.open()
        wait_until(lambda: status(instance) == "failed")
    assert log == ["booked", f"undone {result}"]
    assert ending(instance) == ("failed", "completed")


def test_an_undo_waits_for_a_step_that_passes_its_timeout_once_withdrawn(flow, settings, gate):
    options = TIMED | {"compensate": undoing(log := []), "timeout": "PT0.5S"}
    flow.begin.then(flow.step(booking(gate, log), **options))
    instance = engine.start(flow)
    with working(settings):
        gate.until_reached()
        engine.cancel(instance)
        let_the_sweeps_run(0.7)
        gate.open()
        wait_until(lambda: status(instance) == "cancelled")
    assert log == ["booked", "undone B-1"]


def test_a_retry_does_not_wait_but_the_undo_waits_for_every_attempt(flow, settings, gate):
    log = []
    hang = booking(gate, log)
    options = TIMED | {"compensate": undoing(log), "retry": Retry(2, backoff="PT0S")}
    book = flow.step(lambda ctx: hang(ctx) if ctx.attempt == 1 else "B-2", id="book", **options)
    flow.begin.then(book).then(flow.wait("main"))
    instance = engine.start(flow)
    with working(settings):
        wait_until(lambda: events(instance, "step_completed"))
        engine.cancel(instance)
        let_the_sweeps_run()
        gate.open()
        wait_until(lambda: status(instance) == "cancelled")
    assert log == ["booked", "undone B-2"]


def test_a_scope_is_not_undone_as_a_whole_while_a_step_of_it_runs_on(flow, settings, gate):
    scope = flow.begin.then(flow.scope("scope"))
    scope.begin.then(scope.step(booking(gate, log := []), compensate=lambda ctx: None, **TIMED))
    scope.on_compensation().then(flow.step(lambda ctx: log.append("undone"), id="undo"))
    scope.then(flow.wait("main"))
    instance = engine.start(flow)
    with working(settings):
        wait_until(lambda: instance.incidents.exists())
        engine.skip(incident(instance))
        engine.cancel(instance)
        let_the_sweeps_run()
        gate.open()
        wait_until(lambda: status(instance) == "cancelled")
    assert log == ["booked", "undone"]


def test_it_holds_in_a_thread_that_has_no_slots_as_under_celery(flow, settings, gate):
    settings.ORCHESTRA = {"LEASE": 0.3}
    options = {"compensate": undoing(log := []), "on_failure": "fail", **TIMED}
    flow.begin.then(flow.step(booking(gate, log), **options))
    instance = engine.start(flow)

    def work():
        with Heartbeat() as heartbeat:
            jobs.perform(jobs.fetch_one(), heartbeat)

    racer = Racer(work)
    gate.until_reached()
    until = timezone.now() + timedelta(seconds=1.5)
    wait_until(lambda: runner.run(SWEEPS["leases"]) and timezone.now() > until)
    assert status(instance) == "closing"
    assert jobs.fetch_one() is None
    gate.open()
    racer.outcome()
    work()
    assert log == ["booked", "undone B-1"]


@pytest.mark.parametrize("abandon", [False, True])
def test_a_resource_is_not_released_while_the_step_uses_it(flow, box, settings, gate, abandon):
    def use(ctx):
        ctx.acquire(box)
        gate.pause()

    options = TIMED | {"timeout": "PT0.6S", "on_failure": "fail", "abandon": abandon}
    flow.begin.then(flow.step(use, **options))
    instance = engine.start(flow)
    with working(settings):
        gate.until_reached()
        if abandon:
            engine.cancel(instance)
        let_the_sweeps_run(1)
        assert status(instance) in ("failed", "cancelled")
        assert box.released == []
        gate.open()
        wait_until(lambda: not Resource.objects.unreleased().exists())


def test_the_step_keeps_its_place_in_a_limit(flow, settings, gate):
    begun = []

    def work(ctx):
        begun.append(ctx.instance.pk)
        gate.pause()

    flow.begin.then(flow.step(work, limit=Limit(concurrency=1), **TIMED))
    first, *_ = [engine.start(flow) for _ in range(3)]
    with working(settings, slots=3):
        wait_until(lambda: first.incidents.exists())
        let_the_sweeps_run()
        assert len(begun) == 1
        gate.open()
        wait_until(lambda: len(begun) == 3)


def test_the_instances_page_says_that_the_step_runs_on(flow, settings, gate, admin_client):
    flow.begin.then(flow.step(booking(gate, []), compensate=print, **TIMED))
    instance = engine.start(flow)
    url = reverse("admin:orchestra_instance_change", args=[instance.pk])
    with working(settings):
        wait_until(lambda: instance.incidents.exists())
        assert "is still running past its timeout" in admin_client.get(url).text
        gate.open()
        wait_until(lambda: "still running" not in admin_client.get(url).text)


def test_nothing_waits_past_the_cleanups_time(flow, box, settings, gate):
    def use(ctx):
        ctx.acquire(box)
        try:
            gate.pause()
        finally:
            ended.append(True)

    ended = []
    flow.begin.then(flow.step(use, compensate=undoing(log := []), **TIMED | {"timeout": "PT0.6S"}))
    instance = engine.start(flow)
    with working(settings, LEASE=1):  # On SQLite, a lapse is believed only a lease later.
        wait_until(lambda: instance.incidents.exists())
        engine.cancel(instance, within="PT0.3S")
        wait_until(lambda: box.released)
        assert not ended
        gate.open()
    assert ending(instance) == ("cancelled", "expired")
    assert log == []


def test_nothing_waits_for_a_worker_that_has_died(flow, workflows):
    flow.begin.then(flow.step(print, compensate=undoing(log := []), on_failure="fail", **TIMED))
    instance = engine.start(flow)
    jobs.fetch_one()
    for _ in range(4):  # On SQLite, a sweep believes a lapse only when it sees it again.
        workflows.advance(minutes=2)
    assert log == ["undone None"]
    assert status(instance) == "failed"
    assert not Token.objects.filter(due_at__isnull=False).exists()


def test_a_compensate_node_waits_too(flow, settings, gate, monkeypatch):
    monkeypatch.setattr(compensate, "PAUSE", timedelta(seconds=0.1))
    book = flow.step(booking(gate, log := []), compensate=undoing(log), **TIMED)
    flow.begin.then(book).then(flow.wait("main")).then(flow.compensate("undo"))
    instance = engine.start(flow)
    with working(settings):
        wait_until(lambda: instance.incidents.exists())
        engine.skip(incident(instance))
        signal(instance, "main")
        let_the_sweeps_run()
        gate.open()
        wait_until(lambda: status(instance) == "completed")
    assert log == ["booked", "undone B-1"]


def test_an_earlier_steps_late_result_is_not_given_to_the_next_steps_undo(flow, settings, gate):
    def quote(ctx):
        if ctx.attempt == 1:
            gate.pause()
        return "a quote"

    options = TIMED | {"retry": Retry(2, backoff="PT0S"), "limit": Limit(concurrency=5)}
    book = failing(flow, "book", RetryLater("PT1H"), background=True, compensate=undoing(log := []))
    flow.begin.then(flow.step(quote, **options)).then(book)
    instance = engine.start(flow)
    with working(settings):
        wait_until(lambda: events(instance, "step_postponed"))
        gate.open()
        wait_until(lambda: not instance.tokens.filter(status="cancelled", due_at__isnull=False))
        engine.cancel(instance)
        wait_until(lambda: status(instance) == "cancelled")
    assert log == ["undone None"]


@pytest.mark.parametrize("around", ["scope", "call"])
def test_an_undo_of_a_whole_waits_for_a_step_in_it_that_runs_on(flow, settings, gate, around):
    book = booking(gate, log := [])
    options = TIMED | {"retry": Retry(2, backoff="PT0S"), "id": "book"}
    if around == "scope":
        whole = place = flow.scope("scope")
    else:
        whole = flow.call("call", place := Workflow("child"))
    place.begin.then(place.step(lambda ctx: book(ctx) if ctx.attempt == 1 else "B-2", **options))
    whole.on_compensation().then(flow.step(lambda ctx: log.append("undone"), id="undo"))
    flow.begin.then(whole).then(flow.wait("main"))
    instance = engine.start(flow)
    with working(settings):
        wait_until(lambda: token_at(instance, "main"))
        engine.cancel(instance)
        let_the_sweeps_run()
        gate.open()
        wait_until(lambda: len(log) == 2)
    assert log == ["booked", "undone"]


def test_a_fatal_that_a_timeout_caused_is_compensated(flow, workflows):
    def charge(ctx):
        raise Fatal("No answer, and it is not safe to try again.") from TimeoutError()

    options = {"background": True, "on_failure": "fail", "compensate": undoing(log := [])}
    flow.begin.then(flow.step(charge, **options))
    engine.start(flow)
    workflows.drain()
    assert log == ["undone None"]


def test_an_undo_waits_for_a_thread_that_an_async_step_gave_up_on(flow, settings, gate):
    slow = booking(gate, log := [])

    async def book(ctx):
        await asyncio.wait_for(asyncio.to_thread(slow, ctx), 0.1)

    options = {"background": True, "retry": Retry(1), "on_failure": "fail"}
    flow.begin.then(flow.step(book, compensate=undoing(log), **options))
    engine.start(flow)
    with working(settings):
        let_the_sweeps_run(0.8)
        gate.open()
        wait_until(lambda: len(log) == 2)
    assert log == ["booked", "undone None"]


def test_a_lane_waits_for_a_step_that_runs_on(settings, gate):
    flow = Workflow("w", lane=Lane(1))
    flow.begin.then(flow.step(booking(gate, []), on_failure="fail", **TIMED))
    first, second = engine.start(flow), engine.start(flow)
    with working(settings, slots=2):
        wait_until(lambda: status(first) == "failed")
        let_the_sweeps_run()
        meanwhile = status(second)
        gate.open()
    assert meanwhile == "queued"


def test_the_history_says_that_the_verb_of_a_step_past_its_timeout_was_dropped(
    flow, settings, gate
):
    def work(ctx):
        engine.set_variables(ctx.instance, {"job": 1})
        gate.pause()

    flow.begin.then(flow.step(work, limit=Limit(concurrency=1), **TIMED))
    instance = engine.start(flow)
    with working(settings):
        wait_until(lambda: instance.incidents.exists())
        gate.open()
        wait_until(lambda: not instance.tokens.filter(status="cancelled", due_at__isnull=False))
    assert fresh(instance).variables or events(instance, "request_refused")
