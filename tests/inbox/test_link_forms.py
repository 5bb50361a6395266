"""A signed link shows its wait's form, and the answers are the wait's result."""

import re

import pytest
from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from orchestra import Workflow, engine
from orchestra.checks.workflows import check_workflows
from orchestra.core.values.masking import MASK
from orchestra.reading.health import handlers
from orchestra.reading.narration import story
from tests.contracts import ContractForm, edit, start
from tests.database import ALIAS
from tests.helpers import events, fresh, signal, token_at, waiting, writes_nothing
from tests.inbox.visiting import as_user, request_url, words
from tests.testapp.models import Contract

pytestmark = pytest.mark.django_db


class ReplyForm(forms.Form):
    days = forms.IntegerField()
    paper = forms.FileField(required=False)
    password = forms.CharField(required=False)

    def clean_days(self):
        if (
            self.outcome == "accept"
            and self.cleaned_data["days"] > self.token.instance.subject.risk
        ):
            raise forms.ValidationError("Too late.")
        return self.cleaned_data["days"]


@pytest.fixture(autouse=True)
def stored(settings, tmp_path):
    """Give a function that lists the names of the files in storage."""
    settings.MEDIA_ROOT = tmp_path
    return lambda: [path.name for path in tmp_path.rglob("*.pdf")]


def define(form=ReplyForm, **options):
    flow = Workflow("contract", subject=Contract, facts=["amount"], replace=True)
    ask = flow.wait("ask", outcomes=["accept", "decline"], form=form, **options)
    flow.begin.then(ask).then(flow.wait("later"))
    return flow


def invite(by=None):
    instance = start(by, risk=9)
    return instance, engine.link(token_at(instance, "ask"))


def reply(**changes):
    paper = SimpleUploadedFile("signed.pdf", b"Signed.")
    return {"outcome": "accept", "days": 3, "paper": paper, **changes}


def test_the_answers_are_the_result_and_participants_read_them(client, owner, colleague):
    define()
    instance, url = invite(owner)
    assert 'name="paper"' in client.get(url).text
    assert "Thank you" in client.post(url, reply(approved="yes")).text
    variables = fresh(instance).variables
    assert variables.keys() == {"days", "paper", "password"}
    assert variables["days"] == 3
    page = as_user(owner).get(request_url(instance))
    assert "Days 3 Paper signed.pdf" in words(page)
    download = re.search(r'class="file" href="([^"]+)"', page.text)[1]
    assert b"".join(as_user(owner).get(download).streaming_content) == b"Signed."
    assert as_user(colleague).get(download).status_code == 404
    assert story.last_word(instance).answers[0].value == "3"


def test_a_refused_answer_keeps_what_was_typed_and_stores_nothing(client, stored):
    define()
    _, url = invite()
    with writes_nothing():
        page = client.post(url, reply(days=10))
    assert page.status_code == 400
    assert "Too late." in page.text
    assert 'value="10"' in page.text
    assert "choose signed.pdf again" in page.text
    assert stored() == []


def test_a_double_click_is_one_answer_and_another_answer_is_not_thanked(client, stored):
    define()
    instance, url = invite()
    assert [client.post(url, reply()).status_code for _ in range(2)] == [200, 200]
    other = client.post(url, reply(days=4))
    assert other.status_code == 410
    assert "That answer stands" in other.text
    assert len(events(instance, "signalled")) == 1
    assert stored() == ["signed.pdf"]


@pytest.mark.parametrize(("into", "days"), [(None, 3), ("api_key", MASK)])
def test_secrets_stay_out_of_the_history(client, into, days):
    define(into=into)
    instance, url = invite()
    client.post(url, reply(password="open sesame"))
    [event] = events(instance, "signalled")
    assert "sesame" not in str(event.data)
    assert event.data["answers"][0]["value"] == days


def test_the_file_of_an_answer_that_the_turn_refuses_is_deleted(client, stored):
    define()
    instance, url = invite()
    engine.suspend(instance)
    assert client.post(url, reply()).status_code == 410
    assert stored() == []


def test_a_purge_deletes_the_file(client, settings, stored, workflows):
    settings.ORCHESTRA = {**settings.ORCHESTRA, "PURGE_FILES": True}
    define()
    instance, url = invite()
    client.post(url, reply())
    signal(instance, "later")
    assert stored() == ["signed.pdf"]
    workflows.advance(days=2)
    call_command("orchestra_purge", "--older-than", "P1D", verbosity=0)
    assert stored() == []


@pytest.mark.parametrize("becomes_a_task", [False, True])
def test_a_deploy_that_removes_the_form_holds_the_link(client, becomes_a_task):
    define()
    instance, url = invite()
    if becomes_a_task:
        flow = Workflow("contract", subject=Contract, replace=True)
        flow.begin.then(flow.task("ask", form=ReplyForm))
    else:
        define(form=None)
    assert client.get(url).status_code == 410
    assert client.post(url, reply()).status_code == 410
    assert waiting(instance) == ["ask"]
    if not becomes_a_task:
        assert "form" in next(handlers.missing(ALIAS))
        define(form=None).handler("ask", role="form")(ReplyForm)
        assert client.post(url, reply()).status_code == 200


@pytest.mark.parametrize("form", [ContractForm, forms.formset_factory(ReplyForm), dict])
def test_the_check_refuses_a_form_that_a_link_cannot_show(form):
    define(form)
    [error] = [error for error in check_workflows() if error.id == "orchestra.E013"]
    assert "cannot be shown by a signed link" in error.msg


@pytest.fixture
def own_page(settings, tmp_path):
    (tmp_path / "orchestra").mkdir()
    (tmp_path / "orchestra/link.html").write_text("{{ form }} [{{ instance.subject.amount }}]")
    settings.TEMPLATES = [{**settings.TEMPLATES[0], "DIRS": [tmp_path]}]


def test_a_sites_own_page_gets_no_values_once_the_link_is_spent(client, own_page):
    define()
    instance, url = invite()
    assert "[600" in client.get(url).text
    engine.suspend(instance)
    assert client.post(url, reply()).text == " []"
    engine.resume(instance)
    assert client.post(url, reply()).text == " []"


def test_an_edit_while_the_page_is_being_made_is_not_shown(client, own_page):
    class EditedMeanwhile(forms.Form):
        def __init__(self, **arguments):
            super().__init__(**arguments)
            edit(Contract.objects.get(), amount=60_000)

    define(EditedMeanwhile)
    page = client.get(invite()[1])
    assert (page.status_code, page.text) == (410, " []")
