import pytest

from orchestra import Workflow, engine
from project.dunning.models import Invoice
from tests.helpers import events

pytestmark = pytest.mark.django_db


def test_starting_cancelling_and_waiting_for_a_result(page, user):
    dunning = Workflow("dunning", subject=Invoice)
    dunning.begin.then(dunning.wait("payment"))
    invoice = Invoice.objects.create(customer="c", amount=5)
    instance = page.run("import engine", invoice=invoice, user=user).instance
    assert (instance.status, instance.started_by) == ("cancelled", user)
    [request] = events(instance, "cancel_requested")
    assert (request.actor, request.data["reason"]) == (user, "Paid by cheque.")

    quote = Workflow("quote")
    quote.begin.then(quote.assign("add", {"price": "sum(items)"}))
    assert page.run('start("quote"', engine=engine, items=[2, 3]).price == 5
    page.assert_every_block_ran()
