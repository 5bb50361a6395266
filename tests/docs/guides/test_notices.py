import pytest

from orchestra import Workflow, engine
from project.expenses.models import Expense
from tests.factories import ExpenseFactory, people
from tests.helpers import decide

pytestmark = pytest.mark.django_db


def test_the_manager_is_told_and_reminded_and_the_owner_hears_of_the_payment(
    page, settings, workflows, mailoutbox
):
    [owner], [manager] = people("owner"), people("manager", groups=["managers"])
    settings.ORCHESTRA = page.run("ORCHESTRA").ORCHESTRA
    flow = Workflow("expense", subject=Expense)
    review = flow.begin.then(flow.task("review", groups=["managers"]))
    pay = review.then(flow.step(lambda ctx: {"amount": 80}, id="pay"))
    page.run("import remind", flow=flow, review=review, pay=pay)

    engine.start(flow, subject=ExpenseFactory(owner=owner))
    workflows.advance(days=1)
    decide(manager)
    workflows.drain()
    offer, reminder, payment = mailoutbox
    assert (offer.to, reminder.to, payment.to) == ([manager.email], [manager.email], [owner.email])
    assert "https://example.com/" in offer.body
    assert "Reminder" in reminder.subject
    assert "We have paid you 80." in payment.subject
    page.assert_every_block_ran()
