"""Four weeks of expense claims that are over, so that Insight has something to show."""

import random
from collections.abc import Callable
from decimal import Decimal
from functools import partial

from orchestra import engine
from orchestra.models import Instance
from project.demo import people
from project.demo.stage import Say, ago, work
from project.expenses.models import Expense, Outage

CLAIMS = 48
PURPOSES = ("Taxi", "Hotel", "Team lunch", "Books", "Flight", "Software licence", "Workshop")
CLAIMANTS = ("designer", "tester", "support", "seller")

Act = tuple[float, Callable[[], object]]  # How many hours ago, and what happened then.


def play(say: Say) -> None:
    if Instance.objects.filter(workflow="expense").exists():
        return  # The demo has been run before.
    dice = random.Random(4)
    acts = [act for number in range(CLAIMS) for act in Claim(dice).story(number)]
    for hours, act in sorted(acts, key=lambda pair: -pair[0]):
        with ago(hours=hours):
            act()
    say(f"History\n  {CLAIMS} expense claims, from the last four weeks")


class Claim:
    instance: Instance

    def __init__(self, dice: random.Random) -> None:
        self.dice = dice

    def story(self, number: int) -> list[Act]:
        filed = self.dice.uniform(7 * 24, 29 * 24)
        if number % 4 == 0:
            total = self.dice.randrange(20, 480)
            return [
                (filed, partial(self.file, total)),
                *self.payment(filed, fails=number % 16 == 0),
            ]
        acts: list[Act] = [(filed, partial(self.file, self.dice.randrange(520, 2_400)))]
        if number % 17 == 0:
            return [*acts, (filed - 5 * 24 - 0.1, work)]  # Nobody answers.
        now = filed - min(self.dice.lognormvariate(2.6, 0.9), 70)
        if number % 5 == 0:
            acts += [(now, partial(self.review, "send_back")), (now - 6, self.correct)]
            now -= 6 + self.dice.uniform(2, 30)
        acts.append((now, partial(self.review, "reject" if number % 7 == 0 else "approve")))
        return [*acts, *self.payment(now, fails=False)]

    def payment(self, now: float, *, fails: bool) -> list[Act]:
        return (
            [(now - 0.001, work_in_an_outage), (now - 0.02, work)]
            if fails
            else [(now - 0.001, work)]
        )

    def file(self, total: int) -> None:
        owner = people.get(self.dice.choice(CLAIMANTS))
        purpose = self.dice.choice(PURPOSES)
        expense = Expense.objects.create(owner=owner, purpose=purpose, total=Decimal(f"{total}.00"))
        self.instance = engine.start("expense", subject=expense, by=owner)

    def review(self, outcome: str) -> None:
        data = {} if outcome == "approve" else {"comment": "The receipt shows another total."}
        engine.complete(
            self.instance.tasks.open().get(), outcome, data=data, by=people.get("manager")
        )

    def correct(self) -> None:
        expense = Expense.objects.get(pk=self.instance.subject_id)
        data = {"purpose": expense.purpose, "total": expense.total - 10}
        engine.complete(self.instance.tasks.open().get(), data=data, by=expense.owner)


def work_in_an_outage() -> None:
    outage = Outage.objects.create()
    try:
        work()
    finally:
        outage.delete()
