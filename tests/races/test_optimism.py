"""A worker commits without reading again, and claims its next job in the same commit."""

import pytest
from django.db import transaction
from django.utils import timezone

from orchestra import engine
from orchestra.models import Instance
from orchestra.store import leases
from orchestra.store.fetching import FetchOptions
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.loop import Loop
from orchestra.workers.reporting import commit_alone
from orchestra.workers.rounds import Result, Round
from orchestra.workers.steps import Attempt
from orchestra.workers.sweeps import SWEEPS, runner
from tests import jobs
from tests.helpers import (
    HOUR,
    events,
    fresh,
    notes,
    noting,
    signal,
    status,
    waiting,
    writes_nothing,
)
from tests.races.tools import Racer, uncommitted

pytestmark = pytest.mark.django_db(transaction=True)


def perform(job):
    """Run a job, and make the round that commits its result. Return the job that it leases."""
    result = Result(job, Attempt(job, Heartbeat()).run())
    round = Round({job.token.instance.root_id: [result]}, FetchOptions("default"))
    round.make("default", may_offload=False)
    if not round.committed:
        commit_alone(result)
    return next(iter(round.jobs), None) if round.fetched else jobs.fetch_one("default")


@pytest.fixture
def second(flow):
    """The job of a second step, claimed by the commit of the first."""
    a, b, c = (flow.step(lambda ctx, id=id: {id: 1}, id=id, background=True) for id in "abc")
    flow.begin.then(a).then(b).then(c).then(noting(flow, "mail", background=True, queue="mail"))
    engine.start(flow)
    return perform(jobs.fetch_one())


def test_the_next_job_is_nobody_elses_and_stays_on_its_queue(second):
    assert second.token.node == "b"
    assert second.token.attempts == 1
    assert jobs.fetch_one() is None
    assert perform(perform(second)) is None
    assert jobs.fetch_one("mail").token.node == "mail"


@pytest.mark.parametrize("verb", ["set_variables", "cancel", "suspend"])
def test_a_turn_that_commits_first_is_seen(second, verb):
    id, arguments = second.token.instance.id, [{"person": 1}] * (verb == "set_variables")
    with uncommitted(lambda: getattr(engine, verb)(id, *arguments)):
        worker = Racer(lambda: perform(second)).until_blocked()
    third, instance = worker.outcome(), Instance.objects.get()
    if verb == "set_variables":
        assert third.token.node == "c"
        assert instance.variables == {"a": 1, "b": 1, "person": 1}
    else:
        assert third is None
        assert jobs.fetch_one() is None


@pytest.mark.parametrize("verb", ["set_variables", "cancel", "suspend"])
def test_so_is_one_that_commits_after_a_claim_read_the_instance(flow, verb):
    flow.begin.then(flow.step(lambda ctx: {"a": 1}, id="a", background=True)).then(flow.wait("w"))
    instance, job = engine.start(flow), jobs.fetch_one()
    assert [token.id for token in job.cluster] == [job.token.id]
    with uncommitted(lambda: getattr(engine, verb)(instance, *[{"b": 1}] * ("set" in verb))):
        worker = Racer(lambda: perform(job)).until_blocked()
    worker.outcome()
    assert (status(instance), fresh(instance).variables) == {
        "set_variables": ("running", {"a": 1, "b": 1}),
        "cancel": ("cancelled", {}),
        "suspend": ("suspended", {"a": 1}),
    }[verb]


def test_a_result_from_a_lease_that_was_given_back_writes_nothing(second):
    leases.give_back("default", second.lease)
    assert jobs.fetch_one().token.fence == second.token.fence + 1
    with writes_nothing():
        assert perform(second) is None


def test_an_old_lease_neither_extends_nor_gives_back_its_successor(second):
    leases.give_back("default", second.lease)
    jobs.fetch_one()
    with writes_nothing():
        assert leases.extend("default", [second.lease]) == [second.lease]
        leases.give_back("default", second.lease)


def test_a_claim_does_not_take_one_of_two_tokens_for_all(flow):
    flow.begin.then(noting(flow, "a", background=True), flow.wait("w"))
    engine.start(flow)
    assert sorted(token.node for token in jobs.fetch_one().cluster) == ["a", "w"]


def test_a_branch_that_arrived_meanwhile_is_joined(flow):
    a, b = (noting(flow, id, background=True) for id in "ab")
    join = flow.begin.then(a).then(b).then(flow.parallel("join"))
    flow.begin.then(flow.wait("w")).then(join)
    instance = engine.start(flow)
    second = perform(jobs.fetch_one())
    signal(instance, "w")
    perform(second)
    assert status(instance) == "completed"
    assert waiting(instance) == []
    assert notes() == ["a", "b"]


def test_a_claimed_job_that_a_kept_message_withdraws_neither_runs_nor_is_undone(flow, workflows):
    charge = noting(flow, "charge", background=True, compensate=lambda ctx: 1 / 0)
    flow.begin.then(noting(flow, "first", background=True)).then(charge)
    charge.on_message("stop").then(flow.wait("w"))
    instance = engine.start(flow)
    engine.send("stop")
    workflows.drain()
    engine.cancel(instance)
    assert notes() == ["first"]
    assert fresh(instance).verdict == "Cancelled"


def test_no_job_is_claimed_by_a_turn_that_suspends_its_instance(flow):
    hold = flow.step(lambda ctx: engine.suspend(ctx.instance), id="hold")
    first, second = (noting(flow, id, background=True) for id in ("first", "second"))
    flow.begin.then(first).then(second, hold)
    instance = engine.start(flow)
    assert perform(jobs.fetch_one()) is None
    assert status(instance) == "suspended"


def test_no_job_is_leased_while_a_commit_hook_takes_its_time(flow, time_machine):
    def slow_hook():
        for _ in range(2):  # On SQLite, the first sweep would give a lease one more period.
            time_machine.shift(HOUR)
            runner.run(SWEEPS["leases"])

    hook = flow.step(lambda ctx: transaction.on_commit(slow_hook), id="hook")
    first, second = (noting(flow, id, background=True) for id in ("first", "second"))
    flow.begin.then(first).then(hook).then(second)
    time_machine.move_to(timezone.now())
    instance = engine.start(flow)
    Loop([], Heartbeat()).work(seconds=60)
    assert notes() == ["first", "second"]
    assert events(instance, "step_failed") == []


def test_a_family_that_has_changed_costs_the_others_of_its_round_nothing(flow):
    flow.begin.then(flow.step(lambda ctx: {"a": 1}, id="a", background=True)).then(flow.wait("w"))
    instances = [engine.start(flow) for _ in range(3)]
    leased = [jobs.fetch_one() for _ in instances]
    engine.set_variables(instances[1], {"b": 2})
    results = [Result(job, Attempt(job, Heartbeat()).run()) for job in leased]
    round = Round({result.job.token.instance.id: [result] for result in results}, None)
    round.make("default", may_offload=False)
    assert set(round.committed) == {instance.pk for instance in instances}
    assert [fresh(one).variables for one in instances] == [{"a": 1}, {"a": 1, "b": 2}, {"a": 1}]
