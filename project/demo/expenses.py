"""Expenses: one times out, one is paid, several wait, and one stops on an incident."""

from decimal import Decimal

from orchestra import engine
from orchestra.models import Instance
from project.demo import people
from project.demo.stage import Say, ago, tell, work
from project.expenses.models import Expense, Outage

OTHERS = (
    ("designer", "Design conference", "780.00", 70),
    ("seller", "Dinner with a customer", "512.40", 44),
    ("tester", "Training course", "1490.00", 30),
    ("seller", "Flights to the trade fair", "968.20", 20),
    ("sales-manager", "Stand at the trade fair", "7200.00", 18),
    ("support", "Hotel, three nights", "534.00", 4),
)


def _file(purpose: str, total: str, role: str = "employee") -> Instance:
    owner = people.get(role)
    expense = Expense.objects.create(owner=owner, purpose=purpose, total=Decimal(total))
    return engine.start("expense", subject=expense, by=owner)


def play(say: Say) -> None:
    say("Expenses")
    with ago(days=6):
        ignored = _file("Standing desk", "890.00")
    work()
    tell(say, ignored, "nobody reviews it for five days, so it times out")

    approved = _file("Conference ticket", "1200.00")
    engine.complete(approved.tasks.get(), "approve", by=people.get("manager"))
    work()
    tell(say, approved, "a manager approves it, and it is paid")

    for role, purpose, total, hours in OTHERS:
        with ago(hours=hours):
            _file(purpose, total, role)
    tell(say, _file("Laptop", "1750.00"), "it is waiting for a manager")

    outage = Outage.objects.create()
    try:
        with ago(minutes=10):
            failing = _file("Train fare", "64.50")
        for minutes in (9, 8, 6):
            with ago(minutes=minutes):
                work()
    finally:
        outage.delete()
    tell(say, failing, "the bank is down for all three attempts (it is back now)")
