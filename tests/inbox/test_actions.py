"""An action does what it shows, once."""

import re

import pytest
from django import forms

from orchestra import ForEach, Workflow, engine
from orchestra.models import Instance
from tests.factories import people
from tests.helpers import decide, fresh, status, tasks_of, writes_nothing
from tests.inbox.visiting import as_user, hidden, request_url, task_url, words

pytestmark = pytest.mark.django_db

DECIDE = "/inbox/decide/"
JSON = {"content_type": "application/json"}


class Reason(forms.Form):
    comment = forms.CharField(required=False)

    def clean_comment(self):
        if self.outcome == "reject" and not self.cleaned_data["comment"]:
            raise forms.ValidationError("Say why.")
        return self.cleaned_data["comment"]


class OtherReason(Reason):
    code = forms.CharField(required=False)


def reviews(*form_classes):
    """Open a task with each of these forms."""
    flow = Workflow("w")
    options = {"groups": ["managers"], "outcomes": ["approve", "reject"]}
    flow.begin.then(*(flow.task(f"t{n}", form=f, **options) for n, f in enumerate(form_classes)))
    return list(engine.start(flow).tasks.order_by("node"))


def posted_by(page):
    """Give the hidden fields of a page that has several of one name."""
    fields = {}
    for name, value in re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', page.text):
        fields.setdefault(name, []).append(value)
    return fields


def test_a_form_that_was_opened_directly_is_the_same_form_after_back(owner):
    flow = Workflow("leave", start_form=Reason)
    flow.begin.then(flow.wait("w"))
    client, path = as_user(owner), "/inbox/new/leave/"
    query = client.get(f"{path}?from=mail", headers={"accept": "text/html"}).url
    assert "from=mail" in query
    for _ in range(2):
        page = client.get(path + query, headers={"accept": "text/html"})
        client.post(path + query, hidden(page) | {"comment": "May"})
    assert Instance.objects.count() == 1


def test_only_the_rows_that_are_ticked_are_decided(reviewer):
    first, second = reviews(None, None)
    client = as_user(reviewer)
    assert " checked>" not in client.get("/inbox/").text
    page = client.get("/inbox/?tick=all")
    assert page.text.count(" checked>") == 2
    as_it_was = {"all": "yes", "shown": [first.pk, second.pk]}
    client.post(DECIDE, hidden(page) | as_it_was | {"task": first.pk, "outcome": "approve"})
    assert tasks_of(reviewer) == [second]


def test_a_list_asks_once_for_the_reason_that_each_form_needs(reviewer):
    tasks = reviews(Reason, Reason, OtherReason, None)
    client = as_user(reviewer)
    ticks = {"task": [task.pk for task in tasks], "outcome": "reject"}
    page = client.post(DECIDE, hidden(client.get("/inbox/")) | ticks)
    assert "You rejected 1 task" in words(page)
    assert "Reject: 2 tasks" in words(page)
    assert "One more task has another form" in words(page)
    with writes_nothing():
        page = client.post(DECIDE, posted_by(page))
    assert "Say why." in words(page)
    sent = posted_by(page)
    for _ in range(2):
        page = client.post(DECIDE, sent | {"comment": "Too dear"})
        assert "You rejected 2 tasks" in words(page)
    with writes_nothing():
        again = words(client.post(DECIDE, sent | {"comment": "Too late"}))
    assert "Your earlier answers stand" in again
    client.post(DECIDE, posted_by(page) | {"comment": "No budget"})
    reasons = [fresh(task).data.get("comment") for task in tasks]
    assert reasons == ["Too dear", "Too dear", "No budget", None]
    assert {fresh(task).outcome for task in tasks} == {"reject"}


def test_the_api_takes_one_reason_and_drops_it_for_no_task(reviewer):
    tasks = reviews(Reason, None)
    body = {"tasks": [task.pk for task in tasks], "outcome": "reject", "data": {"comment": "No"}}
    done, refused = as_user(reviewer).post("/api/inbox/decide/", body, **JSON).json()["results"]
    assert done["is_done"]
    assert fresh(tasks[0]).data == {"comment": "No"}
    assert "takes no data" in refused["why_not"]


def test_done_goes_straight_on_to_the_users_own_next_task_in_the_request(flow, owner):
    flow.begin.then(flow.task("revise", users=[owner])).then(
        flow.task("items", users=[owner])
    ).then(flow.task("stock", groups=["staff"]))
    instance = engine.start(flow, by=owner)
    client, url = as_user(owner), task_url(instance)
    for _ in range(2):  # The browser shows the answer to a double click's second post.
        page = client.post(url, follow=True)
        assert page.context["task"].node == "items"
        assert "This request still needs you for “Items”." in words(page)
    page = client.post(f"/inbox/tasks/{page.context['task'].pk}/")
    assert page.url.endswith("/inbox/")


@pytest.fixture
def vote(flow, owner, reviewer, colleague):
    flow.begin.then(
        flow.approval("ask", [reviewer, colleague], need=1, parallel=True, add_approvers=True)
    )
    return engine.start(flow, by=owner)


def test_an_approver_asks_one_more_whose_yes_is_counted_on_top(vote, owner, reviewer):
    [lawyer] = people("lawyer")
    client, url = as_user(reviewer), task_url(vote)
    assert client.post(url, {"_action": "add_approver"}).url.endswith(f"{url}add-approver/")
    for _ in range(2):
        sent = {"to": lawyer.get_username(), "note": "See clause 4"}
        page = words(client.post(f"{url}add-approver/", sent, follow=True))
        assert f"You asked {lawyer} to approve this too." in page
    assert page.count("The Reviewer commented at") == 1
    assert "2 of 3 needed, 0 so far" in page
    assert f"{lawyer} Added, and must agree Asked" in page
    decide(reviewer, "approve")
    assert "2 of 3 needed, 1 so far" in words(as_user(owner).get(request_url(vote)))
    decide(lawyer, "approve")
    assert status(vote) == "completed"


def test_an_approver_who_cannot_be_added_is_explained(vote, owner, reviewer, colleague):
    url = f"{task_url(vote)}add-approver/"
    with writes_nothing():
        for user, why in ((owner, "has no vote"), (colleague, "among the approvers already")):
            page = as_user(reviewer).post(url, {"to": user.get_username(), "note": "Kept here"})
            assert why in words(page)
            assert "Kept here" in page.text
        assert as_user(owner).get(url).status_code == 404


def test_only_an_approval_that_allows_it_offers_to_add_an_approver(flow, owner, reviewer):
    flow.begin.then(flow.approval("ask", [reviewer]))
    client, url = as_user(reviewer), task_url(engine.start(flow, by=owner))
    assert "Add an approver" not in words(client.get(url))
    assert client.get(f"{url}add-approver/").status_code == 404


def test_the_api_adds_an_approver(vote, owner, reviewer):
    [lawyer] = people("lawyer")
    url, body = f"/api/tasks/{tasks_of(reviewer)[0].pk}/", {"to": lawyer.get_username()}
    assert as_user(reviewer).get(url).json()["add_approvers"]
    assert as_user(owner).post(f"{url}add-approver/", body, **JSON).status_code == 403
    assert as_user(reviewer).post(f"{url}add-approver/", body, **JSON).status_code == 200
    assert len(tasks_of(lawyer)) == 1


def test_giving_back_one_item_is_not_taken_for_giving_back_another(flow, reviewer, colleague):
    check = flow.task("check", users=[reviewer, colleague], for_each=ForEach(lambda ctx: [1, 2]))
    flow.begin.then(check)
    first, second = engine.start(flow).tasks.order_by("pk")
    for task in (first, second):
        engine.claim(task, by=reviewer)
    engine.complete(second, by=reviewer)
    engine.unclaim(first, by=reviewer)
    page = as_user(reviewer).post(f"/inbox/tasks/{second.pk}/", {"_action": "unclaim"}, follow=True)
    assert "You gave" not in words(page)
    assert "You completed this" in words(page)
