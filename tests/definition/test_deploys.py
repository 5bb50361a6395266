"""Instances that are live while the code changes, with no migration."""

from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.utils import timezone

from orchestra import Lane, Workflow, engine
from orchestra.definition.registry import registry
from orchestra.reading.health import doctor
from orchestra.workers.sweeps import SWEEPS, runner
from tests.helpers import (
    DAY,
    HOUR,
    events,
    fresh,
    incident,
    notes,
    noting,
    signal,
    status,
    token_at,
    waiting,
)

pytestmark = pytest.mark.usefixtures("workflows")


def in_30_days(ctx):
    return timezone.now() + 30 * DAY


def tomorrow(ctx):
    return timezone.now() + DAY


def deploy(boundaries):
    flow = Workflow("w", replace=True)
    review = flow.begin.then(flow.wait("draft")).then(flow.wait("review"))
    reject = noting(flow, "reject")
    review.on("no").then(reject)
    boundaries(flow, review, reject)
    return flow


def deadline(flow, review, reject):
    review.at(in_30_days).then(reject)


def errors():
    return list(doctor.errors("default"))


def reminder_above(flow, review, reject):
    review.at(tomorrow, interrupt=False)
    deadline(flow, review, reject)


def other_deadline_above(flow, review, reject):
    review.at(tomorrow).then(flow.end("escalated"))
    deadline(flow, review, reject)


def given_an_id(flow, review, reject):
    review.at(tomorrow, interrupt=False)
    review.at(in_30_days, id="deadline").then(reject)


def step_put_before_the_rejection(flow, review, reject):
    review.at(tomorrow, interrupt=False)
    review.at(in_30_days).then(noting(flow, "warn")).then(reject)


def lookalike_beside_its_handler(flow, review, reject):
    review.at(tomorrow, id="sooner").then(reject)
    flow.handler("review:at:1", role="at")(in_30_days)


def removed_but_for_its_handler(flow, review, reject):
    review.at(tomorrow, id="sooner").then(flow.end("escalated"))
    flow.handler("review:at:1", role="at")(in_30_days)


@pytest.mark.parametrize(
    "edit",
    [
        reminder_above,
        other_deadline_above,
        given_an_id,
        step_put_before_the_rejection,
        removed_but_for_its_handler,
        lookalike_beside_its_handler,
    ],
)
def test_a_timeout_with_no_id_keeps_its_function(workflows, edit):
    instance = engine.start(deploy(deadline))
    deploy(edit)
    assert errors() == []
    doubts = [line for line in doctor.warnings("default") if "flow.handler" in line]
    assert len(doubts) == (edit is lookalike_beside_its_handler)
    signal(instance, "draft")
    workflows.advance(days=29)
    assert waiting(instance) == ["review"]
    workflows.advance(days=1)
    assert notes() == ["reject"]


def twin_above(flow, review, reject):
    review.at(tomorrow).then(reject)
    deadline(flow, review, reject)


def replaced_by_another(flow, review, reject):
    review.at(tomorrow).then(flow.end("escalated"))


def both_lead_a_new_way(flow, review, reject):
    review.at(tomorrow).then(flow.wait("second opinion")).then(reject)
    review.at(in_30_days).then(flow.end("expired"))


@pytest.mark.parametrize("edit", [twin_above, replaced_by_another, both_lead_a_new_way])
def test_a_function_that_cannot_be_told_is_an_incident_that_the_doctor_foresees(workflows, edit):
    instance = engine.start(deploy(deadline))
    deploy(edit)
    [error] = errors()
    assert "'review:at:1'" in error
    assert ("ambiguous" in error) == (edit is not replaced_by_another)
    signal(instance, "draft")
    workflows.advance(days=2)
    assert incident(instance).kind == "deployment"
    deploy(removed_but_for_its_handler)
    workflows.drain()
    assert token_at(instance, "review:at:1").due_at == timezone.now() + 30 * DAY


def test_listeners_and_conditions_with_no_id_keep_their_functions(workflows):
    def first(flow, review, reject):
        review.on_message("withdrawn", match=lambda ctx: "mine").then(reject)
        review.on_condition(lambda ctx: False).then(reject)

    def second(flow, review, reject):
        review.on_message("nudge", match=lambda ctx: "theirs").then(reject)
        review.on_condition(lambda ctx: True, interrupt=False)
        first(flow, review, reject)

    instance = engine.start(deploy(first))
    deploy(second)
    signal(instance, "draft")
    assert waiting(instance) == ["review"]
    engine.send("withdrawn", key="mine")
    workflows.drain()
    assert notes() == ["reject"]


@pytest.mark.parametrize("key", ["mine", "theirs"])
def test_a_listener_that_leads_elsewhere_is_known_by_its_function(workflows, key):
    def matching(key):
        return lambda ctx: key

    def first(flow, review, reject):
        review.on_message("withdrawn", match=matching("mine")).then(reject)

    def second(flow, review, reject):
        review.on_message("withdrawn", match=matching(key)).then(flow.end("gone"))

    instance = engine.start(deploy(first))
    deploy(second)
    signal(instance, "draft")
    engine.send("withdrawn", key=key)
    workflows.drain()
    if key == "mine":
        assert notes() == ["reject"]
    else:
        assert (notes(), incident(instance).kind) == ([], "deployment")


def test_the_condition_after_a_timeout_with_no_id_stays_with_it(workflows):
    def first(flow, review, reject):
        late = review.after(DAY)
        late.when(lambda ctx: False).then(reject)
        late.otherwise().then(flow.end("forgiven"))

    def second(flow, review, reject):
        review.after(HOUR).when(lambda ctx: True).then(reject)
        first(flow, review, reject)

    instance = engine.start(deploy(first))
    deploy(second)
    signal(instance, "draft")
    workflows.advance(DAY)
    assert fresh(instance).end_node == "forgiven"


def test_a_condition_added_between_the_same_nodes_is_not_taken_for_the_old_one():
    def first(flow, review, reject):
        review.when(lambda ctx: False).then(flow.end("paid"))
        review.otherwise().then(reject)

    def second(flow, review, reject):
        review.when(lambda ctx: True).then(paid := flow.end("paid"))
        review.when(lambda ctx: False).then(paid)
        review.otherwise().then(reject)

    instance = engine.start(deploy(first))
    deploy(second)
    signal(instance, "draft")
    signal(instance, "review", "yes")
    assert incident(instance).kind == "deployment"


def chain(*ids, **options):
    node = (flow := Workflow("w", replace=True)).begin
    for id in ids:
        node = node.then(noting(flow, id, **options))
    return flow


@contextmanager
def running(definition):
    """Be a process that has other code, or with None, no such workflow."""
    today = registry.pop("w")
    if definition:
        registry["w"] = definition
    yield
    registry["w"] = today


@pytest.fixture
def old(workflows):
    engine.start(chain("a", background=True))
    workflows.drain()
    return registry["w"]


@pytest.mark.parametrize("known", [True, False], ids=["older version", "new workflow"])
@pytest.mark.parametrize("background", [True, False])
def test_an_old_worker_leaves_new_work_at_the_cost_of_no_attempt(workflows, old, known, background):
    instance = engine.start(chain("new", background=background), defer=not background)
    with running(old if known else None):
        workflows.advance(minutes=3)
    assert not instance.incidents.exists()
    workflows.advance(minutes=1)
    assert status(instance) == "completed"
    assert [event.data["attempt"] for event in events(instance, "step_completed")] == [1]


def test_an_old_worker_does_not_run_its_own_function_for_the_new_version(workflows, old):
    instance = engine.start(chain("a", "b", background=True))
    with running(old):
        workflows.advance(minutes=3)
    assert waiting(instance) == ["a"]


def test_an_old_web_process_leaves_a_new_inline_step_to_a_worker(workflows, old):
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.wait("w")).then(noting(flow, "new"))
    instance = engine.start(flow)
    workflows.advance(DAY)
    with running(old):
        signal(instance, "w")
    workflows.advance(minutes=1)
    assert status(instance) == "completed"
    assert not instance.incidents.exists()


def test_work_that_no_newer_process_takes_is_an_incident_until_one_sweeps(workflows, old):
    instance = engine.start(chain("a", "new", background=True))
    with running(old):
        workflows.advance(HOUR)
        assert incident(instance).kind == "deployment"
        assert incident(instance).node == "new"
    workflows.drain()
    assert status(instance) == "completed"
    assert instance.incidents.get().resolution == "retry"


def test_a_deployment_incident_is_retried_by_itself_only_once(workflows):
    instance = engine.start(chain("a", background=True, queue="q"))
    function = registry["w"].rebind(("a", "run"), None)
    workflows.drain()
    for _ in range(2):  # The sweep has the function, and the worker that claims the job has not.
        registry["w"].rebind(("a", "run"), function)
        runner.run(SWEEPS["stalled"])
        registry["w"].rebind(("a", "run"), None)
        workflows.advance(minutes=11)
    assert instance.incidents.count() == 2


def test_an_old_worker_whose_version_was_never_used_does_not_waste_the_retry(workflows):
    unused = registry[chain("a", background=True).name]
    instance = engine.start(chain("new", background=True))
    with running(unused):
        workflows.drain()
    runner.run(SWEEPS["stalled"])
    with running(unused):
        workflows.drain()
    workflows.advance(minutes=1)
    assert status(instance) == "completed"


def test_a_call_is_retried_once_its_child_is_deployed(flow, workflows):
    flow.begin.then(flow.call("c", "child"))
    instance = engine.start(flow)
    workflows.drain()
    assert instance.incidents.get().status == "open"
    child = Workflow("child")
    child.begin.then(child.end("e"))
    workflows.drain()
    assert status(instance) == "completed"


def queue_of_three(workflows, lane):
    def define(lane):
        flow = Workflow("w", lane=lane, replace=True)
        flow.begin.then(flow.wait("w"))
        return flow

    first = define(Lane(1))
    instances = [engine.start(first) for _ in range(3)]
    workflows.drain()
    return define(lane), instances


def test_removing_a_lane_lets_its_queue_go(workflows):
    _, instances = queue_of_three(workflows, None)
    workflows.drain()
    assert [waiting(instance) for instance in instances] == [["w"]] * 3


@pytest.mark.parametrize("swept_first", [True, False])
def test_a_renamed_lane_keeps_its_limit_and_its_order(workflows, swept_first):
    flow, instances = queue_of_three(workflows, Lane(2, name="shared"))
    if swept_first:
        workflows.drain()
    instances.append(engine.start(flow))
    workflows.drain()
    assert list(map(status, instances)) == ["running", "running", "queued", "queued"]
    signal(instances[0], "w")
    workflows.drain()
    assert list(map(status, instances)) == ["completed", "running", "running", "queued"]


def test_an_old_process_does_not_empty_a_lane_that_new_code_added(workflows, old):
    workflows.advance(timedelta(seconds=1))
    _, instances = queue_of_three(workflows, Lane(1))
    with running(old):
        workflows.drain()
    assert list(map(status, instances)) == ["running", "queued", "queued"]
