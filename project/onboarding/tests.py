import pytest
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError

from orchestra import engine
from orchestra.models import Instance, Task


def hire(workflows, **variables):
    staff = User.objects.create(username="staff")
    staff.groups.add(*(Group.objects.create(name=name) for name in ("staff", "managers", "it")))
    engine.send("contract signed", variables={"name": "New Hire", **variables})
    workflows.drain()
    return Instance.objects.get(), staff


def test_a_signed_contract_leads_to_a_first_day(workflows):
    instance, staff = hire(workflows, remote=False)
    workflows.assert_waiting_at(instance, "prepare_desk", "plan_week")
    engine.complete(instance.tasks.get(node="prepare_desk"), by=staff)
    plan = instance.tasks.get(node="plan_week")
    with pytest.raises(ValidationError, match="buddy"):
        engine.complete(plan, by=staff)
    engine.complete(plan, data={"first_day": "2030-03-04", "buddy": staff.pk}, by=staff)
    workflows.advance(days=7)
    assert Instance.objects.values_list("status", "end_node").get() == ("completed", "onboarded")


def test_a_hire_who_withdraws_loses_the_account(workflows):
    instance, _ = hire(workflows, remote=True)
    workflows.assert_waiting_at(instance, "plan_week", "ready")
    engine.send("hire withdrew", key="New Hire")
    workflows.drain()
    assert not User.objects.get(username="new-hire").is_active
    assert not Task.objects.open().exists()
