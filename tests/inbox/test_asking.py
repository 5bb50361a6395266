"""Someone who asks: the form, where the request stands, and withdrawing it."""

import re

import pytest
from django import forms
from django.core.checks import run_checks
from django.core.files.uploadedfile import SimpleUploadedFile

from orchestra import Workflow, engine
from orchestra.models import Instance
from project.expenses.models import Expense
from tests.factories import UserFactory, people
from tests.helpers import decide, failing, status, writes_nothing
from tests.inbox.visiting import as_user, claim_of, hidden, request_url, words

pytestmark = pytest.mark.usefixtures("workflows")
FORM = "/inbox/new/expense/"


class Leave(forms.Form):
    days = forms.IntegerField()


def test_one_rendering_of_the_form_starts_one_instance(owner, settings):
    client = as_user(owner)
    form = hidden(client.get(FORM)) | {"purpose": "Taxi", "total": "450"}
    for _ in range(2):
        receipt = SimpleUploadedFile("r.pdf", b"%PDF")
        page = client.post(FORM, form | {"receipt": receipt}, follow=True)
        assert "You sent “Taxi (€450.00)”" in words(page)
    assert Instance.objects.get().subject == Expense.objects.get(owner=owner)
    assert len(list((settings.MEDIA_ROOT / "receipts").iterdir())) == 1


def test_other_answers_from_a_spent_form_are_neither_lost_nor_sent_unasked(owner):
    client = as_user(owner)
    form = hidden(client.get(FORM)) | {"purpose": "Taxi", "total": "45"}
    client.post(FORM, form)
    with writes_nothing():
        page = client.post(FORM, form | {"purpose": "Bus"})
    assert "Send it again to make a second one" in words(page)
    assert 'value="Bus"' in page.text
    client.post(FORM, form | {"purpose": "Bus"} | hidden(page))
    assert Instance.objects.count() == 2


def test_a_form_that_comes_back_asks_for_its_file_again(owner):
    form = {"purpose": "Taxi", "receipt": SimpleUploadedFile("r.pdf", b"%PDF")}
    client = as_user(owner)
    with writes_nothing():
        assert "Please choose r.pdf again" in words(client.post(FORM, form))


def test_a_plain_form_gives_variables_and_is_for_its_starters_alone(owner):
    flow = Workflow("leave", label="Time off", start_form=Leave, starters=["staff"])
    flow.begin.then(flow.wait("w"))
    stranger = as_user(UserFactory(is_superuser=True))
    assert "Time off" not in words(stranger.get("/inbox/new/"))
    assert stranger.post("/inbox/new/leave/", {"days": 3}).status_code == 404
    client = as_user(owner)
    assert "Time off" in words(client.get("/inbox/new/"))
    assert "Days 3" in words(client.post("/inbox/new/leave/", {"days": 3}, follow=True))
    assert Instance.objects.get().variables == {"days": 3}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start_form": Leave, "subject": Expense}, "does not create the subject"),
        ({"start_form": dict}, "not a form class"),
        ({"starters": "staff", "start_form": Leave}, "starters is 'staff'"),
        ({"withdrawable": ["ww"]}, "withdrawable at 'ww'"),
    ],
)
def test_bad_options_fail_the_check(options, cause):
    flow = Workflow("w", **options)
    flow.begin.then(flow.wait("w"))
    [error] = run_checks(tags=["orchestra"])
    assert cause in error.msg


def test_the_page_says_who_has_it_and_what_happens_next(owner, reviewer):
    page = words(as_user(owner).get(request_url(claim_of(owner))))
    assert "Waiting for managers at “Review the claim”" in page
    assert "If approved: “Pay”. If sent back: “Correct the claim”." in page
    assert re.search(r"If there is no answer by .{5,20} at \d\d:\d\d: it ends as “Rejected”", page)


def test_a_claim_that_was_sent_back_waits_for_its_owner_with_the_comment(owner, reviewer):
    instance = claim_of(owner)
    decide(reviewer, "send_back", comment="Not the minibar")
    client = as_user(owner)
    page = client.get(request_url(instance))
    assert "Waiting for you" in words(client.get("/inbox/requests/"))
    assert "Review the claim: The Reviewer sent it back Comment Not the minibar" in words(page)
    assert f"/inbox/tasks/{instance.tasks.open().get().pk}/" in page.text


def test_a_vote_shows_who_is_asked_who_has_answered_and_how_many_are_needed(owner):
    first, second, third = people("first second third", groups=["directors"])
    instance = claim_of(owner, total=7200)
    decide(first, "approve")
    page = words(as_user(owner).get(request_url(instance)))
    assert f"2 of 3 needed, 1 so far {first} Approved {second} Asked {third} Asked" in page
    assert f"“Vote on the claim” went to {first}, {second} and {third}" in page


def test_a_timeout_is_told_with_its_own_time(owner, reviewer, workflows):
    instance = claim_of(owner)
    workflows.advance(days=5)
    page = words(as_user(owner).get(request_url(instance)))
    assert re.search(r"Nobody answered “Review the claim” in time at \d\d:\d\d", page)
    assert "Cancelled" not in page
    assert "Remind" not in page


def test_an_incident_is_a_delay_in_plain_words(flow, owner):
    flow.begin.then(failing(flow, "pay"))
    page = words(as_user(owner).get(request_url(engine.start(flow, by=owner))))
    assert "Delayed by a technical problem at “Pay”" in page
    assert "ncident" not in page
    assert "boom" not in page


def test_its_starter_withdraws_it_while_it_is_where_that_is_allowed(owner, reviewer):
    instance = claim_of(owner)
    paid = claim_of(owner, total=10)
    withdraw = {"_action": "withdraw", "_reason": "Filed twice"}
    with writes_nothing():
        assert "Withdraw" not in words(as_user(owner).get(request_url(paid)))
        for user, refused in ((owner, paid), (reviewer, instance)):
            page = as_user(user).post(request_url(refused), withdraw)
            assert "no longer be withdrawn" in words(page)
    for _ in range(2):
        page = words(as_user(owner).post(request_url(instance), withdraw, follow=True))
        assert "You withdrew “Trip (€900.00)”" in page
    assert status(instance) == "cancelled"
    assert page.count("Filed twice") == 1


class ExpenseWithAHurry(forms.ModelForm):
    urgency = forms.CharField(initial="None at all")

    class Meta:
        model = Expense
        fields = ["purpose", "total"]

    def save(self, commit=True):
        self.instance.owner = self.user
        return super().save(commit)


def test_the_details_have_a_field_that_the_model_lacks(owner):
    flow = Workflow("hurried", subject=Expense, start_form=ExpenseWithAHurry)
    flow.begin.then(flow.wait("w"))
    client = as_user(owner)
    client.post("/inbox/new/hurried/", {"purpose": "Taxi", "total": "45", "urgency": "Today"})
    Expense.objects.update(purpose="Bus")
    page = client.get(request_url(Instance.objects.get()))
    details = {answer.label: answer.value for answer in page.context["details"]}
    assert details["Urgency"] == "Today"
    assert details["Purpose"] == "Bus"


@pytest.mark.parametrize(
    ("label", "sentence"),
    [(None, "Waiting for the message “paid”."), ("The payment", "Waiting for “The payment”.")],
)
def test_a_receive_is_named_by_its_label(flow, owner, label, sentence):
    flow.begin.then(flow.receive("r", "paid", label=label))
    assert sentence in words(as_user(owner).get(request_url(engine.start(flow, by=owner))))


@pytest.mark.parametrize("shared", [True, False])
def test_the_details_do_not_give_away_a_private_answer_of_the_same_name(owner, reviewer, shared):
    flow = Workflow("hurried", subject=Expense, start_form=ExpenseWithAHurry)
    flow.begin.then(flow.task("t", groups=["managers"], shared=shared)).then(flow.wait("w"))
    client = as_user(owner)
    client.post("/inbox/new/hurried/", {"purpose": "Taxi", "total": "45", "urgency": "Today"})
    decide(reviewer, urgency="Let them wait")
    page = client.get(request_url(Instance.objects.get()))
    details = {answer.label: answer.value for answer in page.context["details"]}
    assert details.get("Urgency") == ("Let them wait" if shared else None)
