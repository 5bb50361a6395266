import pytest

from orchestra import engine
from project.expenses.models import Expense
from tests.factories import ExpenseFactory, UserFactory
from tests.helpers import decide, fresh, waiting

pytestmark = pytest.mark.django_db


def test_an_edit_asks_the_manager_again_and_what_was_approved_is_paid(page, manager, workflows):
    bank = page.stand_in("expenses.bank", "transfer")
    page.run("expenses/workflows.py")
    director = UserFactory(groups=["directors"])
    expense = ExpenseFactory(total=2000)
    instance = engine.start("expense", subject=expense)
    decide(manager)
    Expense.objects.update(total=3000)
    workflows.advance(minutes=1)
    assert waiting(instance) == ["manager"]
    decide(manager)
    decide(director)
    Expense.objects.update(total=60_000)
    workflows.drain()
    assert bank.transfer.call_args.args == (3000,)
    assert fresh(expense).state == "paid"
    page.assert_every_block_ran()
