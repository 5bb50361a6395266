"""What one person has typed or answered reaches only those whom it is for."""

import pytest
from django import forms

from orchestra import ForEach, Workflow, engine
from orchestra.store import recipients
from tests.factories import User, people
from tests.helpers import decide
from tests.inbox.visiting import as_user, claim_of, request_url, task_url, words


class Reason(forms.Form):
    why = forms.CharField()


def approval_named(id, approvers):
    flow = Workflow("w", replace=True)
    approval = flow.begin.then(flow.approval(id, approvers, form=Reason))
    for outcome in ("approve", "reject"):
        approval.on(outcome).then(flow.end(outcome))
    return flow


def test_a_draft_is_not_given_to_another_candidate(owner, reviewer, colleague):
    claim = claim_of(owner)
    as_user(reviewer).post(task_url(claim), {"_action": "draft", "comment": "A thought"})
    url = f"/api/tasks/{claim.tasks.get().pk}/"
    assert "A thought" in as_user(reviewer).get(url).text
    assert "A thought" not in as_user(colleague).get(url).text


def test_a_task_that_is_over_shows_no_later_variables(flow, reviewer, colleague):
    flow.begin.then(flow.task("t", groups=["managers"], description="Total ${total}"))
    flow.begin.then(flow.wait("w"))
    instance = engine.start(flow, variables={"total": 1})
    decide(reviewer)
    engine.set_variables(instance, {"total": 7.75})
    assert "7.75" not in words(as_user(colleague).get(task_url(instance)))


@pytest.mark.parametrize("shared", [False, True])
def test_a_tasks_item_is_shown_to_others_only_if_it_is_shared(flow, owner, reviewer, shared):
    flow.begin.then(flow.task("t", users=[reviewer], for_each=ForEach("rows"), shared=shared))
    instance = engine.start(flow, by=owner, variables={"rows": ["A salary"]})
    assert ("A salary" in words(as_user(owner).get(request_url(instance)))) is shared


def test_a_task_that_becomes_an_approval_reveals_no_old_answer(flow, owner, reviewer):
    flow.begin.then(flow.task("review", users=[reviewer], form=Reason))
    instance = engine.start(flow, by=owner)
    decide(reviewer, why="In confidence")
    approval_named("review", [reviewer])
    assert "In confidence" not in words(as_user(owner).get(request_url(instance)))


def test_an_approvals_answers_stay_shown_after_it_is_renamed(owner, reviewer, colleague):
    instance = engine.start(approval_named("old", [reviewer, colleague]), by=owner)
    decide(reviewer, "approve", why="Well argued")
    approval_named("new", [reviewer, colleague])
    engine.migrate(instance, mapping={"old": "new"})
    assert "Well argued" in words(as_user(owner).get(request_url(instance)))


def test_a_user_of_another_tenant_is_not_told_of_standing_in(db, settings):
    settings.ORCHESTRA = {
        "TENANT_RESOLVER": lambda request: request.user.last_name,
        "TENANT_USERS": lambda tenant: User.objects.filter(last_name=tenant),
    }
    [ours] = people("ours", last_name="a")
    [theirs] = people("theirs", last_name="b")
    engine.delegate(ours, theirs, by=ours)
    assert "standing in" not in words(as_user(theirs).get("/inbox/"))


def test_whoever_has_commented_stays_a_participant(flow, owner):
    asking, deciding, silent = people("asking deciding silent", groups=["g"])
    flow.begin.then(flow.task("t", groups=["g"]))
    instance = engine.start(flow, by=owner)
    engine.comment(instance, "Why?", by=asking)
    engine.complete(instance.tasks.get(), by=deciding)
    engine.comment(instance, "Because.", by=owner)
    assert "Because." in words(as_user(asking).get(request_url(instance)))
    assert as_user(silent).get(request_url(instance)).status_code == 404
    assert recipients.of_request(instance) == {str(one.pk) for one in (owner, asking, deciding)}
