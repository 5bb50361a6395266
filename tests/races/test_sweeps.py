"""Two beats send every sweep twice. The second reads its candidates before the first commits."""

import pytest
import time_machine
from django.db import connection
from django.utils import timezone

from orchestra import Lane, Workflow, engine, signals
from orchestra.models import Event, Incident, Instance, Resource, Task, Token
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.sweeps import SWEEPS, runner
from tests import jobs
from tests.boxes import taking
from tests.helpers import DAY, events, fresh, notes, noting, only_on, status
from tests.races.tools import Gate, Racer, race
from tests.waiting import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def _each_has_its_record():
    for sweep in SWEEPS.values():
        runner.run(sweep)


def twice(name, later=DAY * 0):
    with time_machine.travel(timezone.now() + later):
        first, second = race(*[lambda: runner.run(SWEEPS[name])] * 2)
    assert first.changed == 1
    assert first.failed == 0
    assert second.seen == 1
    assert second.failed == 0


def test_a_deadline_starts_one_cleanup():
    flow = Workflow("w", timeout=DAY * 2, cleanup_allowance=DAY)
    flow.begin.then(flow.wait("w"))
    flow.cleanup.then(noting(flow, "tidy")).then(flow.wait("more"))
    instance = engine.start(flow)
    twice("deadlines", DAY * 1.5)
    assert len(events(instance, "cleanup_started")) == 1
    assert notes() == ["tidy"]


def test_a_lapsed_lease_costs_one_attempt(flow):
    flow.begin.then(noting(flow, "s", background=True))
    instance, _ = engine.start(flow), jobs.fetch_one()
    if connection.vendor == "sqlite":  # There, the first sweep gives it one more lease.
        with time_machine.travel(timezone.now() + DAY):
            runner.run(SWEEPS["leases"])
    twice("leases", DAY * 2)
    token = instance.tokens.get()
    assert token.status == "ready"
    assert token.attempts == 1
    assert len(events(instance, "step_failed")) == 1


def test_a_lost_token_is_one_incident(flow):
    flow.begin.then(flow.wait("w"))
    engine.start(flow)
    Token.objects.all().delete()
    twice("stalled")
    assert Incident.objects.count() == 1
    assert Token.objects.count() == 1


def test_a_leftover_is_closed_once(flow):
    flow.begin.then(flow.task("t"))
    instance = engine.start(flow)
    Instance.objects.update(status="cancelled")
    twice("terminal_tokens")
    assert Task.objects.get().status == "cancelled"
    assert len(events(instance, "node_withdrawn")) == 1


def test_a_raised_limit_admits_one_more(flow):
    def define(limit):
        flow = Workflow("w", lane=Lane(limit=limit), replace=True)
        flow.begin.then(flow.wait("w"))
        return flow

    flow = define(1)
    instances = [engine.start(flow) for _ in range(3)]
    define(2)
    twice("lanes")
    assert [*map(status, instances)] == ["running", "running", "queued"]


def test_a_message_expires_once():
    heard = []
    signals.message_expired.connect(listener := lambda message, **_: heard.append(message))
    message = engine.send("m", ttl=DAY)
    twice("messages", DAY * 2)
    signals.message_expired.disconnect(listener)
    assert heard == [message]
    assert fresh(message).status == "expired"


def test_a_family_is_purged_once(flow, settings):
    settings.ORCHESTRA = {"RETENTION": {"*": "P1D"}}
    flow.begin.then(flow.end("e"))
    engine.start(flow)
    twice("retention", DAY * 2)
    assert Instance.objects.count() == 0
    assert Event.objects.count() == 0


def test_a_resource_is_released_once(flow, box):
    flow.begin.then(taking(flow, box, "a")).then(flow.wait("w"))
    instance = engine.start(flow)
    jobs.perform(jobs.fetch_one(), Heartbeat())
    engine.cancel(instance)
    gate, sweep = Gate(), SWEEPS["resources"]
    box.on_release = staticmethod(gate.pause)
    first = Racer(lambda: runner.run(sweep))
    gate.until_reached()
    second = runner.run(type(sweep)())  # Another process knows nothing of this one's threads.
    gate.open()
    wait_until(lambda: not Resource.objects.unreleased().exists())
    assert first.outcome().changed == 1
    assert second.changed == 0
    assert box.released == ["a"]


@only_on("postgresql", "mysql")
def test_a_sweep_that_freezes_as_it_records_its_run_holds_up_no_other():
    gate = Gate()

    def freeze(execute, sql, *rest):
        result = execute(sql, *rest)
        if sql.startswith("UPDATE"):
            gate.pause()
        return result

    def sweep_and_freeze():
        with connection.execute_wrapper(freeze):
            runner.run(SWEEPS["leases"])

    frozen = Racer(sweep_and_freeze)
    gate.until_reached()
    other = Racer(lambda: runner.run(SWEEPS["leases"])).until_blocked()
    held_up = other.is_alive()
    gate.open()
    assert held_up is False
    assert frozen.outcome() is None
    assert other.outcome().failed == 0
