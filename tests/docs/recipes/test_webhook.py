import pytest

from orchestra import engine, signals
from orchestra.models import Message
from project.dunning.models import Invoice
from tests.helpers import fresh, writes_nothing

pytestmark = pytest.mark.django_db


@pytest.fixture
def provider(page):
    provider = page.stand_in("dunning.provider", "collect", "is_signed")
    provider.is_signed.side_effect = lambda body, signature: signature == "good"
    return provider


@pytest.fixture
def instance(page, provider, workflows):
    page.run("dunning/workflows.py")
    return engine.start("collection", subject=Invoice.objects.create(customer="c", amount=5))


@pytest.fixture
def webhook(page, instance, rf):
    view = page.run("dunning/views.py").invoice_paid

    def call(signature="good"):
        event = {"id": "event-1", "reference": str(instance.subject.pk), "charge": "charge-1"}
        request = rf.post("/", event, "application/json", headers={"Signature": signature})
        return view(request).status_code

    return call


def test_a_call_before_the_request_has_returned(page, provider, instance, webhook, workflows):
    provider.collect.side_effect = lambda *arguments, **options: webhook()
    workflows.drain()
    assert fresh(instance).end_node == "paid"
    assert fresh(instance).variables == {"charge": "charge-1"}
    assert Invoice.objects.get().paid
    page.assert_every_block_ran()


def test_an_early_call_is_kept_and_its_repeats_change_nothing(instance, webhook, workflows):
    assert webhook() == 204
    assert Message.objects.get().status == "kept"
    with writes_nothing():
        assert webhook() == 204
    workflows.drain()
    with writes_nothing():
        assert webhook() == 204
        workflows.drain()
    workflows.assert_path(instance, "request_payment", "payment", "mark_paid", "paid")


def test_only_a_signed_call_pays_a_waiting_invoice(instance, webhook, workflows):
    workflows.drain()
    with writes_nothing():
        assert webhook("bad") == 403
    webhook()
    workflows.drain()
    assert fresh(instance).end_node == "paid"


def test_a_late_call_expires_with_a_signal(instance, webhook, workflows):
    expired = []

    def note(message, **arguments):
        expired.append(message)

    signals.message_expired.connect(note)
    try:
        workflows.advance(days=14)
        webhook()
        workflows.advance(days=7)
    finally:
        signals.message_expired.disconnect(note)
    assert fresh(instance).end_node == "unpaid"
    assert expired == [Message.objects.get()]
