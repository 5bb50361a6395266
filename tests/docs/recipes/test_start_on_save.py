import pytest
from django.db import transaction
from django.db.models.signals import post_save

from orchestra.models import Instance
from project.expenses.models import Expense
from tests.factories import ExpenseFactory

pytestmark = pytest.mark.django_db


@pytest.fixture
def receiving(page, manager):
    receiver = page.run("expenses/workflows.py").start_the_review
    yield
    post_save.disconnect(receiver, sender=Expense)


def test_every_claim_gets_one_review(page, receiving, workflows):
    expense = ExpenseFactory()
    expense.save()
    with transaction.atomic():
        ExpenseFactory()
        transaction.set_rollback(True)
    Expense.objects.bulk_create([Expense(owner=expense.owner, purpose="Imported", total=1)])
    assert Instance.objects.count() == 1
    for _ in range(2):
        page.run("manage.py shell")
    workflows.drain()
    assert Instance.objects.count() == 2
    assert list(Expense.objects.values_list("state", flat=True)) == ["filed", "filed"]
    page.assert_every_block_ran()
