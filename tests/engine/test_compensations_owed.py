"""A compensation is owed until it has succeeded, whatever withdraws it on the way."""

import pytest

from orchestra import ForEach, Retry, Workflow, engine
from orchestra.engine.turn import together
from orchestra.workers import rounds
from orchestra.workers.heartbeat import Heartbeat
from orchestra.workers.steps import Attempt
from tests import jobs
from tests.database import ALIAS
from tests.helpers import (
    DAY,
    HOUR,
    ending,
    fresh,
    incident,
    notes,
    noting,
    signal,
    status,
    token_at,
)
from tests.testapp.models import Note

pytestmark = pytest.mark.usefixtures("workflows")


class Bank:
    def __init__(self):
        self.down = False

    def pay(self, flow, id="pay", **options):
        def refund(ctx):
            if self.down:
                raise ConnectionError("The bank is down.")
            Note.objects.create(text=f"undo {id}")

        return noting(flow, id, compensate=refund, **options)


@pytest.fixture
def bank():
    return Bank()


def undone():
    return [note.removeprefix("undo ") for note in notes() if note.startswith("undo ")]


def test_a_cancel_before_any_worker_runs_still_refunds(flow, bank, workflows):
    flow.begin.then(bank.pay(flow)).then(flow.compensate("undo")).then(noting(flow, "onward"))
    engine.cancel(instance := engine.start(flow))
    workflows.drain()
    assert notes() == ["pay", "undo pay"]
    assert ending(instance) == ("cancelled", "completed")


def test_the_cleanup_goes_on_newest_first_from_where_the_node_was(flow, bank, workflows):
    last = flow.begin.then(bank.pay(flow, "a")).then(bank.pay(flow, "b"))
    last.then(bank.pay(flow, "c")).then(flow.compensate("undo"))
    flow.cleanup.then(noting(flow, "tidy"))
    engine.cancel(instance := engine.start(flow))
    workflows.drain()
    assert notes() == ["a", "b", "c", "undo c", "undo b", "undo a", "tidy"]
    assert ending(instance) == ("cancelled", "completed")


@pytest.mark.parametrize("attempts", [1, 5], ids=["in an incident", "backing off"])
def test_a_refund_that_has_failed_so_far_is_still_made(flow, bank, workflows, attempts):
    flow.begin.then(bank.pay(flow, retry=Retry(attempts))).then(flow.compensate("undo"))
    bank.down = True
    instance = engine.start(flow)
    workflows.drain()
    bank.down = False
    engine.cancel(instance)
    workflows.advance(HOUR)
    assert undone() == ["pay"]
    assert ending(instance) == ("cancelled", "completed")


def test_a_refund_that_is_running_at_the_cancel_is_made_once(flow, bank, workflows):
    flow.begin.then(bank.pay(flow)).then(flow.compensate("undo"))
    instance = engine.start(flow)
    job = jobs.fetch_one()
    engine.cancel(instance)
    assert status(instance) == "closing"
    jobs.perform(job, Heartbeat())
    workflows.drain()
    assert undone() == ["pay"]
    assert ending(instance) == ("cancelled", "completed")


@pytest.mark.parametrize("each", [None, ForEach("[1]")], ids=["scope", "item"])
def test_a_timeout_of_the_scope_withdraws_no_refund(flow, bank, workflows, each):
    trip = flow.scope("trip", for_each=each)
    trip.begin.then(bank.pay(trip, "a")).then(bank.pay(trip, "b")).then(trip.compensate("undo"))
    flow.begin.then(trip).after(DAY, id="late").then(noting(flow, "gave up"))
    instance = engine.start(flow)
    engine.fire(token_at(instance, "late"))
    assert status(instance) == "running"
    workflows.drain()
    assert notes() == ["a", "b", "gave up", "undo b", "undo a"]
    assert ending(instance) == ("completed", "")


@pytest.mark.parametrize("how", ["terminating end", "continue as new", "move", "another node"])
def test_no_other_way_of_withdrawing_it_loses_a_refund(flow, bank, workflows, how):
    fork = flow.begin.then(bank.pay(flow)).then(flow.parallel("fork"))
    fork.then(flow.compensate("undo")).then(flow.wait("rest"))
    last = {
        "terminating end": lambda: flow.end("stop", terminate=True),
        "continue as new": lambda: flow.end("stop", continue_as_new=True),
        "move": lambda: flow.end("stop"),
        "another node": lambda: flow.compensate("stop", terminate=True),
    }[how]()
    fork.then(flow.wait("w")).then(last)
    instance = engine.start(flow)
    first = token_at(instance, "pay")
    if how == "move":
        engine.move(token_at(instance, "undo"), "stop")
    signal(instance, "w")
    assert status(instance) == "running"
    workflows.drain()
    assert fresh(first).status == "consumed"
    assert len(instance.events.filter(kind="compensated")) == 1
    assert status(instance) in ("completed", "continued")


def test_a_cancel_of_a_suspended_instance_lets_the_refund_run(flow, bank, workflows):
    flow.begin.then(bank.pay(flow)).then(flow.compensate("undo"))
    engine.suspend(instance := engine.start(flow))
    engine.cancel(instance)
    workflows.drain()
    assert undone() == ["pay"]


def test_a_branch_that_undoes_is_not_begun_again_by_a_cancel(flow, workflows):
    pay = noting(flow, "pay")
    pay.on_compensation().then(noting(flow, "ask")).then(flow.wait("w")).then(noting(flow, "back"))
    flow.begin.then(pay).then(flow.compensate("undo"))
    engine.cancel(instance := engine.start(flow))
    signal(instance, "w")
    assert notes() == ["pay", "ask", "back"]
    assert ending(instance) == ("cancelled", "completed")


def test_terminate_says_that_it_cut_a_compensation_short(flow, bank, workflows):
    flow.begin.then(bank.pay(flow)).then(flow.compensate("undo"))
    engine.terminate(instance := engine.start(flow))
    workflows.drain()
    assert undone() == []
    assert ending(instance) == ("terminated", "preempted")


@pytest.mark.parametrize("drop", [engine.skip, engine.cancel_branch])
@pytest.mark.parametrize("cancelled", [True, False])
def test_a_refund_that_an_operator_drops_fails_the_cleanup(flow, bank, workflows, drop, cancelled):
    pay = flow.begin.then(bank.pay(flow, retry=Retry(1)))
    pay.then(flow.wait("w") if cancelled else flow.compensate("undo"))
    bank.down = True
    instance = engine.start(flow)
    if cancelled:
        engine.cancel(instance)
    workflows.drain()
    drop(incident(instance))
    assert ending(instance) == ("cancelled" if cancelled else "completed", "failed")


def test_a_skipped_step_whose_worker_was_lost_is_still_undone(flow, bank, workflows):
    flow.begin.then(bank.pay(flow, background=True, retry=Retry(1))).then(flow.wait("w"))
    instance = engine.start(flow)
    jobs.fetch_one()
    workflows.advance(HOUR)
    engine.skip(incident(instance))
    engine.cancel(instance)
    workflows.drain()
    assert undone() == ["pay"]


def test_a_finished_child_is_undone_though_its_outputs_failed(flow, workflows):
    child = Workflow("child")
    child.begin.then(noting(child, "pay"))

    def refund(ctx):
        Note.objects.create(text="undo pay")

    flow.begin.then(flow.call("c", child, outputs={"x": "missing"}, compensate=refund))
    engine.cancel(engine.start(flow))
    workflows.drain()
    assert undone() == ["pay"]


def test_a_step_that_may_be_abandoned_is_waited_for_if_it_must_be_undone(flow, bank, workflows):
    flow.begin.then(bank.pay(flow, background=True, abandon=True, timeout=HOUR))
    instance = engine.start(flow)
    job = jobs.fetch_one()
    engine.cancel(instance)
    jobs.perform(job, Heartbeat())
    workflows.drain()
    assert notes() == ["pay", "undo pay"]


def test_moving_a_token_out_of_a_branch_that_undoes_fails_the_cleanup(flow):
    pay = noting(flow, "pay")
    pay.on_compensation().then(flow.wait("refund"))
    flow.begin.then(pay).then(flow.wait("w")).then(flow.end("e"))
    engine.cancel(instance := engine.start(flow))
    engine.move(token_at(instance, "refund"), "e")
    assert ending(instance) == ("cancelled", "failed")


def test_a_token_that_is_moved_while_it_compensates_stays_in_its_scope(flow, bank, workflows):
    trip = flow.begin.then(flow.scope("trip"))
    trip.begin.then(bank.pay(trip)).then(trip.compensate("undo")).then(trip.wait("w"))
    trip.then(noting(flow, "after the trip"))
    instance = engine.start(flow)
    engine.move(token_at(instance, "undo"), "w")
    signal(instance, "w")
    workflows.drain()
    assert notes() == ["pay", "after the trip", "undo pay"]


def test_an_error_end_in_one_branch_that_undoes_drops_no_older_refund(flow, bank, workflows):
    ship = noting(flow, "ship")
    ship.on_compensation().then(flow.end("cannot", error="shipped"))
    flow.begin.then(bank.pay(flow)).then(ship).then(flow.compensate("undo"))
    instance = engine.start(flow)
    workflows.drain()
    assert undone() == ["pay"]
    assert ending(instance) == ("failed", "failed")


def test_a_withdrawn_childs_failed_refund_waits_for_an_operator(flow, bank, workflows):
    child = Workflow("child")
    child.begin.then(bank.pay(child, retry=Retry(1))).then(child.wait("w"))
    flow.begin.then(flow.call("c", child)).after(HOUR).then(flow.end("late"))
    bank.down = True
    parent = engine.start(flow, timeout=30 * DAY)
    workflows.advance(2 * HOUR)
    bank.down = False
    engine.retry(incident(parent.children.get()))
    workflows.drain()
    assert undone() == ["pay"]


def test_two_compensate_nodes_that_begin_in_one_turn_undo_a_visit_once(flow, workflows):
    undone = []
    charge = flow.step(lambda ctx: "charged", id="charge", compensate=undone.append)
    flow.begin.then(charge).then(flow.wait("w")).then(flow.compensate("a"), flow.compensate("b"))
    instance = engine.start(flow)
    engine.signal(instance.tokens.live().get())
    workflows.drain()
    assert len(undone) == 1


def test_two_that_go_on_in_one_turn_do_so_too(flow, workflows):
    undone = []
    last = flow.begin
    for id in "xyz":
        last = last.then(flow.step(lambda ctx, id=id: id, id=id, compensate=undone.append))
    last.then(flow.compensate("a"), flow.compensate("b"))
    instance = engine.start(flow)
    claimed = [jobs.fetch_one(), jobs.fetch_one()]
    results = [rounds.Result(job, Attempt(job, Heartbeat()).run()) for job in claimed]
    wanted = {instance.pk: rounds.turn_for(instance.pk, results)}
    assert together.commit_batch(ALIAS, wanted, may_offload=True)
    workflows.drain()
    assert sorted(ctx.result for ctx in undone) == ["x", "y", "z"]
