"""A requester, an operator and `with_stage` agree on where an instance stands."""

import pytest
import time_machine
from django.utils import timezone

from orchestra import Lane, Workflow, engine
from orchestra.inbox import with_stage
from orchestra.reading.narration.standing import standings
from orchestra.reading.narration.summary import Summary, with_explanations
from tests.factories import ExpenseFactory, UserFactory
from tests.helpers import DAY, HOUR, failing, fresh, signal
from tests.inbox.visiting import as_user, request_url, words

pytestmark = pytest.mark.django_db(transaction=True)  # A lane admits a child after a commit.


def for_requester(instance):
    [standing] = standings([fresh(instance)], viewer=None, tenant=None)
    return standing.sentence


def for_operator(instance):
    return Summary(fresh(instance)).why


def stage_of(expense):
    return with_stage(type(expense).objects.all()).get(pk=expense.pk).workflow_node


@pytest.fixture
def caller():
    shipping = Workflow("one_at_a_time", lane=Lane(1))
    shipping.begin.then(shipping.wait("courier"))
    flow = Workflow("w")
    flow.begin.then(flow.call("ship", shipping))
    return flow


def test_a_call_whose_child_is_queued_waits_its_turn(caller):
    first, second = engine.start(caller), engine.start(caller)
    assert for_requester(first) == "“Ship” is under way."
    assert for_requester(second) == "“Ship” is waiting its turn."
    assert for_operator(second).endswith("which is queued in a lane.")
    signal(first.children.get(), "courier")
    assert for_requester(second) == "“Ship” is under way."


def test_a_call_whose_child_is_suspended_is_on_hold(caller):
    instance = engine.start(caller)
    engine.suspend(instance.children.get())
    assert for_requester(instance) == "“Ship” is on hold."
    assert for_operator(instance).endswith("which is suspended.")


def test_the_children_of_several_instances_take_one_query(caller, django_assert_num_queries):
    instances = [fresh(engine.start(caller)) for _ in range(4)]
    with_explanations([fresh(instances[0])])  # Loads the version.
    with django_assert_num_queries(3):  # Tokens, tasks and children.
        with_explanations(instances)


def test_a_timer_that_no_sweep_has_fired_is_over_for_both():
    flow = Workflow("w")
    flow.begin.then(flow.timer("pause", after=HOUR))
    instance = engine.start(flow)
    with time_machine.travel(timezone.now() + DAY):
        assert for_requester(instance) == "“Pause” is over, and the request is about to go on."
        assert "is over, and waiting for a sweep" in for_operator(instance)


@pytest.mark.parametrize(("other", "first"), [("step", "reply"), ("incident", "book")])
def test_all_name_the_same_node_of_several(other, first):
    expense = ExpenseFactory()
    flow = Workflow("w", subject=type(expense))
    fork = flow.begin.then(flow.parallel("fork"))
    fork.then(failing(flow, "book", background=other == "step"))
    fork.then(flow.wait("reply"))
    instance = engine.start(flow, subject=expense)
    assert stage_of(expense) == first
    assert f"“{first}”" in for_requester(instance).lower()
    assert f"“{first}”" in for_operator(instance).lower()


@pytest.fixture
def continued():
    flow = Workflow("w")
    review = flow.task("review", users=[UserFactory(username="reviewer").pk])
    flow.begin.then(flow.wait("round")).then(review).then(flow.end("again", continue_as_new=True))
    instance = engine.start(flow, by=UserFactory())
    signal(instance, "round")
    task = instance.tasks.get()
    engine.complete(task, by=type(instance.started_by).objects.get(username="reviewer"))
    return fresh(instance)


def test_a_request_that_continued_as_new_links_to_its_successor(continued):
    client = as_user(continued.started_by)
    onward = request_url(continued.successor)
    assert f'href="{onward}"' in client.get(request_url(continued)).text
    assert "Waiting for “Round”" in words(client.get(onward))


def test_someone_with_no_part_in_the_successor_gets_no_link(continued):
    page = as_user(continued.tasks.get().completed_by).get(request_url(continued))
    assert page.status_code == 200
    assert request_url(continued.successor) not in page.text


def test_a_job_that_no_worker_has_taken_is_under_way():
    flow = Workflow("w")
    flow.begin.then(failing(flow, "book", background=True))
    instance = engine.start(flow)
    assert for_requester(instance) == "“Book” is under way."
    assert for_operator(instance).lower() == "waiting for a worker to take “book”."


def test_a_call_whose_child_has_an_incident_is_delayed(flow):
    child = Workflow("child")
    child.begin.then(failing(child, "book"))
    flow.begin.then(flow.call("ship", child))
    instance = engine.start(flow)
    assert for_requester(instance) == "Delayed by a technical problem at “Ship”."
    assert for_operator(instance).endswith("which has an incident.")


def calling(workflow, name):
    flow = Workflow(name)
    flow.begin.then(flow.call("deliver", workflow))
    return flow


def test_a_request_tells_what_holds_up_its_grandchild(caller):
    flow = calling(caller, "order")
    first, second = engine.start(flow), engine.start(flow)
    assert for_requester(first) == "“Deliver” is under way."
    assert for_requester(second) == "“Deliver” is waiting its turn."
    engine.suspend(first.children.get().children.get())
    assert for_requester(first) == "“Deliver” is on hold."
    assert for_operator(first) == "Waiting for its child at “deliver”."


def test_a_request_whose_grandchild_has_an_incident_is_delayed(flow):
    flow.begin.then(failing(flow, "book"))
    instance = engine.start(calling(calling(flow, "shipment"), "order"))
    assert for_requester(instance) == "Delayed by a technical problem at “Deliver”."


@pytest.mark.parametrize("of", ["node", "child"])
def test_a_request_tells_of_a_timeout_in_its_child(of):
    child = Workflow("shipment", timeout=DAY if of == "child" else None)
    courier = child.begin.then(child.wait("courier"))
    if of == "node":
        courier.after(DAY).then(child.end("late"))
    instance = engine.start(calling(child, "order"))
    assert for_requester(instance).startswith("“Deliver” is under way. It times out ")
    engine.suspend(instance.children.get())
    assert for_requester(instance) == "“Deliver” is on hold."
