"""Whatever one step does, the others go on, and the blame lands on that step."""

import os
import signal
from collections import Counter

import pytest
import time_machine
from django.core.management import CommandError, call_command
from django.db import connection
from django.utils import timezone

from orchestra import engine
from orchestra.models import Instance
from orchestra.reading.health import doctor
from tests.helpers import HOUR, events, incident, only_on, status
from tests.waiting import wait_until

pytestmark = pytest.mark.slow

with_row_locks = only_on("postgresql", "mysql")


def start(world, workflow, inline):
    variables = {"log": str(world.path), "then": "return", "inline": inline}
    return engine.start(workflow, variables=variables)


def keep_a_worker_until(worker, is_done, *arguments):
    """Start another each time that it dies, as a supervisor would, and count the deaths."""
    workers = [worker(*arguments)]

    def restart_or_see():
        if workers[-1].popen.poll() is not None:
            workers.append(worker(*arguments))
        return is_done()

    wait_until(restart_or_see, 120)
    return len(workers) - 1


@pytest.mark.parametrize("workflow", ["after timer", "after job"])
@pytest.mark.parametrize(("how", "deaths"), [("exit", 0), ("close", 0), ("crash", 3)])
def test_an_inline_step_gets_its_own_incident(world, worker, workflow, how, deaths):
    bad = start(world, workflow, how)
    timer = engine.start("just a timer")

    def is_done():
        return bad.incidents.exists() and status(timer) == "completed"

    assert keep_a_worker_until(worker, is_done) == deaths
    assert incident(bad).node == "misbehave"
    assert world.marks().count("started") == (workflow == "after job")
    assert world.marks().count("inline") <= 3


@with_row_locks
def test_an_inline_step_that_hangs_costs_one_slot_and_the_doctor_says_so(world, worker):
    hung = start(world, "after timer", "hang")
    worker("--concurrency", 2)
    wait_until(world.marks)
    others = [engine.start("just a timer"), world.start("return")]
    wait_until(lambda: {status(other) for other in others} == {"completed"})
    with time_machine.travel(timezone.now() + HOUR):
        assert any("lapsed lease" in warning for warning in doctor.warnings("default"))
    world.go()
    wait_until(lambda: status(hung) == "completed")


@only_on("postgresql")
def test_the_doctor_finds_a_worker_that_is_frozen_inside_a_turn(world, worker):
    start(world, "after timer", "hang")
    frozen = worker()
    wait_until(world.marks)
    frozen.send(signal.SIGSTOP)
    os.waitpid(frozen.popen.pid, os.WUNTRACED)
    with time_machine.travel(timezone.now() + HOUR):
        assert any("has held a lock" in warning for warning in doctor.warnings("default"))
        with pytest.raises(CommandError):
            call_command("orchestra_doctor", "--strict")


def test_a_step_that_kills_its_workers_stops_costing_its_neighbours(world, worker):
    neighbours = [world.start(0.5, "takes a while") for _ in range(2)]
    killer = world.start("die")

    def is_done():
        return killer.incidents.exists() and not Instance.objects.live().exclude(pk=killer.pk)

    assert keep_a_worker_until(worker, is_done, "--concurrency", 3) == 3
    assert {status(neighbour) for neighbour in neighbours} == {"completed"}


def test_a_kill_in_the_middle_of_a_backlog_costs_each_job_one_attempt_at_most(world, worker):
    instances = [world.start("return") for _ in range(200)]
    first = worker("--concurrency", 16)
    wait_until(lambda: len(world.marks()) > 40)
    first.kill()
    committed = set(Instance.objects.filter(status="completed").values_list("pk", flat=True))
    worker("--concurrency", 16)
    wait_until(lambda: not Instance.objects.live().exists(), 60)
    assert max(Counter(world.marks(2)).values()) <= 2
    for instance in instances:
        [completed] = events(instance, "step_completed")
        assert completed.data["attempt"] <= (1 if instance.pk in committed else 2)


def test_a_sweep_with_no_worker_beside_it_still_runs_inline_steps(world):
    instances = [start(world, "after timer", "behave") for _ in range(2)]
    call_command("orchestra_sweep", "timeouts")
    assert {status(instance) for instance in instances} == {"completed"}


@only_on("postgresql")
def test_steps_that_fill_a_connection_pool_leave_the_heartbeat_its_own(world, worker):
    instances = [world.start("query", "pooled") for _ in range(4)]
    worker("--concurrency", 4, ORCHESTRA_TEST_POOL="4")
    wait_until(lambda: {status(instance) for instance in instances} == {"completed"}, 60)
    assert world.marks(1) == ["1"] * 4


@only_on("postgresql")
def test_a_worker_is_woken_through_postgresql(world, worker, settings):
    settings.ORCHESTRA = {"WAKE": "postgres"}
    worker(settings={"WAKE": "postgres", "POLL": 3_600})

    def is_listening():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_stat_activity WHERE datname = current_database()"
                " AND query LIKE 'LISTEN%'"
            )
            return cursor.fetchone()

    wait_until(is_listening)
    for _ in range(2):  # Its first look for work may have found the first.
        instance = world.start("return")
        wait_until(lambda instance=instance: status(instance) == "completed")
