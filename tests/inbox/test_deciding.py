"""Someone who decides: their list, and all that they can do with a task."""

import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from orchestra import engine
from orchestra.models import Task
from orchestra.reading.inbox import worklist
from tests.factories import UserFactory, login, people
from tests.helpers import DAY, decide, events, fresh, status, writes_nothing
from tests.inbox.visiting import as_user, claim_of, hidden, task_url, words

pytestmark = pytest.mark.usefixtures("workflows")


def titles(client, query=""):
    return [row.about.split(" (")[0] for row in client.get(f"/inbox/?{query}").context["rows"]]


def test_the_list_is_searched_filtered_sorted_and_counted(flow, owner, reviewer):
    flow.begin.then(flow.task("other", groups=["managers"]))
    engine.start(flow)
    _, bus, car = (claim_of(owner, name).tasks.get() for name in ("Air", "Bus", "Car"))
    engine.reschedule(car, timezone.now() - DAY)
    engine.claim(bus, by=reviewer)
    client = as_user(reviewer)
    page = words(client.get("/inbox/"))
    assert "All 4 Overdue 1 Only mine 1" in page
    assert "Car (€900.00) Review the claim · from The Owner Overdue by 1 day" in page
    assert titles(client) == ["W", "Air", "Bus", "Car"]
    assert titles(client, "sort=newest") == ["Car", "Bus", "Air", "W"]
    assert titles(client, "sort=due") == ["Car", "Air", "Bus", "W"]
    assert titles(client, "show=overdue") == ["Car"]
    assert titles(client, "show=mine") == ["Bus"]
    assert titles(client, "workflow=w") == ["W"]
    assert titles(client, "q=OWNER+bus") == ["Bus"]
    assert titles(client, "page=9&sort=%00&show=x&workflow=%00") == titles(client)


def test_a_count_or_a_search_that_stops_short_says_so(owner, reviewer, monkeypatch):
    monkeypatch.setattr(worklist, "MAX_COUNTED", 2)
    monkeypatch.setattr(worklist, "MAX_SEARCHED", 2)
    for _ in range(3):
        claim_of(owner)
    page = words(as_user(reviewer).get("/inbox/?q=trip"))
    assert "All 2+" in page
    assert "were searched" in page


def test_a_decision_leads_back_to_the_same_page_or_on_to_the_next_task(owner, reviewer):
    instances = [claim_of(owner, f"N{number}") for number in range(28)]
    client = as_user(reviewer)
    link = re.search(r'href="([^"]*/inbox/tasks/[^"]+)"', client.get("/inbox/?page=2").text)[1]
    page = client.post(link, {"outcome": "approve"}, follow=True)
    assert page.redirect_chain[-1][0].endswith("/inbox/?page=2")
    assert "Review the claim: You approved “N25 (€900.00)”." in words(page)
    page = client.post(task_url(instances[5]), {"outcome": "approve", "_then": "next"}, follow=True)
    assert page.redirect_chain[-1][0].endswith(task_url(instances[6]) + "?then=next")
    last_of_page = client.get("/inbox/").context["rows"][-1].task.pk
    page = client.get(f"/inbox/next/?after={last_of_page}", follow=True)
    assert page.context["task"].instance == instances[27]


def test_several_are_decided_at_once_and_each_that_is_not_is_explained(owner, reviewer, colleague):
    tasks = [claim_of(owner, name).tasks.get() for name in ("Air", "Bus", "Car", "Van")]
    engine.claim(tasks[2], by=colleague)
    engine.save_draft(tasks[3], {"comment": "Hm"}, by=reviewer)
    client = as_user(reviewer)
    form = {"task": [task.pk for task in tasks], "outcome": "approve"}
    with writes_nothing():
        page = words(client.post("/inbox/decide/", form | {"outcome": "reject"}, follow=True))
        assert "Not decided yet Reject: 2 tasks Air (€900.00)" in page
    for _ in range(2):
        page = words(client.post("/inbox/decide/", form, follow=True))
        assert "You approved 2 tasks: “Air (€900.00)” and “Bus (€900.00)”." in page
        assert f"“Car (€900.00)” was left as it is. {colleague} has it." in page
        assert "“Van (€900.00)” was left as it is." in page
    assert [fresh(task).outcome for task in tasks] == ["approve", "approve", "", ""]
    assert "Bus (€900.00) Review the claim · from The Owner Approved" in words(
        client.get("/inbox/decided/?q=bus")
    )


def test_a_form_that_edits_the_subject_is_never_decided_blind(owner, reviewer):
    instance = claim_of(owner)
    decide(reviewer, "send_back", comment="No")
    client = as_user(owner)
    with writes_nothing():
        client.post("/inbox/decide/", {"task": instance.tasks.open().get().pk})


def test_a_double_click_says_what_the_first_did(owner, reviewer):
    url = task_url(claim_of(owner))
    client = as_user(reviewer)
    client.post(url, {"outcome": "approve"}, follow=True)
    page = words(client.post(url, {"outcome": "approve"}, follow=True))
    assert re.search(r"“Trip \(€900.00\)”: You approved this at \d\d:\d\d\.", page)
    assert "othing was changed" not in page


@pytest.mark.parametrize(
    ("happens", "told"),
    [
        (
            lambda task, other, clock: engine.complete(task, "approve", by=other),
            f"{login('colleague')} approved",
        ),
        (lambda task, other, clock: engine.claim(task, by=other), f"{login('colleague')} has it."),
        (lambda task, other, clock: clock.advance(days=5), "Nobody answered in time"),
        (lambda task, other, clock: engine.suspend(task.instance), "is on hold"),
        (lambda task, other, clock: engine.cancel(task.instance), "The request was cancelled"),
        (
            lambda task, other, clock: engine.cancel(task.instance, by=task.instance.started_by),
            "withdrew the request",
        ),
    ],
)
def test_a_task_that_has_gone_says_why_and_gives_back_what_was_typed(
    owner, reviewer, colleague, workflows, happens, told
):
    instance = claim_of(owner)
    happens(instance.tasks.get(), colleague, workflows)
    form = {"outcome": "reject", "comment": "Far too dear"}
    page = words(as_user(reviewer).post(task_url(instance), form))
    assert "Trip (€900.00)" in page
    assert told in page
    assert "Far too dear" in page


def test_a_vote_that_the_others_decided_says_so(owner):
    first, second, third = people("first second third", groups=["directors"])
    claim_of(owner, total=7200)
    url = f"/inbox/tasks/{Task.objects.get(assignee=third).pk}/"
    decide(first, "approve")
    decide(second, "approve")
    assert "The others decided it" in words(as_user(third).get(url))


def test_a_foreign_task_and_an_unknown_one_look_the_same(owner, reviewer):
    instance = claim_of(owner)
    client = as_user(UserFactory())
    foreign, unknown = (
        client.get(url) for url in (task_url(instance), f"/inbox/tasks/{instance.pk}/")
    )
    assert foreign.status_code == unknown.status_code == 404
    assert words(foreign) == words(unknown)
    assert "Back to your tasks" in words(foreign)
    assert "Back to your tasks" in words(client.get("/nothing/"))


def test_a_plain_task_says_that_its_subject_has_gone_and_still_completes(flow, owner):
    flow.begin.then(flow.task("t", users=[owner]))
    subject = UserFactory()
    instance = engine.start(flow, subject=subject)
    subject.delete()
    client = as_user(owner)
    page = words(client.get(task_url(instance)))
    assert "has been deleted" in page
    assert "Claim it" not in page
    client.post(task_url(instance))
    assert status(instance) == "completed"


@pytest.mark.parametrize("lost_by", ["giving back", "lapse", "asking"])
def test_what_was_typed_is_kept_for_its_author_alone(
    owner, reviewer, colleague, workflows, lost_by
):
    url = task_url(claim_of(owner))
    client = as_user(reviewer)
    typed = {"comment": "Half a thought"}
    if lost_by == "asking":
        client.post(url, typed | {"_action": "comment", "_comment": "Why?"})
    else:
        page = client.post(url, typed | {"_action": "draft"}, follow=True)
        assert "the others cannot act on it. The claim lapses" in words(page)
    if lost_by == "giving back":
        for _ in range(2):
            form = hidden(page) | typed | {"_action": "unclaim"}
            assert "You gave “Trip" in words(client.post(url, form, follow=True))
    workflows.advance(hours=4)
    assert "Half a thought" in client.get(url).text
    assert "Half a thought" not in as_user(colleague).get(url).text


def test_a_stale_tab_writes_over_no_draft_without_a_warning(owner, reviewer):
    instance = claim_of(owner)
    url = task_url(instance)
    client = as_user(reviewer)
    stale = hidden(client.get(url))
    client.post(url, stale | {"_action": "draft", "comment": "Newer"})
    client.post(url, stale | {"_action": "claim", "comment": ""})
    page = client.post(url, stale | {"_action": "draft", "comment": "Older"})
    assert "Another draft was saved" in words(page)
    assert instance.tasks.get().draft == {"comment": "Newer"}
    client.post(url, hidden(page) | {"_action": "draft", "comment": "Older"})
    assert instance.tasks.get().draft == {"comment": "Older"}


@pytest.mark.parametrize("button", [{"_action": "draft", "total": "1"}, {"total": "x"}])
def test_a_file_that_was_not_kept_is_asked_for_again(owner, reviewer, button):
    instance = claim_of(owner)
    decide(reviewer, "send_back", comment="No")
    form = {"purpose": "Trip", "receipt": SimpleUploadedFile("r.pdf", b"%PDF"), **button}
    url = f"/inbox/tasks/{instance.tasks.open().get().pk}/"
    assert re.search("choose .?r.pdf.? again", words(as_user(owner).post(url, form, follow=True)))


def test_a_comment_that_is_not_sent_yet_is_not_dropped_by_a_decision(owner, reviewer):
    url = task_url(claim_of(owner))
    client = as_user(reviewer)
    with writes_nothing():
        page = client.post(url, {"outcome": "approve", "_comment": "One thing"})
    assert "not sent yet" in words(page)
    assert "One thing" in page.text


def test_a_task_is_handed_to_a_colleague_with_a_note(owner, reviewer, colleague):
    instance = claim_of(owner)
    url = task_url(instance) + "hand-over/"
    client = as_user(reviewer)
    page = client.get(url)
    assert f'value="{colleague}"' in page.text
    assert f'value="{owner}"' not in page.text
    with writes_nothing():
        assert "No colleague" in words(client.post(url, {"to": "nobody"}))
        assert "may not be given" in words(
            client.post(url, {"to": login("owner"), "note": "Yours"})
        )
    for _ in range(2):
        form = {"to": "Colleague@example.com", "note": "You know this one"}
        assert "You handed “Trip (€900.00)” to colleague" in words(
            client.post(url, form, follow=True)
        )
    assert len(events(instance, "commented")) == len(events(instance, "task_assigned")) == 1


def test_a_task_cannot_be_handed_to_oneself(owner, reviewer):
    url = task_url(claim_of(owner)) + "hand-over/"
    client = as_user(reviewer)
    with writes_nothing():
        assert "That is you" in words(client.post(url, {"to": reviewer.get_username()}))


def test_a_stand_in_is_named_sees_whose_tasks_they_are_and_is_ended(owner, reviewer):
    [cover] = people("cover")
    instance = claim_of(owner)
    client = as_user(reviewer)
    for _ in range(2):
        page = words(
            client.post("/inbox/stand-in/", {"to": str(cover), "user": str(owner)}, follow=True)
        )
    assert page.count(f"{cover} stands in for The Reviewer") == 1
    assert "For The Reviewer" in words(as_user(cover).get("/inbox/"))
    as_user(cover).post(task_url(instance), {"outcome": "approve"})
    story = words(as_user(owner).get(f"/inbox/requests/{instance.pk}/"))
    assert f"{cover}, standing in for The Reviewer, approved" in story
    [shown] = client.get("/inbox/stand-in/").context["current"]
    page = words(client.post("/inbox/stand-in/", {"end_for": shown["key"]}, follow=True))
    assert "stands in for" not in page


def test_next_months_stand_in_leaves_this_weeks_and_is_ended_alone(reviewer):
    now, later = people("now later")
    client = as_user(reviewer)

    def post(**form):
        return client.post("/inbox/stand-in/", form, follow=True)

    today = timezone.localdate()
    assert f"{now} is now the stand-in" in words(post(to=str(now), end=today + DAY * 6))
    page = post(to=str(later), start=today + DAY * 30)
    assert f"{later} will stand in for The Reviewer from" in words(page)
    assert "is now" not in words(page)
    assert f"{now} stands in for" in words(page)
    key = page.context["current"][1]["key"]
    assert [one["to"] for one in post(end_for=key).context["current"]] == [str(now)]
    for stale in (key, "no\0id"):
        assert "was over already" in words(post(end_for=stale))


def test_each_hire_is_named_and_each_task_says_what_to_do(reviewer, workflows):
    for name in ("First Hire", "<b>Second</b>"):
        engine.send("contract signed", variables={"name": name, "remote": True})
    workflows.drain()
    client = as_user(reviewer)
    page = client.get("/inbox/")
    assert "Plan First Hire's first week" in words(page)
    assert "<b>Second" not in page.text
    assert "name a buddy" in words(client.get(f"/inbox/tasks/{Task.objects.first().pk}/"))


def test_a_task_that_lacks_the_chosen_outcome_is_left_and_says_so(flow, reviewer):
    flow.begin.then(flow.task("t", outcomes=["approve", "reject"]))
    form = {"task": engine.start(flow).tasks.get().pk, "outcome": "sign"}
    with writes_nothing():
        page = words(as_user(reviewer).post("/inbox/decide/", form, follow=True))
    assert "It has no “Sign”." in page


def test_too_many_are_not_decided_at_once(owner, reviewer, monkeypatch):
    monkeypatch.setattr("orchestra.reading.inbox.deciding.MAX_AT_ONCE", 1)
    form = {"task": [claim_of(owner).tasks.get().pk for _ in range(2)], "outcome": "approve"}
    with writes_nothing():
        page = words(as_user(reviewer).post("/inbox/decide/", form, follow=True))
    assert "Choose no more than 1" in page


def test_a_double_click_on_claim_or_give_back_is_no_error(owner, reviewer):
    instance = claim_of(owner)
    client = as_user(reviewer)
    for action, holder in (("claim", reviewer), ("unclaim", None)):
        for _ in range(2):
            page = client.post(task_url(instance), {"_action": action}, follow=True)
            assert page.status_code == 200
            assert "notice warning" not in page.text
            assert instance.tasks.get().assignee == holder


def test_an_empty_comment_is_refused(owner, reviewer):
    url = task_url(claim_of(owner))
    with writes_nothing():
        page = as_user(reviewer).post(url, {"_action": "comment", "_comment": " "}, follow=True)
    assert "Write a comment or choose a file first." in words(page)
