"""The story of a request: who takes part, and what they see."""

import re

import pytest
from django import forms
from django.core.exceptions import PermissionDenied
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import transaction
from django.template.defaultfilters import floatformat

from orchestra import Workflow, engine
from orchestra.exceptions import InvalidInput
from orchestra.reading.narration import story
from tests.contracts import approval_of, edit, start
from tests.database import ALIAS, atomic
from tests.factories import UserFactory
from tests.helpers import decide, events, fresh, writes_nothing
from tests.inbox.visiting import as_user, claim_of, hidden, request_url, task_url, words
from tests.testapp.models import Contract, Note

pytestmark = pytest.mark.usefixtures("workflows")


class Answers(forms.Form):
    grade = forms.ChoiceField(choices=[("a", "Excellent")])
    api_key = forms.CharField()
    report = forms.FileField()


def file_links(response):
    return re.findall(r'href="([^"]*/files/[^"]*)"', response.text)


def takes_part(user, instance):
    may_read = as_user(user).get(request_url(instance)).status_code == 200
    try:
        with atomic():
            engine.comment(instance.pk, "Hello", by=user)
            # A comment that was kept would itself make the user a participant.
            transaction.set_rollback(True, ALIAS)
    except PermissionDenied:
        assert not may_read
        return False
    assert may_read
    return True


def test_participants_are_the_starter_holders_and_named_candidates_while_it_is_open(
    owner, reviewer, colleague
):
    instance = claim_of(owner)
    holder = UserFactory(groups=["managers"])
    superuser = UserFactory(is_superuser=True)
    everyone = [owner, reviewer, holder, colleague, superuser]
    assert [takes_part(user, instance) for user in everyone] == [True, True, True, True, False]
    engine.claim(instance.tasks.get(), by=holder)
    engine.unclaim(instance.tasks.get(), by=holder)
    decide(reviewer, "reject", comment="No")
    assert [takes_part(user, instance) for user in everyone] == [True, True, True, False, False]


def test_a_task_for_anyone_shows_no_story_until_it_is_claimed(flow, owner, user):
    flow.begin.then(flow.task("t"))
    instance = engine.start(flow, by=owner)
    engine.comment(instance, "Between us", by=owner)
    assert "Between us" not in words(as_user(user).get(task_url(instance)))
    assert not takes_part(user, instance)
    engine.claim(instance.tasks.get(), by=user)
    assert "Between us" in words(as_user(user).get(task_url(instance)))


def test_a_childs_task_is_a_part_of_the_same_story(flow, owner, reviewer):
    child = Workflow("child")
    child.begin.then(child.task("check", groups=["managers"]))
    flow.begin.then(flow.call("c", child))
    instance = engine.start(flow, by=owner)
    engine.comment(instance.children.get().tasks.get(), "Which one?", by=reviewer)
    page = words(as_user(owner).get(request_url(instance)))
    assert "Waiting for managers at “Check”" in page
    assert "Which one?" in page


def test_a_question_is_sent_once_stays_text_and_closes_nothing(owner, reviewer):
    instance = claim_of(owner)
    client = as_user(reviewer)
    form = hidden(client.get(task_url(instance))) | {"_action": "comment", "_comment": "<i>Why?"}
    for _ in range(2):
        client.post(task_url(instance), form | {"_files": SimpleUploadedFile("q.html", b"<p>")})
    assert len(events(instance, "commented")) == 1
    assert instance.tasks.get().status == "open"
    client = as_user(owner)
    assert "Comment from The Reviewer" in words(client.get("/inbox/requests/"))
    page = client.get(request_url(instance))
    assert "&lt;i&gt;Why?" in page.text
    file = client.get(*file_links(page))
    assert b"".join(file.streaming_content) == b"<p>"
    assert file["Content-Disposition"] == 'attachment; filename="q.html"'
    assert file["Content-Type"] == "application/octet-stream"
    assert as_user(UserFactory()).get(*file_links(page)).status_code == 404


def test_a_bad_comment_leaves_nothing(owner, reviewer, user, settings):
    instance = claim_of(owner)
    file = SimpleUploadedFile("a.txt", b"a")
    with writes_nothing():
        for text, files in ((" ", None), ("x" * 10_001, None), ("\0", None), ("x", ["a.txt"])):
            with pytest.raises(InvalidInput):
                engine.comment(instance, text, files, by=owner)
        with pytest.raises(PermissionDenied):
            engine.comment(instance, "x", [file], by=user)
    assert not settings.MEDIA_ROOT.exists()


@pytest.mark.parametrize("shared", [False, True])
def test_answers_and_files_are_shown_masked_and_only_if_shared(flow, owner, reviewer, shared):
    flow.begin.then(flow.task("t", groups=["managers"], form=Answers, shared=shared))
    instance = engine.start(flow, by=owner)
    files = {"report": SimpleUploadedFile("report.txt", b"fine")}
    data = {"grade": "a", "api_key": "hunter22"}
    engine.complete(instance.tasks.get(), data=data, files=files, by=reviewer)
    [link] = file_links(as_user(reviewer).get(request_url(instance)))
    page = as_user(owner).get(request_url(instance))
    assert ("Excellent" in page.text) is shared
    assert "hunter22" not in page.text
    assert "hunter22" not in str(events(instance, "task_completed")[0].data)
    assert (as_user(owner).get(link).status_code == 200) is shared


def test_a_reviewer_gets_the_receipt_and_sees_what_was_changed(owner, reviewer):
    instance = claim_of(owner, receipt=SimpleUploadedFile("r.pdf", b"%PDF"))
    client = as_user(reviewer)
    [link] = file_links(client.get(task_url(instance)))
    assert b"".join(client.get(link).streaming_content) == b"%PDF"
    decide(reviewer, "send_back", comment="Less")
    decide(owner, purpose="Trip", total=500)
    page = words(client.get(f"/inbox/tasks/{instance.tasks.open().get().pk}/"))
    assert f"Total in euros was {floatformat(900, 2)} → and is now 500" in page


def test_a_long_story_is_paged(owner, reviewer, monkeypatch):
    monkeypatch.setattr(story, "EVENTS_A_PAGE", 3)
    instance = claim_of(owner)
    for text in ("Alpha", "Beta", "Gamma", "Delta"):
        engine.comment(instance, text, by=owner)
    client = as_user(owner)
    page = client.get(request_url(instance))
    assert "Alpha" not in page.text
    earlier = re.search(r'href="(\?before=\d+)', page.text)[1]
    assert "Alpha" in client.get(request_url(instance) + earlier).text


def test_a_message_is_in_the_story_if_its_node_has_a_label(flow, owner, workflows):
    result = flow.receive("result", "result", label="Lab result")
    flow.begin.then(flow.receive("ping", "ping")).then(result)
    instance = engine.start(flow, by=owner)
    for name in ("ping", "result"):
        engine.send(name)
        workflows.drain()
    entries = story.story_of(instance, owner).entries
    told = [entry.text for entry in entries if entry.kind == "message_received"]
    assert told == ["“Lab result”: the message arrived"]


def test_an_edit_after_the_last_answer_is_told_without_what_is_private(owner, reviewer):
    approval_of([reviewer], facts=["amount", "api_key"], private_facts=["risk"])
    instance = start(owner, amount=600, risk=1, api_key="first-key")
    engine.complete(instance.tasks.get(), "approve", by=reviewer)
    client = as_user(owner)
    edit(instance.subject, risk=7391)
    assert "The request was changed" not in words(client.get(request_url(instance)))

    edit(instance.subject, amount=950, api_key="second-key")
    page = words(client.get(request_url(instance)))
    assert re.search(r"The request was changed Amount was 600\S* → and is now 950", page)
    assert not re.search("7391|first-key|second-key", page)


def test_an_edit_is_no_longer_told_once_a_childs_task_has_been_answered(owner, reviewer):
    child = Workflow("signing", subject=Note, facts=["text"])
    child.begin.then(child.task("sign", users=[reviewer]))
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    sign = flow.call("signing", child, subject=lambda ctx: Note.objects.create(text="Cover"))
    flow.begin.then(flow.task("review", users=[reviewer])).then(sign)
    instance = start(owner, amount=600)
    engine.complete(instance.tasks.get(), by=reviewer)
    edit(instance.subject, amount=700)
    engine.complete(instance.children.get().tasks.get(), by=reviewer)
    assert story.story_of(fresh(instance), owner).later_edits() == []
    edit(instance.subject, amount=800)
    [change] = story.story_of(fresh(instance), owner).later_edits()
    assert (change.old[:3], change.value[:3]) == ("700", "800")
