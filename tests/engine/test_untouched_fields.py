"""Whatever its kind, a field keeps its value unless it is touched, and takes what is typed."""

from datetime import UTC, datetime
from uuid import uuid4

import pytest
from django import forms
from django.http import QueryDict
from django.utils import timezone

from orchestra import Workflow, engine
from orchestra.exceptions import Changed
from tests.contracts import edit, start
from tests.helpers import events, fresh, status
from tests.testapp.models import Contract

pytestmark = pytest.mark.django_db


def editing(form, **values):
    flow = Workflow("contract", subject=Contract)
    flow.begin.then(flow.task("edit", form=form))
    instance = start(**values)
    return instance, instance.tasks.get()


def form_of(*fields, **options):
    return forms.modelform_factory(Contract, fields=fields, **options)


def post(task, revision=None, **values):
    data = QueryDict(mutable=True)
    data.update(values)
    engine.complete(task, data=data, revision=revision, by=engine.SYSTEM)


def test_a_hidden_field_does_not_put_back_what_another_has_changed():
    instance, task = editing(form_of("amount", "terms", widgets={"amount": forms.HiddenInput}))
    shown = task.revision
    edit(instance.subject, amount=5)
    with pytest.raises(Changed) as refusal:
        post(task, shown, amount="600", terms="Net 30")
    assert [change[:3] for change in refusal.value.changes] == [("Amount", None, None)]


@pytest.mark.parametrize(("seconds", "kept"), [("", 5), (":45", 45)])
def test_a_time_that_is_shown_without_its_seconds_keeps_them_unless_they_are_sent(seconds, kept):
    signed_at = datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)
    widget = forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M")
    instance, task = editing(
        form_of("signed_at", widgets={"signed_at": widget}), signed_at=signed_at
    )
    post(task, signed_at=timezone.localtime(signed_at).strftime(widget.format) + seconds)
    assert fresh(instance.subject).signed_at == signed_at.replace(second=kept)


class Words(forms.CharField):
    """A list that is typed as text, as an array's is."""

    def to_python(self, value):
        return value if isinstance(value, list) else super().to_python(value).split(",")


@pytest.mark.parametrize(
    ("field", "first", "typed", "kept"),
    [
        (Words(), ["a", "b"], "b,a", ["b", "a"]),
        (forms.CharField(strip=False), " indented", "indented", "indented"),
    ],
    ids=["order", "spaces"],
)
def test_a_small_edit_is_an_edit(field, first, typed, kept):
    form = type("Request", (forms.Form,), {"answer": field})
    flow = Workflow("request", start_form=form)
    flow.begin.then(flow.task("correct", form=form))
    instance = engine.start("request", variables={"answer": first})
    post(instance.tasks.get(), answer=typed)
    assert fresh(instance).variables["answer"] == kept


class InThousands(form_of("amount", "terms")):
    def __init__(self, **options):
        super().__init__(**options)
        self.initial["amount"] = self.instance.amount / 1000

    def clean_amount(self):
        return self.cleaned_data["amount"] * 1000


def test_a_form_that_converts_a_value_does_not_convert_one_that_is_left_out():
    instance, task = editing(InThousands)
    engine.complete(task, data={"terms": "Net 30"}, by=engine.SYSTEM)
    assert fresh(instance.subject).amount == fresh(instance).variables["amount"] == 600


class Thousands(forms.DecimalField):
    def prepare_value(self, value):
        return value if isinstance(value, str) else value / 1000

    def to_python(self, value):
        return super().to_python(value) * 1000


@pytest.mark.parametrize("sent", [{}, {"amount": "0.6"}], ids=["left out", "repeated"])
def test_a_field_that_converts_a_value_does_not_convert_it_twice(sent):
    instance, task = editing(type("Priced", (form_of("amount"),), {"amount": Thousands()}))
    post(task, **sent)
    assert fresh(instance.subject).amount == 600


def test_a_read_only_value_that_is_made_anew_each_time_refuses_nothing():
    class Receipt(forms.Form):
        number = forms.CharField(disabled=True)

        def __init__(self, **options):
            super().__init__(**options)
            self.initial["number"] = uuid4().hex

    instance, task = editing(Receipt)
    post(task, task.revision)
    assert status(instance) == "completed"


def test_an_edit_that_came_from_a_draft_is_in_the_history():
    """A model's callable default has Django compare with what the page showed: here, the draft."""

    class Terms(form_of("terms")):
        terms = forms.CharField(show_hidden_initial=True)

    instance, task = editing(Terms, terms="Old")
    post(task, **{"terms": "Drafted", "initial-terms": "Drafted"})
    [event] = events(instance, "task_completed")
    assert [(one["old"], one["value"]) for one in event.data["answers"]] == [("Old", "Drafted")]


@pytest.mark.parametrize("hour", [0, 1])
@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        (forms.DateTimeField, {"signed_at": "2030-10-27 02:30:15"}),
        (forms.SplitDateTimeField, {"signed_at_0": "2030-10-27", "signed_at_1": "02:30:15"}),
        (forms.SplitDateTimeField, {}),
    ],
)
def test_a_time_in_the_hour_that_repeats_is_kept(kind, sent, hour):
    signed_at = datetime(2030, 10, 27, hour, 30, 15, 7, tzinfo=UTC)
    form = form_of("signed_at", "terms", field_classes={"signed_at": kind})
    instance, task = editing(form, signed_at=signed_at)
    with timezone.override("Europe/Berlin"):
        post(task, task.revision, terms="Net 30", **sent)
    assert fresh(instance.subject).signed_at == signed_at
