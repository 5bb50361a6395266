"""A customer asks the support agent for a refund, which waits for a person."""

from orchestra import engine
from orchestra.models import Instance
from project.demo import people
from project.demo.stage import Say, tell, work
from project.support.models import Sale
from project.support.workflows import MESSAGE


def play(say: Say) -> None:
    say("Support")
    customer = people.get("employee")
    kettle = Sale.objects.create(customer=customer, item="kettle", price="30.00")
    text = f"My kettle leaks. Please refund #{kettle.pk}."
    engine.send(MESSAGE, key=customer.pk, variables={"customer": customer.pk, "text": text})
    work()
    conversation = Instance.objects.filter(workflow="support").latest("pk")
    tell(say, conversation, "the agent looks the order up, and asks finance before it refunds")
