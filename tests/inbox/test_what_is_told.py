"""The story, the stages and Decided say what is true."""

from datetime import timedelta

import pytest
from django.template import Context, Template
from django.utils import timezone

from orchestra import ForEach, engine
from orchestra.reading.narration import outlook, story
from orchestra.words import in_words
from tests.contracts import ContractForm, approval_of, edit, start
from tests.factories import people
from tests.helpers import DAY, decide, fresh, tasks_of
from tests.inbox.visiting import as_user, request_url, task_url, words
from tests.testapp.models import Contract

pytestmark = pytest.mark.usefixtures("workflows")


def told(instance):
    return [entry.text for entry in story.story_of(fresh(instance), None).entries]


def decided(user, query=""):
    """Give the tasks that the page lists, having checked that the API lists the same."""
    client = as_user(user)
    tasks = [row.task for row in client.get(f"/inbox/decided/?{query}").context["rows"]]
    results = client.get(f"/api/inbox/decided/?{query}").json()["results"]
    assert [result["id"] for result in results] == [str(task.pk) for task in tasks]
    return tasks


def test_after_a_hand_over_the_next_task_is_told_with_whoever_has_it(flow, owner):
    first, second, third = people("first second third")
    flow.begin.then(flow.approval("ask", [first, second, third]))
    instance = engine.start(flow, by=owner)
    engine.assign(instance.tasks.get(), third, by=first)
    decide(third, "approve")
    [stage] = outlook.stages(instance)
    assert [seat.who for seat in stage.seats] == [str(third), str(second), str(first)]
    decide(second, "approve")
    assert told(instance)[-1] == f"“Ask” went to {first}"


def test_a_groups_task_that_opens_with_an_assignee_went_to_the_assignee(flow, reviewer):
    flow.begin.then(flow.task("t", groups=["managers"], assignee=lambda ctx: reviewer))
    assert told(engine.start(flow))[1:] == ["“T” went to The Reviewer"]


@pytest.mark.parametrize("is_withdrawn", [True, False])
def test_an_end_is_told_once(flow, owner, is_withdrawn):
    flow.begin.then(flow.wait("w"))
    instance = engine.start(flow, by=owner)
    engine.cancel(instance, by=owner if is_withdrawn else None)
    standing = "Withdrawn The Owner withdrew it at" if is_withdrawn else "Cancelled It ended at"
    for url in (request_url(instance), "/inbox/requests/"):
        page = words(as_user(owner).get(url))
        assert standing.partition(" ")[2] in page
        assert page.count("Cancelled") == (0 if is_withdrawn else 1)
    assert standing in words(as_user(owner).get(request_url(instance)))


def test_a_finished_task_is_found_by_what_it_said(flow, reviewer, colleague):
    description = "Plan ${name}'s first week.\nTheir buddy is in ${team}."
    flow.begin.then(flow.task("plan", groups=["managers"], description=description))
    instance = engine.start(flow, variables={"name": "New Hire", "team": "Sales"})
    decide(reviewer)
    assert "Plan New Hire's first week" in words(as_user(reviewer).get("/inbox/decided/"))
    assert decided(reviewer, "q=hire+sales") == [instance.tasks.get()]
    assert "…" not in words(as_user(colleague).get(task_url(instance)))


def test_progress_names_everything_that_is_pending(flow, rf, owner):
    [lawyer] = people("lawyer", groups=["legal"])
    people("accountant", groups=["finance"])
    terms = flow.task("terms", groups=["legal"], for_each=ForEach(str(list(range(51)))))
    flow.begin.then(terms, flow.wait("supplier"))
    flow.begin.then(flow.wait("quote")).then(flow.task("price", groups=["finance"]))
    instance = engine.start(flow, subject=Contract.objects.create(), by=owner)
    engine.signal(instance.tokens.get(node="quote"))
    source = Template("{% load orchestra %}{% progress_of it as runs %}{{ runs.0.1 }}")
    sentence = source.render(Context({"request": rf.get("/"), "it": instance.subject}))
    assert sentence.startswith("Waiting for legal at “Terms” and finance at “Price” since ")
    assert sentence.endswith("Also waiting for “Supplier”.")
    page = words(as_user(lawyer).get(request_url(instance)))
    assert "Waiting for you at “Terms”. Also waiting for finance at “Price” and “Supplier”." in page


def test_decided_is_filtered_by_outcome_and_by_days(flow, reviewer, workflows):
    flow.begin.then(flow.task("t", outcomes=["approve", "reject"])).then(flow.task("file"))
    first_day = timezone.localdate()
    engine.start(flow)
    decide(reviewer, "approve")
    decide(reviewer)
    workflows.advance(days=3)
    engine.start(flow)
    decide(reviewer, "reject")
    rejected, filed, approved = decided(reviewer)
    assert decided(reviewer, "outcome=approve") == [approved]
    assert decided(reviewer, "outcome=-") == [filed]
    assert decided(reviewer, f"since={first_day}&until={first_day}") == [filed, approved]
    assert decided(reviewer, f"since={first_day + timedelta(days=1)}") == [rejected]
    assert "All outcomes Approved Done Rejected" in words(as_user(reviewer).get("/inbox/decided/"))


@pytest.mark.parametrize(
    "query", ["since=soon", "until=9999-12-31", "since=2020-01-02&until=2020-01-01"]
)
def test_days_that_are_not_valid_are_refused_in_words(reviewer, query):
    assert "notice bad" in as_user(reviewer).get(f"/inbox/decided/?{query}").text
    assert as_user(reviewer).get(f"/api/inbox/decided/?{query}").status_code == 400


def test_decided_has_what_a_stand_in_decided_as_it_was_then(owner, reviewer, colleague, workflows):
    approval_of([reviewer], start_form=ContractForm)
    handed = start(owner).tasks.get()
    engine.assign(handed, colleague, by=reviewer)
    decide(colleague, "approve")
    instance = start(owner, terms="Net thirty")
    engine.delegate(reviewer, colleague, by=reviewer)
    [task] = tasks_of(colleague)
    engine.complete(task, "approve", by=colleague)
    edit(instance.subject, terms="On delivery")
    assert decided(reviewer) == decided(reviewer, "q=thirty") == [task]
    client = as_user(reviewer)
    page = words(client.get("/inbox/decided/"))
    assert f"By {colleague}, for you Approved" in page
    assert f"As it was then Amount {in_words(task.seen['amount'])} Terms Net thirty" in page
    [listed] = client.get("/api/inbox/decided/").json()["results"]
    assert listed["decided_by"] == str(colleague)
    assert listed["seen"]["facts"]["terms"] == "Net thirty"
    assert client.get(f"/api/tasks/{task.pk}/").json()["seen"] == listed["seen"]
    assert client.get(f"/api/tasks/{handed.pk}/").json()["seen"] is None


def test_what_happens_next_looks_out_of_scopes_and_into_them(flow, reviewer):
    review, closing = flow.scope("review"), flow.scope("closing")
    ask = review.begin.then(review.task("ask", outcomes=["approve", "reject"]))
    ask.after(DAY).then(review.end("late"))
    closing.begin.then(closing.task("tell"))
    flow.begin.then(review).on("approve").then(flow.task("pay"))
    review.on("reject").then(flow.end("refused"))
    review.otherwise().then(closing)
    review.after("P2D").then(flow.end("expired"))
    [stage] = outlook.stages(engine.start(flow))
    approved, rejected, _, late, expired = stage.next
    assert approved == "If approved: “Pay”."
    assert rejected == "If rejected: it ends as “Refused”."
    assert late.endswith(": “Tell”.")
    assert expired.endswith(": it ends as “Expired”.")
