"""A number that is typed into a page is read by that page's language. Plain data has none."""

import re
from decimal import Decimal
from html import unescape

import pytest
from django import forms
from django.utils import translation
from django.utils.datastructures import MultiValueDict

from orchestra import engine
from orchestra.admin.designer.question_panel import _limits
from orchestra.admin.designer.rows import value_field
from orchestra.admin.fields import ObjectField
from orchestra.designs import forms as designed
from orchestra.designs.values import Field
from orchestra.engine.trials.results import ResultForm
from tests.designs.helpers import MANAGERS, Sketch, form, question, required
from tests.factories import people
from tests.inbox.visiting import as_user, hidden, task_url, words

AMOUNT = required("amount", "number")
READINGS = [
    ("de", "2.500", "2500"),
    ("de", "2,500", "2.5"),
    ("de", "-1.234.567,89", "-1234567.89"),
    ("de", "2.5", "2.5"),
    ("en", "2,500", "2500"),
    ("en", "2.500", "2.5"),
    ("es", "2,500", "2.5"),
    ("es", "2.500,50", "2500.5"),
    ("fr", "2 500", "2500"),
    ("fr", "2\N{NARROW NO-BREAK SPACE}500,5", "2500.5"),
]


def inputs_of(html):
    found = re.findall(r'<input type="\w+" name="([^"]+)"(?: value="([^"]*)")?', str(html))
    return {name: unescape(value) for name, value in found}


def posted(shown, **typed):
    return MultiValueDict({name: [text] for name, text in (inputs_of(shown) | typed).items()})


def kind_of(*components):
    return designed.read(form(*components)).form_class


@pytest.mark.parametrize(("language", "typed", "meant"), READINGS)
def test_a_question_is_read_by_the_language_of_its_page(language, typed, meant):
    kind = kind_of(AMOUNT)
    with translation.override(language):
        data = posted(kind(), amount=typed)
        again = posted(kind(data))
    for sent in (data, again):  # The user may have changed the language in another tab.
        assert (answered := kind(sent)).is_valid()
        assert answered.results({}) == {"amount": Decimal(meant)}


@pytest.mark.parametrize(
    "make",
    [
        lambda: value_field("Value", "number", ""),
        lambda: _limits("number")[0]["least"],
        lambda: _limits("text")[0]["most"],
        lambda: ResultForm._input_for(None, Field("x", "X", "number")),
        lambda: ResultForm._input_for(None, Field("x", "X", "other")),
    ],
)
@pytest.mark.parametrize(("language", "typed"), [("de", "1.000"), ("en", "1,000"), ("fr", "1 000")])
def test_the_designers_inputs_are_read_likewise(make, language, typed):
    kind = type("Form", (forms.Form,), {"x": make()})
    with translation.override(language):
        assert (answered := kind(posted(kind(), x=typed))).is_valid()
    assert answered.cleaned_data == {"x": 1000}


@pytest.mark.parametrize("language", ["es", "fr"])
def test_a_number_that_the_language_does_not_settle_is_refused_and_stays_so_in_a_draft(language):
    kind = kind_of(AMOUNT)
    with translation.override(language):
        answered = kind(posted(kind(), amount="2.500"))
        assert re.search("2,5 .* 2500", answered.errors["amount"][0])
        assert inputs_of(answered)["amount"] == "2.500"
    assert not kind(posted(kind(initial=answered.draft()))).is_valid()


def test_a_draft_keeps_its_amount_in_another_language():
    kind = kind_of(AMOUNT)
    with translation.override("de"):
        draft = kind(posted(kind(), amount="1,234")).draft()
        assert inputs_of(kind(initial=draft))["amount"] == "1,234"
    assert inputs_of(kind(initial=draft))["amount"] == "1.234"


@translation.override("de")
def test_a_live_condition_reads_the_amount_that_was_meant():
    kind = kind_of(AMOUNT, question("why", conditional={"hide": "=not((amount > 1000) = true)"}))
    assert "why" in kind(posted(kind(), amount="2.500", _update="")).fields
    assert "why" not in kind(posted(kind(), amount="2,500", _update="")).fields


def test_an_operators_json_refuses_a_new_number_that_german_reads_otherwise():
    kind = type("Form", (forms.Form,), {"x": ObjectField()})
    typed = {"x": '{"amount": 2.500}'}
    assert kind(typed).is_valid()
    with translation.override("de"):
        assert "Schreiben Sie 2500" in kind(typed).errors["x"][0]
        assert kind(typed, initial=typed).is_valid()
        assert kind({"x": '{"a": 2.5000, "b": 0.125, "c": "2.500"}'}).is_valid()


@pytest.mark.django_db
@translation.override("de")
def test_the_inbox_reads_german_and_the_engine_and_the_api_read_plain_data():
    [manager] = people("manager", groups=["managers"])
    Sketch().add("task", people=MANAGERS, form=form(AMOUNT)).publish()
    instances = by_page, by_code, by_api = [engine.start("leave") for _ in range(3)]
    client, url = as_user(manager), task_url(by_page)
    said = client.post(url, hidden(client.get(url)) | {"amount": "2.500"}, follow=True)
    engine.complete(by_code.tasks.get(), data={"amount": "2.500"}, by=manager)
    url = f"/api/tasks/{by_api.tasks.get().pk}/complete/"
    client.post(url, {"data": {"amount": "2.500"}}, content_type="application/json")
    amounts = [instance.tasks.get().data.get("amount") for instance in instances]
    assert amounts == [2500, Decimal("2.5"), Decimal("2.5")], words(said)
