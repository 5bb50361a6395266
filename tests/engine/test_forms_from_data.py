"""Forms that are filled from JSON or a shell, and from drafts."""

from datetime import date
from decimal import Decimal

import pytest
from django import forms
from django.core.exceptions import ValidationError

from orchestra import Workflow, engine
from orchestra.models import Task
from project.expenses.forms import ExpenseForm
from project.expenses.models import Expense
from tests.factories import ExpenseFactory
from tests.helpers import fresh

pytestmark = pytest.mark.django_db


class Varied(forms.Form):
    agreed = forms.BooleanField(required=False)
    day = forms.DateField(required=False)
    hour = forms.TimeField(required=False)
    moment = forms.SplitDateTimeField(required=False)
    raw = forms.JSONField(required=False)


@pytest.fixture
def task(flow):
    flow.begin.then(flow.task("t", form=Varied))
    return engine.start(flow).tasks.get()


def test_zero_is_no_and_a_date_is_a_date(task, user):
    engine.complete(task, data={"agreed": 0, "day": date(2030, 1, 2)}, by=user)
    assert task.data["agreed"] is False
    assert task.data["day"] == date(2030, 1, 2)


@pytest.mark.parametrize("data", [{"day": Decimal(1)}, {"hour": date.min}, {"moment_0": 1}])
def test_a_value_of_the_wrong_type_is_invalid(task, user, data):
    with pytest.raises(ValidationError):
        engine.complete(task, data=data, by=user)


def test_a_draft_keeps_its_types_and_goes_with_its_holder(admin_client, task):
    url = f"/inbox/tasks/{task.pk}/"
    page = admin_client.post(url, {"_action": "draft", "raw": '{"a": 1}'}, follow=True)
    assert page.context["form"]["raw"].value() == '{"a": 1}'
    admin_client.post(url, {"_action": "unclaim"})
    assert fresh(task).draft == {}


def test_a_claim_does_not_freeze_the_subjects_fields(admin_client):
    flow = Workflow("w", subject=Expense)
    flow.begin.then(flow.task("t", form=ExpenseForm))
    url = f"/inbox/tasks/{engine.start(flow, subject=ExpenseFactory()).tasks.get().pk}/"
    admin_client.post(url, {"_action": "claim", "purpose": "Mine", "total": "100"})
    Expense.objects.update(total=77)
    form = admin_client.get(url).context["form"]
    assert form["purpose"].value() == "Mine"
    assert form["total"].value() == 77


def test_a_task_that_cannot_be_done_says_so_or_is_not_listed(admin_client, admin_user, task):
    engine.suspend(task.instance)
    assert not Task.objects.actionable_by(admin_user).exists()
    engine.resume(task.instance)
    Workflow("w", replace=True)
    assert "cannot be done just now" in admin_client.get(f"/inbox/tasks/{task.pk}/").text
