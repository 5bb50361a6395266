"""`result`, `aresult` and `latest`."""

import asyncio
import threading
import time
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.db import connections

from orchestra import engine
from orchestra.engine.verbs import results
from orchestra.engine.wake import endings
from orchestra.exceptions import Conflict, InvalidInput, NotFound
from orchestra.models import Instance
from orchestra.store import retention
from orchestra.workers.heartbeat import Heartbeat
from tests import jobs
from tests.database import atomic, connection
from tests.helpers import failing, incident, only_on, signal
from tests.races.tools import Racer

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def waits(flow):
    """A workflow that continues as new at the outcome "again"."""
    wait = flow.wait("w", outcomes=["again", "done"])
    flow.begin.then(wait)
    wait.on("again").then(flow.end("again", continue_as_new=True))
    wait.on("done").then(flow.end("done"))
    return flow


@pytest.fixture
def no_polling(monkeypatch):
    monkeypatch.setattr(results, "FIRST_PAUSE", 600)


def test_it_waits_for_the_last_successor(waits):
    first = engine.start(waits)
    assert first.latest() is first
    waiter = Racer(lambda: engine.result(first))
    signal(first, "w", "again")
    signal(first.latest(), "w", "again")
    last = first.latest()
    assert last == first.successor.successor
    signal(last, "w", "done", answer=42)
    assert waiter.outcome() == last
    assert waiter.outcome().variables["answer"] == 42
    assert first.status == "continued"


def test_a_failure_is_a_result_until_it_is_redriven(flow):
    flow.begin.then(failing(flow, "s"))
    instance = engine.start(flow)
    engine.fail(incident(instance))
    assert engine.result(str(instance.pk)).status == "failed"
    engine.redrive(instance)
    with pytest.raises(TimeoutError):
        engine.result(instance, timeout=0)


def test_a_purged_successor_is_not_passed_off_as_a_result(waits):
    first = engine.start(waits)
    signal(first, "w", "again")
    signal(last := first.latest(), "w", "done")
    retention.purge(connection.alias, [last.pk], Instance.objects.all())
    with pytest.raises(NotFound, match="successor"):
        engine.result(first)


@pytest.mark.parametrize("timeout", [0.05, timedelta(milliseconds=50)])
@pytest.mark.parametrize("verb", [engine.result, async_to_sync(engine.aresult)])
def test_it_times_out(waits, verb, timeout):
    instance = engine.start(waits)
    began = time.monotonic()
    with pytest.raises(TimeoutError, match=r"still running after 0\.05 seconds"):
        verb(instance, timeout=timeout)
    assert time.monotonic() - began >= 0.05
    assert endings._process.watches == {}


def test_bad_arguments_are_named(waits):
    instance = engine.start(waits)
    for timeout in (-1, float("nan"), True, "soon", timedelta(seconds=-1)):
        with pytest.raises(InvalidInput, match="timeout"):
            engine.result(instance, timeout=timeout)
    with pytest.raises(NotFound):
        engine.result("0" * 32)


@pytest.mark.parametrize("verb", [engine.result, async_to_sync(engine.aresult)])
def test_in_a_transaction_it_never_waits(waits, verb):
    with atomic():
        instance = engine.start(waits)
        with pytest.raises(Conflict, match="atomic"):
            verb(instance)
        signal(instance, "w", "done")
        assert verb(instance).status == "completed"


@pytest.mark.parametrize("background", [False, True])
def test_a_step_cannot_wait_for_its_own_family(flow, background):
    def wait_for_itself(ctx):
        with pytest.raises(Conflict):
            engine.result(ctx.instance, timeout=1)

    flow.begin.then(flow.step(wait_for_itself, background=background))
    instance = engine.start(flow, unique_key="stored at once")
    if background:
        jobs.perform(jobs.fetch_one(), Heartbeat())
    assert engine.result(instance, timeout=0).status == "completed"


def test_many_async_waits_hold_no_thread_and_are_woken(waits, no_polling):
    instance = engine.start(waits)

    async def main():
        threads = threading.active_count()
        waiters = [asyncio.create_task(engine.aresult(instance.pk)) for _ in range(30)]
        while sum(map(len, list(endings._process.watches.values()))) < 30:
            await asyncio.sleep(0.01)
        assert threading.active_count() <= threads
        waiters.pop().cancel()
        await sync_to_async(signal)(instance, "w", "done")
        return await asyncio.wait_for(asyncio.gather(*waiters), 20)

    assert {ended.status for ended in async_to_sync(main)()} == {"completed"}
    assert endings._process.watches == {}


@only_on("postgresql")
def test_endings_that_nobody_awaits_cost_one_statement_a_second(flow, settings, monkeypatch):
    settings.ORCHESTRA = {"WAKE": "postgres"}
    monkeypatch.setattr(endings, "_process", endings._Process())
    monkeypatch.setattr(endings, "SILENCE", 600)
    endings._process.unheard_at = endings._process.listener_began_at = -600
    flow.begin.then(flow.end("done"))
    hints = []

    def count(execute, sql, *rest):
        hints.extend([sql] * ("pg_notify" in sql))
        return execute(sql, *rest)

    with connections[connection.alias].execute_wrapper(count):
        for _ in range(5):
            engine.start(flow)
        assert len(hints) == 1
        endings.note_listener()
        engine.start(flow)
        assert len(hints) == 2


def test_a_hint_about_very_many_endings_wakes_every_waiter(waits):
    instance = engine.start(waits)
    other = engine.start(waits)
    hints = []
    with endings.Watch(lambda: hints.append("hint")) as watch:
        watch.move_to(instance.pk)
        endings.announce([other])
        assert hints == []
        endings.announce([other] * (endings.MAX_NAMED + 1))
    assert hints == ["hint"]
