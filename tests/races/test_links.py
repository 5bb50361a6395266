"""An answer through a signed link, against another and against an edit."""

import pytest
from django import forms
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils.datastructures import MultiValueDict

from orchestra import Workflow, engine
from orchestra.engine.verbs import links
from orchestra.exceptions import Changed, Conflict
from tests.contracts import edit, start
from tests.helpers import events, token_at
from tests.races.tools import both_orders, race
from tests.testapp.models import Contract

pytestmark = pytest.mark.django_db(transaction=True)


class PaperForm(forms.Form):
    paper = forms.FileField()


@pytest.fixture
def instance(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    flow.begin.then(flow.wait("ask", form=PaperForm)).then(flow.wait("later"))
    return start()


def answering(instance):
    """Follow a link now, and return the function that answers it."""
    key = engine.link(token_at(instance, "ask")).split("/")[-2]
    token = links.follow(key)
    files = MultiValueDict({"paper": [SimpleUploadedFile("signed.pdf", b"Signed.")]})
    return lambda: links.answer(token, key, None, None, files)


def test_two_clicks_store_one_answer_and_one_file(instance, tmp_path):
    first, second = race(answering(instance), answering(instance))
    assert first is None
    assert isinstance(second, Conflict)
    assert len(events(instance, "signalled")) == 1
    assert [path.name for path in tmp_path.rglob("*.*")] == ["signed.pdf"]


@both_orders
def test_an_answer_counts_only_if_it_comes_before_an_edit(instance, tmp_path, order):
    contract = instance.subject
    _, follower = race(answering(instance), lambda: edit(contract, amount=60_000), order)
    came_first = order == 1
    assert follower is None if came_first else isinstance(follower, Changed)
    assert len(events(instance, "signalled")) == came_first
    assert len(list(tmp_path.rglob("*.*"))) == came_first
