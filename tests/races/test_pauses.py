import pytest

from orchestra import Workflow, engine
from orchestra.exceptions import Conflict
from orchestra.models import Instance, Pause, Token
from orchestra.store import locks
from orchestra.workers.sweeps import SWEEPS, runner
from orchestra.workers.worker import Worker
from tests import jobs
from tests.helpers import notes, noting, only_on, status
from tests.races.tools import Racer, both_orders, race, uncommitted

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def held(flow):
    flow.begin.then(noting(flow, "send", background=True, queue="mail"))
    engine.pause(queue="mail")
    return engine.start(flow)


def unpause():
    return engine.unpause(queue="mail")


@both_orders
def test_an_unpause_and_a_fetch_leave_no_job_aside(held, order):
    outcomes = race(jobs.fetch_one, unpause, order)
    job, was_paused = outcomes[::order]
    assert was_paused is True
    # No sweep has run. On SQLite, a fetch that comes second waits, and so gets the job itself.
    assert (job or jobs.fetch_one()).token.instance.id == held.pk
    assert held.tokens.get().attempts == 1


@only_on("postgresql", "mysql")
def test_a_fetch_gets_past_held_jobs_while_their_unpause_is_uncommitted(held):
    other = Workflow("other")
    other.begin.then(noting(other, "other", background=True))
    behind = engine.start(other)
    with uncommitted(unpause):
        assert jobs.fetch_one().token.instance.id == behind.pk
        assert jobs.fetch_one() is None
    assert jobs.fetch_one().token.instance.id == held.pk


@both_orders
def test_two_pauses_of_one_job_end_at_once(held, order):
    engine.pause(workflow="w")
    assert jobs.fetch_one() is None
    assert race(unpause, lambda: engine.unpause(workflow="w"), order) == (True, True)
    assert jobs.fetch_one().token.instance.id == held.pk


def test_two_operators_pause_at_once(held):
    first, second = race(
        lambda: engine.pause(workflow="w", reason="first"),
        lambda: engine.pause(workflow="w", reason="second"),
    )
    assert first == second
    assert Pause.objects.get(workflow="w").reason == "second"


def test_two_operators_unpause_at_once(held):
    assert race(unpause, unpause) == (True, False)


@both_orders
def test_a_cancel_and_a_fetch_that_sets_the_job_aside(held, order):
    outcomes = race(jobs.fetch_one, lambda: engine.cancel(held), order)
    assert not any(isinstance(outcome, Exception) for outcome in outcomes)
    unpause()
    Worker().drain()
    assert status(held) == "cancelled"
    assert notes() == []


@only_on("postgresql", "mysql")
def test_a_job_that_is_locked_during_the_unpause_is_put_back_by_the_sweep(held):
    assert jobs.fetch_one() is None
    with uncommitted(lambda: list(locks.locking(Token.objects.all()))):
        assert Racer(unpause).outcome() is True
    runner.run(SWEEPS["stalled"])
    assert jobs.fetch_one().token.instance.id == held.pk


@both_orders
def test_a_start_and_a_pause_of_starts(flow, order):
    """The start is whole or refused, and one that comes after both is refused."""
    flow.begin.then(flow.wait("w"))
    engine.start(flow)
    outcomes = race(
        lambda: engine.start(flow), lambda: engine.pause(workflow=flow, starts=True), order
    )
    started, pause = outcomes[::order]
    assert pause.starts
    assert Instance.objects.count() == (1 if isinstance(started, Conflict) else 2)
    with pytest.raises(Conflict):
        engine.start(flow)
