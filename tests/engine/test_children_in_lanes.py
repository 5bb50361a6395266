"""A child queues in its workflow's lane, and an ancestor lends it its own place."""

import pytest
from django.core import checks

from orchestra import ForEach, Lane, Workflow, engine
from orchestra.models import Incident, Instance
from tests.helpers import HOUR, failing, fresh, incident, notes, noting, signal, status
from tests.races.tools import both_orders, race

pytestmark = pytest.mark.django_db(transaction=True)


def waiting_in(lane, name="child", **options):
    flow = Workflow(name, lane=lane, replace=True, **options)
    flow.begin.then(flow.wait("work"))
    return flow


def calling(child, name="parent", lane=None, first=False, **options):
    flow = Workflow(name, lane=lane)
    last = flow.begin.then(flow.wait("first")) if first else flow.begin
    last.then(flow.call("call", child, inputs="all", **options))
    return flow


def statuses(workflow="child"):
    rows = Instance.objects.filter(workflow=workflow).order_by("pk")
    return list(rows.values_list("status", flat=True))


def finish_one(workflow="child"):
    signal(Instance.objects.filter(workflow=workflow, status="running").earliest("pk"), "work")


@pytest.mark.parametrize("key", ["customer", lambda ctx: ctx.variables["customer"]])
def test_children_and_roots_share_a_lane_by_its_key(key):
    child = waiting_in(Lane(1, key=key))
    parent = calling(child)
    first = engine.start(parent, variables={"customer": "a"})
    engine.start(parent, variables={"customer": "a"})
    engine.start(child, variables={"customer": "a"})
    engine.start(parent, variables={"customer": "b"})
    assert statuses() == ["running", "queued", "queued", "running"]
    finish_one()
    assert statuses() == ["completed", "running", "queued", "running"]
    assert status(first) == "completed"


def test_siblings_queue_too_and_give_their_results_in_order(workflows):
    child = Workflow("child", lane=Lane(2))
    child.begin.then(child.wait("work"))
    each = {"for_each": ForEach("[1, 2, 3]"), "into": "all", "outputs": {"n": "item"}}
    parent = engine.start(calling(child, **each))
    assert statuses() == ["running", "running", "queued"]
    for _ in range(3):
        finish_one()
    assert fresh(parent).variables["all"] == [{"n": 1}, {"n": 2}, {"n": 3}]


def test_many_quick_children_all_get_their_turn(workflows):
    child = Workflow("child", lane=Lane(1))
    child.begin.then(noting(child, "ran"))
    parent = engine.start(calling(child, for_each=ForEach(lambda ctx: range(30))))
    workflows.drain()
    assert len(notes()) == 30
    assert status(parent) == "completed"


def test_an_ancestor_lends_its_place_to_one_descendant_at_a_time():
    lane = Lane(1, name="shared")
    middle = calling(waiting_in(lane), "middle", for_each=ForEach("[1, 2]"))
    parent = calling(middle, lane=lane, first=True)
    first, second = engine.start(parent), engine.start(parent)
    signal(first, "first")
    assert statuses() == ["running", "queued"]
    finish_one()
    assert statuses() == ["completed", "running"]
    assert status(second) == "queued"
    finish_one()
    assert statuses("parent") == ["completed", "running"]


def test_a_place_that_is_lent_counts_once_and_can_be_lent_on():
    lane = Lane(2, name="shared")
    child = waiting_in(lane)
    engine.start(calling(calling(child, "middle", lane), lane=lane))
    engine.start(child)
    engine.start(child)
    assert statuses() == ["running", "running", "queued"]


def test_a_borrower_that_outlasts_its_lender_keeps_the_place():
    lane = Lane(1, name="shared")
    child = waiting_in(lane)
    child.cleanup.then(child.wait("tidy"))
    parent = Workflow("parent", lane=lane)
    parent.begin.then(parent.call("call", child)).after("P1D").then(parent.end("late"))
    instance, other = engine.start(parent), engine.start(child)
    engine.fire(instance.tokens.live().get(role="watcher"))
    assert status(instance) == "completed"
    assert status(other) == "queued"
    signal(instance.children.get(), "tidy")
    assert status(other) == "running"


def test_a_successor_does_not_lend_a_place_that_is_lent_already():
    lane = Lane(1, name="shared")
    child = waiting_in(lane)
    child.cleanup.then(child.wait("tidy"))
    parent = calling(child, lane=lane)
    parent.begin.then(parent.wait("round")).then(parent.end("again", continue_as_new=True))
    instance = engine.start(parent)
    signal(instance, "round")
    assert statuses() == ["closing", "queued"]
    signal(instance.children.get(), "tidy")
    assert statuses() == ["cancelled", "running"]


def test_a_queued_child_ends_with_its_call_and_runs_no_cleanup():
    child = waiting_in(Lane(1))
    child.cleanup.then(noting(child, "tidy"))
    engine.start(child)
    parent = engine.start(calling(child))
    engine.cancel(parent)
    assert status(parent) == "cancelled"
    assert statuses() == ["running", "cancelled"]
    assert notes() == []


def test_a_child_can_time_out_in_the_queue(workflows):
    child = waiting_in(Lane(1), timeout=HOUR)
    engine.start(child, timeout=9 * HOUR)
    parent = engine.start(calling(child))
    workflows.advance(HOUR)
    assert "child_timed_out" in incident(parent).message


@pytest.mark.parametrize("key", ["missing", lambda ctx: 1 / 0, lambda ctx: [1]])
def test_a_key_that_cannot_be_worked_out_is_an_incident_on_the_call(key):
    parent = engine.start(calling(waiting_in(Lane(1, key=key))))
    assert incident(parent).node == "call"
    assert statuses() == []


def test_a_redriven_child_queues_again_and_repeats_no_step():
    child = Workflow("child", lane=Lane(1))
    child.begin.then(noting(child, "once")).then(child.wait("work"))
    parent = calling(child)
    parent.begin.then(failing(parent, "broken"))
    instance = engine.start(parent)
    engine.fail(incident(instance))
    engine.start(child)
    instance = engine.redrive(instance)
    engine.fail(incident(instance))  # This time, the child has never left the queue.
    instance = engine.redrive(instance)
    assert statuses()[-1] == "queued"
    finish_one()
    assert status(instance.children.get()) == "running"
    assert notes() == ["once", "once"]  # One is that of the instance that held the lane.


def test_a_child_that_never_left_the_queue_is_started_afresh_by_a_redrive():
    child = waiting_in(Lane(1))
    parent = calling(child)
    parent.begin.then(failing(parent, "broken"))
    engine.start(child)
    instance = engine.start(parent)
    engine.fail(incident(instance))
    successor = engine.redrive(instance)
    finish_one()
    assert successor.children.get().tokens.live().get().node == "work"


def test_a_queued_child_is_admitted_when_its_lane_is_removed(workflows):
    engine.start(child := waiting_in(Lane(1)))
    engine.start(calling(child))
    waiting_in(None)
    workflows.drain()
    assert statuses() == ["running", "running"]


@both_orders
def test_two_calls_at_once_take_one_place(order):
    parent = calling(waiting_in(Lane(1)))
    race(lambda: engine.start(parent), lambda: engine.start(parent), order)
    assert sorted(statuses()) == ["queued", "running"]


def crossed():
    """Define two workflows, each of which holds one lane while it calls into the other's."""
    x, y = Lane(1, name="x"), Lane(1, name="y")
    return (
        calling(waiting_in(y, "in y"), "holds x", x, first=True),
        calling(waiting_in(x, "in x"), "holds y", y, first=True),
    )


def test_the_check_reports_lanes_that_can_wait_for_each_other():
    crossed()
    [warning] = [one for one in checks.run_checks() if one.id == "orchestra.W012"]
    assert "'x'" in warning.msg
    assert "'y'" in warning.msg


def test_the_check_is_content_with_a_place_that_is_lent():
    lane = Lane(1, name="shared", key="customer")
    calling(calling(waiting_in(Lane(1)), "middle", lane), lane=lane)
    assert "orchestra.W012" not in [one.id for one in checks.run_checks()]


def test_a_live_circle_opens_one_incident_and_can_be_mended(workflows):
    first, second = map(engine.start, crossed())
    signal(first, "first")
    workflows.drain()
    assert not Incident.objects.exists()
    signal(second, "first")
    workflows.drain()
    opened = Incident.objects.get()
    assert "'x'" in opened.message
    assert "'y'" in opened.message
    other = first if opened.instance == second else second
    engine.cancel(other)
    engine.retry(opened)
    assert status(opened.instance.children.live().get()) == "running"


def test_keys_of_one_lane_can_form_a_circle(workflows):
    lane = Lane(1, name="accounts", key="account")
    parent = Workflow("parent", lane=lane)
    call = parent.call("call", waiting_in(lane), inputs={"account": "to"})
    parent.begin.then(parent.wait("first")).then(call)
    both = [engine.start(parent, variables={"account": a, "to": b}) for a, b in ("ab", "ba")]
    for instance in both:
        signal(instance, "first")
    workflows.drain()
    assert Incident.objects.open().count() == 1


def test_no_circle_is_reported_while_another_holder_can_still_finish(workflows):
    x, y = Lane(2, name="x"), Lane(1, name="y")
    in_x = waiting_in(x, "in x")
    engine.start(in_x)
    both = [
        engine.start(calling(waiting_in(y, "in y"), "holds x", x, first=True)),
        engine.start(calling(in_x, "holds y", y, first=True)),
    ]
    for instance in both:
        signal(instance, "first")
    workflows.drain()
    assert not Incident.objects.exists()
