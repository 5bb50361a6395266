"""A worker on a site that uses Django's connection pool."""

import threading
from io import StringIO

import pytest
from django.core.management import call_command
from django.db import connections

from orchestra import engine
from orchestra.store.database import alias
from orchestra.workers.sweeping import SweepThreads
from orchestra.workers.sweeps import SWEEPS
from tests.helpers import only_on, status
from tests.testapp.models import Note

pytestmark = [only_on("postgresql"), pytest.mark.django_db(transaction=True)]


@pytest.fixture
def use_a_pool():
    """Give a function that puts every thread, this one too, on a pool with the given options."""
    using = alias()
    settings, own = connections.settings[using], connections[using]
    if settings["OPTIONS"].get("pool"):
        pytest.skip("The suite has a pool of its own.")

    def use(**options):
        pool = {"min_size": 1, "timeout": 2, **options}
        connections.settings[using] = settings | {"CONN_MAX_AGE": 0, "OPTIONS": {"pool": pool}}
        connections[using] = connections.create_connection(using)
        connections[using].ensure_connection()

    yield use
    connections[using].close()
    connections[using].close_pool()
    connections.settings[using], connections[using] = settings, own


def drain(slots):
    said = StringIO()
    call_command("orchestra_worker", drain=True, concurrency=slots, stdout=StringIO(), stderr=said)
    return said.getvalue()


def test_a_pool_with_no_max_size_has_a_connection_for_each_slot(flow, use_a_pool):
    together = threading.Barrier(3, timeout=5)

    def meet(ctx):
        Note.objects.using(alias()).count()
        together.wait()

    flow.begin.then(flow.step(meet, background=True))
    instances = [engine.start(flow) for _ in range(3)]
    use_a_pool()
    assert drain(3) == ""
    assert [status(instance) for instance in instances] == ["completed"] * 3


def test_a_pool_that_is_too_small_is_warned_of_and_left_to_the_steps(flow, use_a_pool):
    def count(ctx):
        Note.objects.using(alias()).count()

    flow.begin.then(flow.step(count, background=True))
    instance = engine.start(flow)
    use_a_pool(max_size=1)
    assert "has a max_size of 1, and --concurrency is 2" in drain(2)
    assert status(instance) == "completed"


def test_sweeps_run_while_the_pool_is_exhausted(use_a_pool):
    use_a_pool(max_size=1)
    sweeper = SweepThreads(lambda work: work(), drain=True)
    sweep = SWEEPS["stalled"]
    sweeper.run(sweep)
    while not sweeper.is_idle:
        tally = sweeper.run(sweep)  # This raises the sweep's error, if there is one.
        assert not tally.changed
    sweeper.close()
    assert connections[alias()].pool.get_stats()["requests_num"] == 1
