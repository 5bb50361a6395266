"""Everyone who uses the site during a run. Each acts in a thread, and outlasts any error."""

import time

from django.contrib.auth.models import Group, User
from django.db import transaction
from django.utils import timezone

from orchestra import engine
from orchestra.models import Incident, Instance, Pause, Task, Token
from orchestra.workers.sweeps import SWEEPS, runner
from project.expenses.models import Expense
from project.orders.models import Order, Product
from project.reports.models import Report
from tests.chaos.models import Outage
from tests.chaos.subscriptions import CHANGES

STOCK = 1_000_000
WORKFLOWS = ("errand", "expense", "fulfilment", "report", "subscription", "trip")
PAUSABLE = [("queue", "default"), *(("workflow", name) for name in WORKFLOWS)]


def seed():
    User.objects.create(username="employee")
    User.objects.create(username="manager").groups.add(Group.objects.create(name="managers"))
    Product.objects.bulk_create(Product(name=f"product {n}", stock=STOCK) for n in range(20))


@transaction.atomic
def start(number, chance):
    if Instance.objects.filter(idempotency_key=number).exists():
        return
    options = {"defer": chance.random() < 0.3, "priority": chance.choice([0, 0, 0, 1])}
    if number % 10 == 0:
        workflow, subject = "report", Report.objects.create(title="x")
        options |= {"run_timeout": chance.choice(["PT3S", "PT60S"]), "cleanup_allowance": "PT2S"}
    elif number % 10 in (3, 6):
        workflow, subject = "trip", None
    elif number % 10 in (4, 7):
        workflow, subject = "errand", None
        options |= {"run_timeout": chance.choice(["PT12S", "PT300S"]), "cleanup_allowance": "PT10S"}
    elif number % 10 == 8:
        workflow, subject = "subscription", None
        options["variables"] = {"number": number}
        for change in range(CHANGES):
            engine.send("change of plan", key=number, variables={"plan": f"{number}/{change}"})
    elif number % 2:
        owner, total = User.objects.get(username="employee"), chance.choice([100, 900])
        workflow, subject = "expense", Expense.objects.create(owner=owner, purpose="x", total=total)
    else:
        workflow, subject = "fulfilment", Order.objects.create()
        for product in chance.sample(list(Product.objects.all()), 2):
            subject.lines.create(product=product, quantity=1)
    engine.start(workflow, subject=subject, idempotency_key=number, **options)


def some(rows, chance):
    rows = list(rows[:10])
    return chance.sample(rows, len(rows))


def manager(chance):
    for task in some(Task.objects.open(), chance):
        outcome = chance.choice([*task.outcomes[:1] * 3, *task.outcomes] or [None])
        answers = {"comment": "x", "purpose": "x", "total": 600}
        engine.complete(task, outcome, data=answers, by=engine.SYSTEM)


def operator(chance):
    for incident in some(Incident.objects.open(), chance):
        engine.retry(incident)


def webhooks(chance):
    waiting = Token.objects.filter(status="parked", waits_for="message")
    for token in some(waiting.exclude(instance__workflow="subscription"), chance):
        variables = {"charge": "CH-1"}
        engine.send(
            token.memo["message"],
            key=token.memo["key"],
            variables=variables,
            idempotency_key=token.pk,
        )


def canceller(chance):
    for instance in some(Instance.objects.live().filter(parent=None).order_by("-pk"), chance)[:1]:
        if chance.random() < 0.3:
            engine.cancel(instance)


def trip_canceller(chance):
    """Cancel trips while they undo their bookings."""
    for token in some(Token.objects.live().filter(node="undo", instance__status="running"), chance):
        if chance.random() < 0.3:
            engine.cancel(token.instance_id)


def pauser(chance):
    """Now and then pause something for a while. The next call ends the pause."""
    for pause in Pause.objects.all():
        engine.unpause(**{pause._kind: pause._name})
    if chance.random() < 0.05:
        kind, name = chance.choice(PAUSABLE)
        engine.pause(**{kind: name}, starts=kind == "workflow" and chance.random() < 0.3)
        start = timezone.now()
        time.sleep(2)
        Outage.objects.create(kind=kind, name=name, start=start, end=timezone.now())


def sweeper(chance):
    runner.run(chance.choice(list(SWEEPS.values())), max_batches=1)


EVERYONE = (
    manager,
    manager,
    operator,
    operator,
    webhooks,
    webhooks,
    canceller,
    trip_canceller,
    pauser,
    sweeper,
)
