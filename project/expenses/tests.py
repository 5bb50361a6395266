import pytest
from django.contrib.auth.models import Group, User
from django.core.exceptions import PermissionDenied, ValidationError

from orchestra import engine
from orchestra.models import Task
from project.expenses.models import Expense, Transfer
from project.expenses.workflows import pay

pytestmark = pytest.mark.django_db


def person(name, group=None, **fields):
    user = User.objects.create(username=name, email=f"{name}@example.com", **fields)
    if group:
        user.groups.add(Group.objects.get_or_create(name=group)[0])
    return user


def file(total, owner=None):
    expense = Expense.objects.create(owner=owner or person("owner"), purpose="Trip", total=total)
    return engine.start("expense", subject=expense, by=expense.owner)


def answer(user, outcome=None, **data):
    engine.complete(Task.objects.actionable_by(user).get(), outcome, data=data, by=user)


def test_a_small_claim_is_paid_with_no_review(workflows):
    instance = file(500)
    workflows.drain()
    workflows.assert_path(instance, "checks", "price", "size", "passed", "pay", "paid")


def test_a_claim_that_is_sent_back_is_corrected_and_reviewed_again(workflows):
    manager, instance = person("manager", "managers"), file(900)
    with pytest.raises(ValidationError, match="Say why"):
        answer(manager, "send_back")
    answer(manager, "send_back", comment="Not the minibar")
    answer(instance.started_by, purpose="Trip", total=450)
    workflows.assert_waiting_at(instance, "review")
    answer(manager, "approve")
    workflows.drain()
    assert Expense.objects.values_list("total", "state").get() == (450, "paid")


def test_nobody_approves_their_own_claim(workflows):
    boss, _ = person("boss", "managers", is_superuser=True), person("manager", "managers")
    with pytest.raises(PermissionDenied):
        engine.complete(file(900, boss).tasks.get(), "approve", by=boss)


def test_a_large_claim_needs_two_of_three_directors(workflows):
    first, second, _ = (person(name, "directors") for name in ("first", "second", "third"))
    instance = file(9000)
    answer(first, "approve")
    workflows.assert_waiting_at(instance, "vote", "vote")
    answer(second, "approve")
    workflows.assert_waiting_at(instance, "pay")
    assert not Task.objects.open().exists()


def test_an_edited_claim_is_priced_and_routed_again(workflows):
    first, second, _ = (person(name, "directors") for name in ("first", "second", "third"))
    person("manager", "managers")
    instance = file(600)
    Expense.objects.update(total=60_000)
    workflows.drain()
    workflows.assert_waiting_at(instance, "vote", "vote", "vote")
    answer(first, "approve")
    answer(second, "approve")
    workflows.drain()
    assert Transfer.objects.get().amount == 60_000


def test_a_claim_that_is_cut_during_a_vote_is_paid_at_its_new_total(workflows):
    first, *_ = [person(name, "directors") for name in ("first", "second")]
    file(9000)
    answer(first, "approve")
    Expense.objects.update(total=90)
    workflows.drain()
    assert Transfer.objects.get().amount == 90


@pytest.mark.parametrize("total", [100, 900])
def test_an_edit_after_the_checks_does_not_change_what_is_paid(workflows, total):
    manager = person("manager", "managers")
    if file(total).tasks.exists():
        answer(manager, "approve")
    Expense.objects.update(total=60_000)
    workflows.drain()
    assert Transfer.objects.get().amount == total


def test_the_claimant_is_told_of_a_rejection_once(
    workflows, mailoutbox, settings, django_capture_on_commit_callbacks
):
    settings.ORCHESTRA = {**settings.ORCHESTRA, "EMAIL": True, "SITE_URL": "https://example.com"}
    manager = person("manager", "managers")
    file(900)
    with django_capture_on_commit_callbacks(execute=True):
        answer(manager, "reject", comment="No budget")
    workflows.drain()
    [mail] = [mail for mail in mailoutbox if mail.to == ["owner@example.com"]]
    assert "No budget" in mail.body
    assert Expense.objects.get().state == "rejected"


def test_whoever_holds_the_task_is_reminded_daily(workflows, mailoutbox):
    holder, _ = person("holder", "managers"), person("other", "managers")
    task = file(900).tasks.get()
    workflows.advance(days=1)
    engine.assign(task, holder, by=holder)
    workflows.advance(days=2)
    names = [mail.to[0].partition("@")[0] for mail in mailoutbox]
    assert names == ["holder", "other", "holder", "holder"]


def test_a_bank_that_stays_down_is_an_incident(workflows):
    bank = workflows.stub(pay, raises=ConnectionError)
    instance = file(100)
    workflows.advance(hours=1)
    assert bank.call_count == 3
    assert instance.incidents.open().get().node == "pay"


def test_a_vote_is_not_handed_to_the_owner_or_to_another_voter(workflows):
    first, second = (person(name, "directors") for name in ("first", "second"))
    for stand_in in (file(9000).started_by, second):
        with pytest.raises(PermissionDenied):
            engine.assign(Task.objects.actionable_by(first).get(), stand_in, by=first)


def test_a_claim_on_a_review_lapses(workflows):
    holder = person("holder", "managers")
    task = file(900).tasks.get()
    engine.claim(task, by=holder)
    workflows.advance(hours=4)
    assert Task.objects.get().assignee is None


def test_a_deleted_claim_is_not_approved(workflows):
    manager = person("manager", "managers")
    file(900).subject.delete()
    with pytest.raises(ValidationError, match="deleted"):
        answer(manager, "approve")


def test_the_state_is_right_after_a_stale_save_a_timeout_and_a_cancellation(workflows):
    person("manager", "managers")
    late, withdrawn = file(900), file(900, person("other"))
    late.subject.save()
    stale = Expense.objects.get(pk=withdrawn.subject_id)
    engine.cancel(withdrawn)
    stale.save()
    states = Expense.objects.order_by("pk").values_list("state", flat=True)
    assert list(states.all()) == ["filed", "cancelled"]
    workflows.advance(days=5)
    assert list(states.all()) == ["rejected", "cancelled"]
