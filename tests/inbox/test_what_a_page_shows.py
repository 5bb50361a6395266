"""A page shows what is being decided, what became of an answer, and where to go on."""

import pytest
from django import forms

from orchestra import Workflow, engine
from tests.contracts import ContractForm, approval_of, edit, start
from tests.helpers import decide, tasks_of, token_at
from tests.inbox.visiting import as_user, hidden, request_url, task_url, words
from tests.testapp.models import Contract

pytestmark = pytest.mark.django_db


def test_a_row_that_can_be_ticked_shows_its_public_facts(owner, reviewer):
    approval_of([reviewer], facts=["terms"], private_facts=["risk"])
    start(owner, terms="Net 30", risk=7)
    listed = words(as_user(reviewer).get("/inbox/"))
    assert "Terms Net 30" in listed
    assert "Risk" not in listed


def test_a_row_that_is_offered_to_anyone_shows_no_facts(owner, colleague):
    flow = Workflow("contract", subject=Contract, facts=["terms"])
    flow.begin.then(flow.task("review"))
    start(owner, terms="Net 30")
    page = as_user(colleague).get("/inbox/")
    assert 'name="task"' in page.text
    assert "Net 30" not in page.text


def test_a_closed_task_leads_to_the_one_that_asks_again(owner, reviewer, colleague):
    approval_of([reviewer, colleague], start_form=ContractForm)
    instance = start(owner)
    decide(reviewer, "approve")
    client = as_user(reviewer)
    assert "still needs you" not in words(client.get(task_url(instance)))
    edit(instance.subject, amount=60_000)
    decide(colleague, "approve")
    [asked_again] = tasks_of(reviewer)
    page = client.get(task_url(instance))
    assert "This request still needs you" in words(page)
    assert f'/tasks/{asked_again.pk}/"' in page.text


def test_the_story_says_that_a_value_was_cleared(owner, reviewer):
    approval_of([reviewer], facts=["terms"])
    instance = start(owner, terms="Net 30")
    edit(instance.subject, terms="")
    decide(reviewer, "approve")
    told = words(as_user(owner).get(request_url(instance)))
    assert "Terms was Net 30 → and is now nothing" in told


def test_a_refusal_takes_the_focus_so_that_a_phone_scrolls_to_it(owner, reviewer):
    approval_of([reviewer], start_form=ContractForm)
    instance = start(owner)
    client = as_user(reviewer)
    page = client.get(task_url(instance))
    assert "autofocus" not in page.text
    edit(instance.subject, amount=60_000)
    refused = client.post(task_url(instance), hidden(page) | {"outcome": "approve"})
    assert refused.text.index("autofocus") < refused.text.index("This has changed")


class Reply(forms.Form):
    remark = forms.CharField()
    phrase = forms.CharField(widget=forms.PasswordInput)


def test_a_spent_link_gives_back_what_was_typed_but_no_secret(client, owner):
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    flow.begin.then(flow.wait("ask", form=Reply))
    instance = start(owner)
    url = engine.link(token_at(instance, "ask"))
    page = client.get(url)
    edit(instance.subject, amount=60_000)
    typed = {"remark": "We deliver in May", "phrase": "open sesame"}
    spent = client.post(url, hidden(page) | typed)
    assert spent.status_code == 410
    assert "We deliver in May" in spent.text
    assert "open sesame" not in spent.text
    assert "open sesame" not in client.post(url, typed).text
