from datetime import timedelta

import pytest
import time_machine
from django.db import connection
from django.utils import timezone

from orchestra import engine
from orchestra.models import Token
from orchestra.store import leases, locks
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests import jobs
from tests.helpers import events, fresh, notes, noting, only_on, status, waiting, writes_nothing
from tests.races.tools import Gate, Racer, race, uncommitted
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def gate():
    return Gate()


@pytest.fixture
def slow(flow, gate):
    step = flow.step(lambda ctx: gate.pause() or {"step": 1}, id="slow", background=True)
    flow.begin.then(step).then(flow.wait("next"))
    return engine.start(flow)


def reap(*minutes):
    for later in minutes:
        with time_machine.travel(timezone.now() + timedelta(minutes=later)):
            runner.run(SWEEPS["leases"])


def test_a_step_finishes_after_its_instance_was_cancelled(slow, gate):
    worker = Racer(Worker().drain)
    gate.until_reached()
    engine.cancel(slow)
    gate.open()
    assert worker.outcome() is None
    assert status(slow) == "cancelled"
    assert fresh(slow).variables == {}
    assert list(slow.tokens.values_list("status", flat=True)) == ["cancelled"]


def test_a_slow_step_and_a_person_each_set_a_variable(slow, gate):
    worker = Racer(Worker().drain)
    gate.until_reached()
    engine.set_variables(slow, {"person": 2})
    gate.open()
    assert worker.outcome() is None
    assert fresh(slow).variables == {"step": 1, "person": 2}


def test_one_step_is_handed_to_two_workers_and_again_once_finished(flow):
    flow.begin.then(noting(flow, "a", background=True)).then(noting(flow, "b", background=True))
    instance = engine.start(flow)
    job, other = race(jobs.fetch_one, jobs.fetch_one)
    assert other is None
    jobs.perform(job, Heartbeat())
    assert jobs.fetch_one().token.id == job.token.id
    jobs.perform(job, Heartbeat())
    assert [e.node for e in events(instance, "step_completed")] == ["a"]
    assert waiting(instance) == ["b"]


def test_a_result_after_a_takeover_is_dropped(slow, gate):
    gate.open()
    late = jobs.fetch_one()
    reap(2, 4)
    with time_machine.travel(timezone.now() + timedelta(minutes=5)):
        successor = jobs.fetch_one()
    with writes_nothing():
        jobs.perform(late, Heartbeat())
    jobs.perform(successor, Heartbeat())
    assert [event.data["attempt"] for event in events(slow, "step_completed")] == [2]


def test_a_heartbeat_keeps_a_long_step_alive(slow, gate, settings):
    settings.ORCHESTRA = {"LEASE": 0.3}
    worker = Racer(Worker().drain)
    gate.until_reached()
    first = slow.tokens.get().due_at
    wait_until(lambda: slow.tokens.get().due_at > first + timedelta(seconds=0.3))
    gate.open()
    assert worker.outcome() is None
    assert waiting(slow) == ["next"]


@only_on("postgresql", "mysql")
def test_a_claim_does_not_make_a_cancel_miss(slow):
    claimed = []

    def claim_first(execute, sql, *rest):
        if sql.startswith(("UPDATE", "WITH")) and not claimed:
            claimed.append(Racer(jobs.fetch_one).outcome())
        return execute(sql, *rest)

    with connection.execute_wrapper(claim_first):
        engine.cancel(slow)
    assert claimed[0]
    assert status(slow) == "cancelled"
    assert slow.tokens.get().status == "cancelled"


@only_on("postgresql", "mysql")
def test_claims_and_heartbeats_need_no_family_lock_and_insert_nothing(slow):
    history = slow.events.count()
    with uncommitted(lambda: type(slow).objects.select_for_update().get()):
        job = Racer(jobs.fetch_one).outcome()
        assert Racer(lambda: leases.extend("default", [job.lease])).outcome() == []
    assert slow.events.count() == history


@only_on("postgresql", "mysql")
def test_a_heartbeat_skips_a_locked_row_and_does_not_take_it_for_cancelled(slow, flow):
    engine.start(flow)
    held = [jobs.fetch_one().lease, jobs.fetch_one().lease]
    before = dict(Token.objects.values_list("id", "due_at"))
    with uncommitted(lambda: list(locks.locking(Token.objects.filter(pk=held[0].token_id)))):
        assert Racer(lambda: leases.extend("default", held)).outcome() == []
    after = dict(Token.objects.values_list("id", "due_at"))
    assert [after[lease.token_id] > before[lease.token_id] for lease in held] == [False, True]


@only_on("postgresql", "mysql")
def test_a_heartbeat_beats_a_sweep_that_read_the_old_expiry(slow):
    job = jobs.fetch_one()
    with time_machine.travel(timezone.now() + timedelta(minutes=2)):
        _, tally = race(
            lambda: leases.extend("default", [job.lease]), lambda: runner.run(SWEEPS["leases"])
        )
    assert tally.seen == 1
    assert tally.changed == 0
    assert slow.tokens.get().status == "running"


@only_on("sqlite")
def test_on_sqlite_only_an_expiry_that_stays_for_another_lease_is_reaped(slow):
    job = jobs.fetch_one()
    reap(10, 10.5)
    leases.extend("default", [job.lease])
    reap(20)
    assert slow.tokens.get().status == "running"
    reap(21.1)
    assert slow.tokens.get().status == "ready"
    assert notes() == []
