"""A request that is corrected, redriven or sent again, and a decision that is made twice."""

import pytest
from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile

from orchestra import Workflow, engine
from orchestra.models import Instance
from tests.helpers import DAY, decide, fresh, incident, status, tasks_of
from tests.inbox.visiting import as_user, claim_of, request_url, task_url, words

pytestmark = pytest.mark.usefixtures("workflows")


class Ask(forms.Form):
    what = forms.CharField()
    plan = forms.FileField(required=False)


@pytest.fixture
def asked(owner, reviewer, colleague):
    flow = Workflow("w", start_form=Ask)
    approval = flow.approval(
        "ok", [reviewer, colleague], send_back=True, due=DAY, escalate_to="null"
    )
    flow.begin.then(approval)
    approval.on("send_back").then(flow.task("correct", users=[owner], form=Ask)).then(approval)
    approval.on("approve").then(flow.end("granted"))
    approval.on("reject").then(flow.end("refused"))
    form = {"what": "Sail", "plan": SimpleUploadedFile("plan.txt", b"West"), "_once": "1"}
    as_user(owner).post("/inbox/new/w/", form)
    return Instance.objects.get()


def page_of_next_task(user):
    return f"/inbox/tasks/{tasks_of(user)[0].pk}/"


def test_approvers_see_a_corrected_plain_form_as_it_is_now(asked, owner, reviewer):
    decide(reviewer, "send_back")
    assert 'value="Sail"' in as_user(owner).get(page_of_next_task(owner)).text
    as_user(owner).post(page_of_next_task(owner), {"what": "Row"})
    page = as_user(reviewer).get(page_of_next_task(reviewer))
    what, plan = page.context["details"]
    assert what.value == "Row"
    assert [file.name for file in plan.files] == ["plan.txt"]
    [edit] = page.context["last_word"].answers
    assert (edit.old, edit.value) == ("Sail", "Row")


def test_the_story_goes_on_through_a_redrive(asked, owner, reviewer, colleague):
    engine.comment(asked, "See the plan", by=owner)
    decide(reviewer, "approve")
    engine.fire(asked.tokens.live().get(role="watcher"))
    engine.fail(incident(asked))
    successor = engine.redrive(asked, by=colleague)
    page = as_user(reviewer).get(request_url(asked), follow=True)
    assert page.context["instance"] == successor
    for part in ("Sail", "See the plan", "The Owner made this request", "The Reviewer Approved"):
        assert part in words(page)
    assert words(page).count("made this request") == 1
    assert len(as_user(owner).get("/inbox/requests/").context["rows"]) == 1


def test_whoever_asked_is_told_the_result(asked, reviewer, workflows, settings, mailoutbox):
    workflows.drain()
    settings.ORCHESTRA = {"EMAIL": True, "SITE_URL": "https://example.com"}
    decide(reviewer, "reject")
    workflows.drain()
    assert mailoutbox[-1].to == ["owner@example.com"]
    assert "Refused" in mailoutbox[-1].subject


def test_an_approver_is_warned_before_spending_their_own_vote(asked, reviewer, colleague):
    engine.delegate(reviewer, colleague, by=reviewer)
    client = as_user(colleague)
    assert client.get(task_url(asked)).status_code == 404
    engine.assign(asked.tasks.get(), colleague, by=reviewer)
    assert "vote of your own" in words(client.get(task_url(asked)))
    form = {"task": asked.tasks.get().pk, "outcome": "approve"}
    assert "was left as it is" in words(client.post("/inbox/decide/", form, follow=True))


def test_a_lapsed_stand_in_is_not_named_as_the_holder(asked, owner, reviewer, user):
    engine.delegate(reviewer, user, by=reviewer)
    engine.claim(asked.tasks.get(), by=user)
    engine.undelegate(reviewer, by=reviewer)
    assert "Waiting for The Reviewer" in words(as_user(owner).get(request_url(asked)))


def test_other_answers_to_a_finished_task_do_not_pass_for_a_repeat(owner, reviewer):
    claim = claim_of(owner)
    decide(reviewer, "send_back", comment="Less")
    url = page_of_next_task(owner)
    for total, code in ((800, 302), (800, 302), (600, 409)):
        assert as_user(owner).post(url, {"purpose": "Trip", "total": total}).status_code == code
    assert fresh(claim).subject.total == 800


def test_a_hand_over_that_came_too_late_says_so(owner, reviewer, colleague):
    claim = claim_of(owner)
    engine.claim(claim.tasks.get(), by=colleague)
    decide(colleague, "approve")
    form = {"to": "colleague", "note": "Do not approve"}
    page = words(as_user(reviewer).post(f"{task_url(claim)}hand-over/", form, follow=True))
    assert "not handed over. Your note was not sent: Do not approve" in page


def test_a_form_that_fills_itself_in_is_not_sent_blank_from_the_list(flow, reviewer):
    class Limit(forms.Form):
        limit = forms.IntegerField(required=False)

        def __init__(self, **options):
            super().__init__(**options)
            self.fields["limit"].initial = 500

    flow.begin.then(flow.task("t", users=[reviewer], form=Limit))
    instance = engine.start(flow)
    as_user(reviewer).post("/inbox/decide/", {"task": instance.tasks.get().pk})
    assert status(instance) == "running"


def test_a_bookmarked_form_does_not_swallow_a_second_request(owner, reviewer, workflows):
    form = {"purpose": "Ticket", "total": 600, "_once": "from a bookmark"}
    as_user(owner).post("/inbox/new/expense/", form)
    workflows.advance(days=1)
    assert "Send it again" in words(as_user(owner).post("/inbox/new/expense/", form))


def test_the_next_task_is_found_beyond_the_first_page(flow, reviewer):
    flow.begin.then(flow.task("t", users=[reviewer]))
    tasks = [engine.start(flow).tasks.get() for _ in range(30)]
    page = as_user(reviewer).get(f"/inbox/next/?after={tasks[27].pk}", follow=True)
    assert page.context["task"] == tasks[28]


@pytest.mark.parametrize("name", ["???", "見積" * 45 + ".pdf"])
def test_a_file_is_kept_whatever_its_name(owner, reviewer, name):
    claim = claim_of(owner)
    as_user(owner).post(request_url(claim), {"_files": SimpleUploadedFile(name, b"x")})
    assert len(claim.events.get(kind="commented").data["files"]) == 1
