import pytest
from django import forms
from django.core.checks import run_checks
from django.core.exceptions import ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils.formats import number_format

from orchestra import Workflow, engine
from orchestra.exceptions import InvalidInput
from orchestra.reading.narration.answers import worded
from project.purchasing.forms import LineFormSet
from project.purchasing.models import Line, Purchase, Supplier
from tests.helpers import events, fresh, writes_nothing

pytestmark = pytest.mark.django_db


class Guest(forms.Form):
    name = forms.CharField()
    photo = forms.FileField(required=False)

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.fields["name"].label = f"Guest of {self.user} at {self.task.node}"


def open_task(form, subject=None):
    flow = Workflow("w", subject=subject and type(subject))
    flow.begin.then(flow.task("t", form=form))
    return engine.start(flow, subject=subject).tasks.get()


@pytest.fixture
def purchase(user):
    purchase = Purchase.objects.create(requester=user, supplier=Supplier.objects.create())
    for item in ("Desk", "Lamp", "Rug"):
        purchase.lines.create(item=item, quantity=1, price=10)
    return purchase


def test_rows_become_a_list_and_each_has_the_task_and_the_user(user):
    task = open_task(forms.formset_factory(Guest))
    files = {"form-1-photo": SimpleUploadedFile("b.png", b"x")}
    engine.complete(task, data=[{"name": "A"}, {"name": "B"}, {}], files=files, by=user)
    assert fresh(task.instance).variables["form"] == [
        {"name": "A", "photo": None},
        {"name": "B", "photo": f"orchestra/{task.pk}/b.png"},
    ]
    [event] = events(task.instance, "task_completed")
    assert worded(event.data["answers"][0]).value == f"Guest of {user} at t: A"


def test_an_inline_formset_changes_adds_and_deletes_and_leaves_the_rest(purchase, user):
    task = open_task(LineFormSet, purchase)
    desk, lamp, _ = purchase.lines.all()
    rows = [
        {"item": "Mug", "quantity": 2, "price": 1500},
        {"id": desk.pk, "quantity": 3},
        {"id": lamp.pk, "DELETE": True},
    ]
    engine.complete(task, data={"lines": rows}, by=user)
    expected = [("Desk", 3), ("Rug", 1), ("Mug", 2)]
    assert list(purchase.lines.values_list("item", "quantity")) == expected
    assert [(row["item"], row["quantity"]) for row in task.data["lines"]] == expected
    [event] = events(task.instance, "task_completed")
    assert [(a.label, a.old, a.value) for a in map(worded, event.data["answers"])] == [
        ("Removed", f"Item: Lamp · Quantity: 1 · Price in €: {number_format(10, 2)}", ""),
        ("Desk: Quantity", "1", "3"),
        (
            "Added",
            None,
            f"Item: Mug · Quantity: 2 · Price in €: {number_format(1500, force_grouping=True)}",
        ),
    ]


def test_bad_rows_are_named_and_nothing_is_saved(purchase, user):
    task = open_task(LineFormSet, purchase)
    with writes_nothing():
        with pytest.raises(ValidationError) as refusal:
            engine.complete(task, data=[{"item": "Mug", "quantity": 0, "price": 1}], by=user)
        assert list(refusal.value.error_dict) == ["lines-3-quantity"]
        for data, cause in (([{"id": -1}], "no row -1"), ({"line": []}, "'lines'"), ([1], "dict")):
            with pytest.raises(InvalidInput, match=cause):
                engine.complete(task, data=data, by=user)
    assert Line.objects.count() == 3


def test_a_formset_of_a_whole_table_fails_the_check(flow):
    flow.begin.then(flow.task("t", form=forms.modelformset_factory(Line, fields=["item"])))
    assert [message.id for message in run_checks(tags=["orchestra"])] == ["orchestra.E013"]
