from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from orchestra import engine
from orchestra.models import Instance
from project.dunning.models import Card, Charge, Invoice
from project.dunning.workflows import collect

pytestmark = pytest.mark.django_db


def dun(balance, **card):
    Card.objects.create(customer="north", balance=balance, **card)
    invoice = Invoice.objects.create(customer="north", amount="40.00")
    collect(Invoice.objects.all())
    return Instance.objects.for_subject(invoice).get()


def test_a_busy_service_is_waited_for_and_charges_once(workflows):
    instance = dun(100, busy_until=timezone.now() + timedelta(minutes=2))
    workflows.advance(seconds=119)
    assert not Charge.objects.exists()
    workflows.advance(seconds=1)
    assert Card.objects.get().balance == 60
    assert Invoice.objects.get().paid
    assert instance.events.get(kind="step_completed", node="charge").data["attempt"] == 1


def test_a_declined_card_gets_a_letter_and_a_new_one_is_charged_at_once(workflows):
    instance = dun(0)
    assert workflows.answer("post-letter") == {
        "customer": "north",
        "amount": Decimal("40.00"),
        "number": 1,
    }
    Card.objects.update(balance=50)
    engine.send("card updated", to=instance)
    workflows.drain()
    assert Invoice.objects.get().paid


def test_after_three_letters_it_is_written_off(workflows):
    instance = dun(0)
    for number in (1, 2, 3):
        assert workflows.answer("post-letter")["number"] == number
        workflows.advance(days=7)
    instance.refresh_from_db()
    assert instance.end_node == "written off"


def test_a_run_keeps_to_the_rate_takes_large_invoices_first_and_can_be_repeated(workflows):
    Card.objects.create(customer="north", balance=10_000)
    for amount in [1] * 24 + [2_000]:
        Invoice.objects.create(customer="north", amount=amount)
    assert collect(Invoice.objects.all()) == 25
    assert collect(Invoice.objects.all()) == 0
    workflows.drain()
    assert Charge.objects.count() == 10
    assert Charge.objects.earliest("pk").amount == 2_000
    workflows.advance(seconds=2)
    assert Charge.objects.count() == 25
