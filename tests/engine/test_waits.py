import pytest
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied

from orchestra import engine
from orchestra.exceptions import Conflict, InvalidInput
from tests.factories import UserFactory
from tests.helpers import (
    failing,
    incident,
    notes,
    noting,
    signal,
    token_at,
    waiting,
    writes_nothing,
)

pytestmark = pytest.mark.django_db


@pytest.fixture
def task(flow, manager):
    review = flow.task("review", groups=["managers"], outcomes=["approve", "reject"])
    flow.begin.then(review).then(failing(flow, "buggy"))
    return engine.start(flow).tasks.get()


@pytest.mark.parametrize(
    ("outcome", "words"), [("aprove", "Did you mean 'approve'"), (None, "needs")]
)
def test_a_bad_outcome_is_refused(task, manager, outcome, words):
    with writes_nothing(), pytest.raises(InvalidInput, match=words):
        engine.complete(task, outcome, by=manager)


def test_only_a_candidate_may_act(task, user):
    retired = UserFactory(groups=["managers"], is_active=False)
    for stranger in (user, retired, AnonymousUser(), None):
        for verb in (engine.claim, engine.unclaim, engine.complete):
            with writes_nothing(), pytest.raises(PermissionDenied):
                verb(task, by=stranger)
    with pytest.raises(InvalidInput, match=r"engine\.complete"):
        engine.signal(task.token)


def test_a_claimed_task_is_its_holders_alone(task, manager):
    other = UserFactory(groups=["managers"])
    engine.claim(task, by=manager)
    assert task.status == "claimed"
    assert task.assignee == manager
    with pytest.raises(Conflict, match="claimed"):
        engine.claim(task, by=other)
    with pytest.raises(PermissionDenied, match="someone else holds"):
        engine.complete(task, "approve", by=other)
    engine.unclaim(task, by=manager)
    engine.complete(task, "approve", by=other)
    assert task.status == "completed"
    assert task.outcome == "approve"
    assert task.completed_by == other


def test_an_approval_survives_a_later_steps_bug_and_is_given_once(task, manager):
    engine.complete(task.pk, "approve", by=manager)
    assert incident(task.instance).node == "buggy"
    with writes_nothing(), pytest.raises(Conflict, match="it is completed"):
        engine.complete(task, "reject", by=manager)


def test_an_old_token_cannot_answer_a_later_round(flow):
    wait = flow.begin.then(flow.wait("w", outcomes=["again", "stop"]))
    wait.on("again").then(wait)
    instance = engine.start(flow)
    old = token_at(instance, "w")
    with writes_nothing(), pytest.raises(InvalidInput, match="no outcome 'agin'"):
        engine.signal(old, "agin")
    engine.signal(old, "again")
    with writes_nothing(), pytest.raises(Conflict):
        engine.signal(old, "again")
    assert old.status == "consumed"
    assert waiting(instance) == ["w"]


def test_a_later_gateway_can_test_the_outcome(flow):
    choice = flow.begin.then(flow.wait("w")).then(flow.choice("choice"))
    choice.on("left").then(flow.wait("left"))
    choice.otherwise().then(flow.wait("right"))
    instance = engine.start(flow)
    signal(instance, "w", "left")
    assert waiting(instance) == ["left"]


@pytest.mark.parametrize("how", ["skipped", "timed out"])
def test_an_earlier_answer_never_passes_for_a_later_tasks(flow, workflows, how):
    second = flow.task("cfo", outcomes=["approve"], groups=["nobody"] if how == "skipped" else None)
    choice = flow.begin.then(flow.wait("first")).then(second).then(flow.choice("choice"))
    second.after("PT1H").then(choice)
    choice.on("approve").then(flow.wait("paid"))
    choice.otherwise().then(flow.wait("unanswered"))
    instance = engine.start(flow)
    signal(instance, "first", "approve")
    engine.skip(incident(instance)) if how == "skipped" else workflows.advance(hours=1)
    assert waiting(instance) == ["unanswered"]


@pytest.mark.parametrize(
    ("people", "words"),
    [
        ({"exclude": ["ada"]}, "'ada' is not the key of a user"),
        ({"users": [10**30]}, "is not the key of a user"),
        ({"users": lambda ctx: (1 / n for n in [0])}, "ZeroDivisionError"),
        ({"groups": lambda ctx: "managers"}, "must be a list"),
    ],
)
def test_badly_named_people_are_an_incident(flow, user, people, words):
    flow.begin.then(flow.task("t", **people))
    assert words in incident(engine.start(flow)).message


def test_a_signal_moves_one_token_of_two_at_the_same_node(flow):
    wait = flow.wait("w")
    flow.begin.then(flow.choice("a"), flow.choice("b")).then(wait).then(noting(flow, "after"))
    instance = engine.start(flow)
    signal(instance, "w")
    assert waiting(instance) == ["w"]
    assert notes() == ["after"]
