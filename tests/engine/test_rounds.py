"""Every yes in one round of an approval is a yes to the same facts."""

import pytest
from django import forms
from django.core.exceptions import PermissionDenied

from orchestra import Workflow, engine
from orchestra.exceptions import Conflict, InvalidInput
from tests.contracts import ContractForm, approval_of, edit, start
from tests.factories import people
from tests.helpers import DAY, decide, events, fresh, incident, status, tasks_of, writes_nothing
from tests.testapp.models import Contract

pytestmark = pytest.mark.django_db

either_way = pytest.mark.parametrize("parallel", [False, True], ids=["in order", "at once"])


@pytest.fixture
def board():
    return people("first second third")


def name_of(user):
    return user.get_username().partition("@")[0]


def asked(instance):
    return sorted(name_of(task.assignee) for task in instance.tasks.open())


@either_way
@pytest.mark.parametrize("options", [{"facts": ["amount"]}, {"start_form": ContractForm}])
def test_an_edit_between_two_answers_begins_the_round_again(user, board, parallel, options):
    first, second, _ = board
    approval_of([first, second], approval={"parallel": parallel, "into": "votes"}, **options)
    instance = start(user)
    decide(first, "approve")
    edit(instance.subject, amount=60_000)
    decide(second, "approve")
    assert asked(instance) == ["first"]
    [restart] = events(instance, "round_restarted")
    assert [(c["old"], c["value"]) for c in restart.data["changes"]] == [(600, 60_000)]
    decide(first, "approve")
    variables = fresh(instance).variables
    assert variables["paid"] == 60_000
    assert sorted(str(vote["by"]) for vote in variables["votes"]) == sorted(
        map(str, (first.pk, second.pk))
    )


def test_the_approvers_are_read_again_even_at_the_first_answer(user, board):
    first, second, _ = board
    approval_of(lambda ctx: [first, second][: 1 + (ctx.subject.amount > 1000)], facts=["amount"])
    instance = start(user)
    edit(instance.subject, amount=60_000)
    decide(first, "approve")
    assert asked(instance) == ["second"]


def test_a_yes_does_not_stand_if_its_approver_is_no_longer_asked(user, board):
    first, second, _ = board
    approval_of(lambda ctx: [second if ctx.subject.amount > 1000 else first], facts=["amount"])
    instance = start(user)
    edit(instance.subject, amount=60_000)
    decide(first, "approve")
    assert asked(instance) == ["second"]


def test_an_edit_before_any_answer_leaves_the_same_approvers_their_tasks(user, board):
    approval_of(board, approval={"parallel": True}, facts=["amount"])
    instance = start(user)
    edit(instance.subject, amount=5)
    for approver in board:
        decide(approver, "approve")
    assert instance.tasks.count() == 3
    assert len(events(instance, "facts_changed")) == 1
    assert fresh(instance).variables["paid"] == 5


@pytest.mark.parametrize(
    ("options", "then"), [({"facts": ["amount"]}, ["first"]), ({"start_form": ContractForm}, [])]
)
def test_an_approvers_own_edit_begins_it_again_only_with_listed_facts(user, board, options, then):
    first, second, _ = board
    form = forms.modelform_factory(Contract, fields=["amount"])
    approval_of([first, second], approval={"form": form}, **options)
    instance = start(user)
    decide(first, "approve")
    decide(second, "approve", amount=700)
    assert asked(instance) == then


def test_a_standing_yes_is_its_givers_one_vote(user, board):
    first, second, _ = board
    approval_of([first, second], facts=["amount"])
    instance = start(user)
    decide(first, "approve")
    edit(instance.subject, amount=5)
    decide(second, "approve")
    with pytest.raises(PermissionDenied):
        engine.assign(tasks_of(first)[0], second, by=engine.SYSTEM)


def test_a_rejection_needs_no_new_round(user, board):
    approval_of(board, facts=["amount"])
    instance = start(user)
    decide(board[0], "approve")
    edit(instance.subject, amount=5)
    decide(board[1], "reject")
    assert fresh(instance).end_node == "rejected"


def test_a_new_round_keeps_the_approvals_timeout(user, board, workflows):
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    flow.begin.then(flow.approval("ask", board)).after(3 * DAY).then(flow.end("late"))
    instance = start(user)
    decide(board[0], "approve")
    workflows.advance(days=2)
    edit(instance.subject, amount=5)
    decide(board[1], "approve")
    workflows.advance(days=1)
    assert fresh(instance).end_node == "late"


def test_a_yes_that_waits_on_an_incident_stands_only_for_its_own_facts(user, board):
    first, second, _ = board
    approval_of(lambda ctx: [first, second] if ctx.subject.amount != 5 else [], facts=["amount"])
    instance = start(user)
    decide(first, "approve")
    edit(instance.subject, amount=5)
    decide(second, "approve")
    edit(instance.subject, amount=6)
    engine.retry(incident(instance), by=engine.SYSTEM)
    decide(first, "approve")
    assert asked(instance) == ["second"]


@either_way
@pytest.mark.parametrize(("answer", "end"), [("approve", ""), ("reject", "rejected")])
def test_an_added_approvers_yes_is_needed_whatever_the_quorum(user, board, parallel, answer, end):
    first, second, added = board
    options = {"add_approvers": True, "need": 1, "parallel": parallel}
    approval_of([first, second], approval=options, facts=["amount"])
    instance = start(user)
    engine.add_approver(tasks_of(first)[0], added, by=first, reason="A legal point.")
    decide(first, "approve")
    assert asked(instance) == ["third"]
    decide(added, answer)
    assert (status(instance), fresh(instance).end_node) == ("completed", end)
    assert events(instance, "approver_added")[0].data["reason"] == "A legal point."


def test_an_added_approvers_yes_replaces_nobodys(user, board):
    first, second, added = board
    approval_of([first, second], approval={"add_approvers": True, "need": 1}, facts=["amount"])
    instance = start(user)
    engine.add_approver(tasks_of(first)[0], added, by=first)
    decide(added, "approve")
    decide(first, "reject")
    assert asked(instance) == ["second"]


@pytest.mark.parametrize("last", [0, 2], ids=["listed", "added"])
def test_an_added_approver_is_asked_in_a_new_round_too(user, board, last):
    approval_of(board[:1], approval={"add_approvers": True}, facts=["amount"])
    instance = start(user)
    engine.add_approver(tasks_of(board[0])[0], board[2], by=board[0])
    earlier = board[2 - last]
    decide(earlier, "approve")
    edit(instance.subject, amount=5)
    decide(board[last], "approve")
    assert asked(instance) == [name_of(earlier)]
    decide(earlier, "approve")
    assert fresh(instance).variables["paid"] == 5


def test_who_may_add_an_approver_and_who_may_be_added(user, manager, board):
    first, second, third = board
    approval_of([first, second], approval={"add_approvers": True, "exclude": [manager]})
    start(user)
    [task] = tasks_of(first)
    refusals = [
        (third, third, PermissionDenied),
        (first, user, PermissionDenied),
        (first, manager, PermissionDenied),
        (first, first, Conflict),
        (first, second, Conflict),
    ]
    for by, added, error in refusals:
        with writes_nothing(), pytest.raises(error):
            engine.add_approver(task, added, by=by)


def test_an_approval_must_allow_added_approvers(user, board):
    approval_of(board[:1])
    start(user)
    with pytest.raises(InvalidInput, match="add_approvers=True"):
        engine.add_approver(tasks_of(board[0])[0], board[1], by=board[0])


def test_a_start_form_may_ask_who_the_approver_is(user, board):
    first, second, _ = board
    form = type("Request", (forms.Form,), {"approver": forms.CharField()})
    flow = Workflow("request", start_form=form)
    flow.begin.then(flow.approval("ask", [first, second]))
    instance = engine.start("request", variables={"approver": "My manager"}, by=user)
    decide(first, "approve")
    decide(second, "approve")
    assert status(instance) == "completed"
    assert [task.seen for task in instance.tasks.all()] == [{"approver": "My manager"}] * 2


def test_a_childs_fact_does_not_hide_a_change_of_its_roots_with_the_same_name(user, board):
    first, second, _ = board
    part = Contract.objects.create(amount=7)
    child = Workflow("part", subject=Contract, facts=["amount"])
    child.begin.then(child.approval("ask", [first, second], requester=lambda ctx: user))
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    flow.begin.then(flow.call("call", child, subject=lambda ctx: part))
    instance = start(user)
    decide(first, "approve")
    edit(instance.subject, amount=60_000)
    decide(second, "approve")
    assert asked(instance.children.get()) == ["first"]
    decide(first, "approve")
    assert status(instance) == "completed"


def test_a_round_leaves_nothing_to_the_next_approval(user, board):
    first, second, third = board
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    flow.begin.then(flow.approval("ask", [first], add_approvers=True)).then(
        flow.approval("confirm", [second])
    )
    instance = start(user)
    engine.add_approver(instance.tasks.get(), third, by=first)
    decide(first, "approve")
    decide(third, "approve")
    assert asked(instance) == ["second"]
