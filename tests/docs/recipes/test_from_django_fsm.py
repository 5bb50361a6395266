import pytest
from django.core.exceptions import PermissionDenied

from orchestra import engine
from orchestra.exceptions import Conflict
from orchestra.models import Task
from project.expenses.models import Expense
from tests.factories import ExpenseFactory, UserFactory
from tests.helpers import fresh

pytestmark = pytest.mark.django_db


@pytest.fixture
def transfer(page):
    return page.stand_in("expenses.bank", "transfer").transfer


@pytest.fixture
def reviewer():
    return UserFactory(permissions=["change_expense"])


@pytest.fixture
def expense(page, transfer, reviewer, workflows):
    page.run("expenses/workflows.py")
    expense = ExpenseFactory()
    Expense.objects.update(state="filed")  # As django-fsm left it.
    page.run("manage.py shell")
    return expense


def test_a_waiting_claim_gets_one_task_and_is_paid(page, expense, transfer, reviewer, workflows):
    Expense.objects.filter(pk=ExpenseFactory().pk).update(state="paid")
    page.run("manage.py shell")
    transfer.side_effect = [ConnectionError, None]
    engine.complete(Task.objects.actionable_by(reviewer).get(), "pay", by=reviewer)
    assert fresh(expense).state == "filed"
    workflows.advance(seconds=10)
    assert fresh(expense).state == "paid"
    page.assert_every_block_ran()


def test_an_answer_needs_the_permission_and_counts_once(expense, reviewer):
    task, stale = Task.objects.get(), Task.objects.get()
    with pytest.raises(PermissionDenied):
        engine.complete(task, "pay", by=expense.owner)
    engine.complete(task, "reject", by=reviewer)
    with pytest.raises(Conflict):
        engine.complete(stale, "pay", by=reviewer)
    assert fresh(expense).state == "rejected"
