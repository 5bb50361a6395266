import threading

import pytest
from django.urls import reverse

from orchestra import engine
from orchestra.models import Instance, Task
from orchestra.workers.worker import Worker
from project.support.models import Sale
from project.support.pretend_model import Reply
from project.support.workflows import MESSAGE, allow, ask_model

pytestmark = pytest.mark.django_db


@pytest.fixture
def customer(django_user_model):
    return django_user_model.objects.create(username="customer")


@pytest.fixture
def kettle(customer):
    return Sale.objects.create(customer=customer, item="kettle", price="30.00")


@pytest.fixture
def say(customer, workflows):
    def say(text):
        engine.send(MESSAGE, key=customer.pk, variables={"customer": customer.pk, "text": text})
        workflows.drain()
        return Instance.objects.filter(workflow="support").latest("pk")

    return say


@pytest.fixture
def finance(django_user_model):
    user = django_user_model.objects.create(username="finance")
    user.groups.create(name="finance")
    return user


def answer_of(conversation):
    conversation.refresh_from_db()
    return conversation.variables["answer"]


def test_the_agent_tells_only_of_the_customers_own_orders(say, kettle, finance):
    other = Sale.objects.create(customer=finance, item="safe", price="900.00")
    assert answer_of(say(f"Where are #{kettle.pk} and #{other.pk}?")) == (
        f"Order #{kettle.pk} is a kettle, for 30.00. You have no order #{other.pk}."
    )


def test_refunds_wait_for_a_person_side_by_side(say, customer, kettle, finance, workflows):
    mug = Sale.objects.create(customer=customer, item="mug", price="4.00")
    conversation = say(f"Refund #{kettle.pk} and #{mug.pk}")
    workflows.assert_waiting_at(conversation, allow, allow)
    for task in Task.objects.open():
        engine.complete(task, "yes" if task.token.locals["product"] == "mug" else "no", by=finance)
    workflows.drain()
    assert (
        answer_of(conversation) == "We cannot refund the kettle. We have refunded 4.00 for the mug."
    )
    assert list(Sale.objects.filter(refunded=True)) == [mug]


def test_a_message_joins_the_conversation_while_a_person_decides(say, kettle, finance, workflows):
    conversation = say(f"Refund #{kettle.pk}")
    assert say("And #999") == conversation
    engine.complete(Task.objects.get(), "yes", by=finance)
    workflows.drain()
    assert answer_of(conversation).endswith("for the kettle. You have no order #999.")
    assert say("Thanks") != conversation


def test_the_page_shows_a_message_that_has_joined_the_conversation(say, kettle, client):
    say(f"Refund #{kettle.pk}")
    say("It leaks")
    client.force_login(kettle.customer)
    page = client.get(reverse("support")).text
    assert page.index(f"Refund #{kettle.pk}") < page.index("It leaks")


def test_the_model_can_be_stubbed(say, workflows):
    workflows.stub(ask_model, returns=Reply("Hello."))
    assert answer_of(say("Hello?")) == "Hello."


@pytest.mark.django_db(transaction=True)
def test_the_view_waits_for_a_workers_answer(client, customer, kettle, monkeypatch):
    monkeypatch.setattr("project.support.views.PATIENCE", 60)
    client.force_login(customer)
    worker = Worker()
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        page = client.post(reverse("support"), {"text": f"<b>#{kettle.pk}"}, follow=True).text
    finally:
        worker.stopping.set()
        thread.join()
    assert "is a kettle, for 30.00." in page
    assert f"&lt;b&gt;#{kettle.pk}" in page
