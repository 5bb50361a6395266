"""Two things that one person, or two, do at the same moment."""

import pytest
from django.core.exceptions import PermissionDenied
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from orchestra import engine
from orchestra.definition.catalogue import catalogue
from orchestra.engine.verbs import requests
from orchestra.exceptions import Conflict
from orchestra.models import Instance
from orchestra.models.delegation import Delegation
from project.expenses.models import Expense
from tests.factories import people
from tests.helpers import DAY, events, fresh, status, tasks_of
from tests.races.tools import both_orders, race

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.mark.parametrize("order", [1, -1])
def test_one_stand_in_answers_two_votes_at_once(flow, order):
    asker, a, b, cover = people("asker a b cover")
    flow.begin.then(flow.approval("ok", [a, b], parallel=True))
    instance = engine.start(flow, by=asker)
    for user in (a, b):
        engine.delegate(user, cover, by=user)
    answers = [
        lambda task=task: engine.complete(task.pk, "approve", by=cover)
        for task in instance.tasks.all()
    ]
    first, second = race(*answers, order)
    assert first is None
    assert type(second) is PermissionDenied
    assert status(instance) == "running"


@pytest.mark.parametrize(("order", "refusal"), [(1, Conflict), (-1, PermissionDenied)])
def test_an_answer_races_its_escalation(flow, order, refusal):
    asker, a, _ = people("asker a boss")
    flow.begin.then(flow.approval("ok", [a], due=DAY, escalate_to="'boss'"))
    instance = engine.start(flow, by=asker)
    task = instance.tasks.get().pk
    escalation = instance.tokens.get(role="watcher").pk
    first, second = race(
        lambda: engine.complete(task, "approve", by=a), lambda: engine.fire(escalation), order
    )
    assert first is None
    assert type(second) is refusal


def test_a_start_form_is_sent_twice_at_once(settings):
    [owner] = people("owner")

    def send():
        files = {"receipt": SimpleUploadedFile("r.pdf", b"%PDF")}
        data = {"purpose": "Taxi", "total": 45}
        return requests.send_form(catalogue.find("expense"), owner, "", data, files, "once")

    first, second = race(send, send)
    assert first.instance == second.instance == Instance.objects.get()
    assert second.is_the_same
    assert Expense.objects.count() == 1
    assert len(list((settings.MEDIA_ROOT / "receipts").iterdir())) == 1


def test_a_comment_is_sent_twice_at_once(flow):
    [owner] = people("owner")
    flow.begin.then(flow.wait("w"))
    instance = engine.start(flow, by=owner)

    def send():
        engine.comment(instance.pk, "Hello", idempotency_key="once", by=owner)

    assert race(send, send) == (None, None)
    assert len(events(instance, "commented")) == 1


@pytest.mark.parametrize("had_one", [False, True])
def test_two_stand_ins_are_named_at_once(had_one):
    user, a, b, c = people("user a b c")
    if had_one:
        engine.delegate(user, c, by=user)
    outcomes = race(
        lambda: engine.delegate(user, a, by=user), lambda: engine.delegate(user, b, by=user)
    )
    assert outcomes == (None, None)
    assert Delegation.objects.not_over().get().to == b


@both_orders
def test_two_arrangements_that_are_made_at_once_never_overlap(order):
    user, a, b = people("user a b")
    days = [timezone.now() + DAY * n for n in range(1, 5)]
    outcomes = race(
        lambda: engine.delegate(user, a, days[0], days[2], by=user),
        lambda: engine.delegate(user, b, days[1], days[3], by=user),
        order,
    )
    assert outcomes == (None, None)
    changeover = days[1] if order == 1 else days[2]
    made = Delegation.objects.not_over().order_by("start").values_list("to", "start", "end")
    assert list(made) == [(a.pk, days[0], changeover), (b.pk, changeover, days[3])]


@both_orders
def test_ending_all_races_an_arrangement_that_splits_another(order):
    user, a, b = people("user a b")
    engine.delegate(user, a, by=user)
    start = timezone.now() + DAY
    outcomes = race(
        lambda: engine.delegate(user, b, start, start + DAY, by=user),
        lambda: engine.undelegate(user, by=user),
        order,
    )
    assert outcomes == (None, None)
    assert [row.to for row in Delegation.objects.not_over()] == ([] if order == 1 else [b])


def held_by_a_leaver(flow):
    leaver, heir, other = people("leaver heir other")
    flow.begin.then(flow.task("t", assignee=repr(leaver.pk)))
    return engine.start(flow).tasks.get(), leaver, heir, other


def test_an_answer_that_comes_before_a_hand_over_stands(flow):
    task, leaver, heir, _ = held_by_a_leaver(flow)
    answered, report = race(
        lambda: engine.complete(task.pk, by=leaver),
        lambda: engine.hand_over(leaver, heir, by=engine.SYSTEM),
    )
    assert answered is None
    assert report.handed == []
    assert list(report.refused) == [task]
    assert fresh(task).completed_by == fresh(task).assignee == leaver


def test_an_answer_that_comes_after_a_hand_over_is_refused(flow):
    task, leaver, heir, _ = held_by_a_leaver(flow)
    report, answered = race(
        lambda: engine.hand_over(leaver, heir, by=engine.SYSTEM),
        lambda: engine.complete(task.pk, by=leaver),
    )
    assert report.handed == tasks_of(heir) == [task]
    assert type(answered) is PermissionDenied


def test_a_hand_over_leaves_a_task_that_has_just_changed_hands(flow):
    task, leaver, heir, other = held_by_a_leaver(flow)
    _, report = race(
        lambda: engine.assign(task.pk, other, by=leaver),
        lambda: engine.hand_over(leaver, heir, by=engine.SYSTEM),
    )
    assert list(report.refused) == tasks_of(other) == [task]
