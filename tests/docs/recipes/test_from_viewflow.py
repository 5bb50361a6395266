import pytest
from django.urls import reverse

from orchestra.models import Instance
from tests.factories import UserFactory
from tests.helpers import tasks_of

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("outcome", "end", "transfers"), [("approve", "paid", 1), ("reject", "rejected", 0)]
)
def test_a_claim_is_filed_and_decided_in_the_inbox(
    page, client, workflows, outcome, end, transfers
):
    bank = page.stand_in("expenses.bank", "transfer")
    page.run("expenses/workflows.py")
    page.run("urls.py")
    user = UserFactory(permissions=["change_expense"])
    client.force_login(user)
    form = reverse("orchestra:start", args=["expense"])
    assert form in client.get(reverse("orchestra:new")).text
    client.post(form, {"purpose": "Train", "total": "12.50"})
    assert Instance.objects.get().subject.owner == user

    client.post(reverse("orchestra:task", args=[tasks_of(user)[0].pk]), {"outcome": outcome})
    workflows.drain()
    assert Instance.objects.get().end_node == end
    assert bank.transfer.call_count == transfers
    page.assert_every_block_ran()
