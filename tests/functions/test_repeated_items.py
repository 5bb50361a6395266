"""A for-each that a function calls again runs none of its finished items twice."""

import pytest

from orchestra import ForEach, Quorum, Retry, Workflow, engine
from orchestra.exceptions import RetryLater, StepError
from tests.functions.helpers import start
from tests.helpers import fresh, incident

pytestmark = pytest.mark.django_db


class Bank:
    def __init__(self, *declined):
        self.declined = set(declined)
        self.paid, self.keys, self.refunded = [], [], []

    def pay(self, ctx):
        item = ctx.variables["item"]
        self.keys.append(ctx.idempotency_key)
        if item in self.declined:
            raise StepError("declined")
        self.paid.append(item)
        return item * 10

    def refund(self, ctx):
        self.refunded.append(ctx.result)


def paying(flow, bank, items, each=None, **options):
    each = each or ForEach("items", concurrency=1)
    pay = flow.step(bank.pay, id="pay", for_each=each, compensate=bank.refund, **options)
    return asking(flow, pay, items=items)


def asking(flow, node, **variables):
    hold = flow.wait("hold")

    async def main(ctx):
        ctx.set(results=(await ctx.ask(node)).results)
        await ctx.ask(hold)

    return start(flow, main, variables=variables)


@pytest.mark.parametrize("background", [False, True])
def test_a_retry_runs_only_the_items_that_had_not_finished(flow, workflows, background):
    bank = Bank(2, 3)
    instance = paying(flow, bank, [1, 1, 2, 3, 1], background=background)
    for item in (2, 3):
        workflows.drain()
        bank.declined.remove(item)
        engine.retry(incident(instance))
    workflows.drain()
    assert bank.paid == [1, 1, 2, 3, 1]
    assert len(set(bank.keys)) == 5
    assert fresh(instance).variables["results"] == [10, 10, 20, 30, 10]
    engine.cancel(instance)
    workflows.drain()
    assert bank.refunded == [10, 30, 20, 10, 10]


def test_an_item_is_known_by_its_value_when_the_list_has_been_corrected(flow, workflows):
    bank = Bank(3)
    instance = paying(flow, bank, [1, 2, 3])
    engine.retry(incident(instance), variables={"items": [4, 2]})
    assert bank.paid == [1, 2, 4]
    assert len(set(bank.keys)) == 4
    assert fresh(instance).variables["results"] == [40, 20]


def test_a_result_is_mapped_once(flow, workflows):
    bank = Bank(2)
    each = ForEach("items", result="amount + 1")
    step = flow.step(lambda ctx: {"amount": bank.pay(ctx)}, id="pay", for_each=each)

    async def main(ctx):
        ctx.set(results=(await ctx.ask(step)).results)

    instance = start(flow, main, variables={"items": [1, 2]})
    bank.declined.clear()
    engine.retry(incident(instance))
    assert fresh(instance).variables["results"] == [11, 21]


def test_a_for_each_that_the_error_of_another_call_withdrew_goes_on_too(flow, workflows):
    bank = Bank(9)
    other = flow.step(bank.pay, id="other", for_each=ForEach("[9]"), background=True)

    @flow.step(for_each=ForEach("[1, 2]"))
    def pay(ctx):
        if ctx.variables["item"] == 2 and bank.declined:
            raise RetryLater("PT1H")
        return bank.pay(ctx)

    async def main(ctx):
        await ctx.all([ctx.ask(pay), ctx.ask(other)])

    instance = start(flow, main)
    workflows.drain()
    assert bank.paid == [1]
    bank.declined.clear()
    engine.retry(incident(instance))
    workflows.drain()
    assert sorted(bank.paid) == [1, 2, 9]
    assert fresh(instance).status == "completed"


def test_an_item_whose_first_attempt_left_doubt_is_compensated_once(flow, workflows):
    class SlowBank(Bank):
        def pay(self, ctx):
            if ctx.variables["item"] == 1 and self.declined:
                raise TimeoutError
            return super().pay(ctx)

    bank = SlowBank(2)
    options = {"background": True, "retry": Retry(5, backoff="PT1H")}
    instance = paying(flow, bank, [1, 2], ForEach("items"), **options)
    workflows.drain()
    bank.declined.clear()
    engine.retry(incident(instance))
    workflows.drain()
    engine.cancel(instance)
    workflows.drain()
    assert sorted(bank.refunded) == [10, 20]


def test_a_redrive_runs_only_the_items_that_had_not_finished(flow, workflows):
    paid = []

    each = ForEach("[1, 2]", concurrency=1)

    @flow.step(background=True, retry=Retry(1), on_failure="fail", for_each=each)
    def pay(ctx):
        paid.append(ctx.variables["item"])
        if paid == [1, 2]:
            raise OSError("Down.")

    async def main(ctx):
        await ctx.ask(pay)

    instance = start(flow, main)
    workflows.drain()
    successor = engine.redrive(instance)
    workflows.drain()
    assert fresh(successor).status == "completed"
    assert paid == [1, 2, 2]


def test_a_retry_from_the_call_runs_every_item_anew(flow, workflows):
    bank = Bank(2)
    instance = paying(flow, bank, [1, 2])
    bank.declined.clear()
    engine.retry(incident(instance), from_call=1)
    assert bank.paid == [1, 1, 2]
    assert len(set(bank.keys)) == 4


def test_an_item_is_known_whatever_the_order_of_its_keys(flow):
    bank = Bank(2)

    def pay(ctx):
        if (number := ctx.variables["item"]["number"]) in bank.declined:
            raise StepError("declined")
        bank.paid.append(number)

    items = [{"number": 1, "to": "a"}, {"number": 2, "to": "b"}]
    instance = asking(flow, flow.step(pay, for_each=ForEach("items")), items=items)
    bank.declined.clear()
    # PostgreSQL and MySQL reorder the keys like this by themselves.
    reordered = [{"to": "a", "number": 1}, {"to": "c", "number": 2}]
    engine.retry(incident(instance), variables={"items": reordered})
    assert bank.paid == [1, 2]


def test_an_item_whose_result_could_not_be_mapped_does_not_run_again(flow):
    bank = Bank(2)
    step = flow.step(
        lambda ctx: {"amount": bank.pay(ctx)},
        id="pay",
        for_each=ForEach("[1, 2]", result="amount + fee"),
    )
    instance = asking(flow, step)
    bank.declined.clear()
    engine.retry(incident(instance), variables={"fee": 1})
    assert bank.paid == [1, 2]
    assert fresh(instance).variables["results"] == [11, 21]


def test_a_child_whose_outputs_could_not_be_read_does_not_run_again(flow, workflows):
    bank = Bank(2)

    def pay(ctx):
        if ctx.variables["item"] in bank.declined:
            raise OSError("Down.")
        return bank.pay(ctx)

    child = Workflow("payment", replace=True)
    child.begin.then(child.step(pay, into="paid", on_failure="fail"))
    call = flow.call(
        "call",
        child,
        inputs={"item": "item"},
        outputs={"share": "paid // (item - 1)"},
        for_each=ForEach("[1, 2]"),
    )
    instance = asking(flow, call)
    bank.declined.clear()
    engine.retry(incident(instance))
    assert bank.paid == [1, 2]
    assert "Outputs read the finished child" in incident(instance).message


@pytest.mark.parametrize("background", [False, True])
def test_a_quorum_reads_the_branch_variables_of_an_item_that_had_finished(
    flow, workflows, background
):
    bank = Bank(2)

    def pay(ctx):
        ctx.locals["is_paid"] = True
        return bank.pay(ctx)

    each = ForEach("[1, 2, 3]", until=Quorum(2, when="defined(is_paid)"), concurrency=1)
    instance = asking(flow, flow.step(pay, for_each=each, background=background))
    workflows.drain()
    bank.declined.clear()
    engine.retry(incident(instance))
    workflows.drain()
    assert fresh(instance).variables["results"] == [10, 20]


def test_an_item_that_an_operator_dropped_stays_dropped(flow):
    class BrokenBank(Bank):
        def pay(self, ctx):
            if not self.keys:
                self.keys.append(ctx.idempotency_key)
                raise OSError("Down.")
            return super().pay(ctx)

    bank = BrokenBank(2, 3)
    instance = paying(flow, bank, [1, 2, 3])
    engine.cancel_branch(incident(instance))
    for item in (2, 3):
        bank.declined.remove(item)
        engine.retry(incident(instance))
    assert bank.paid == [2, 3]
    assert fresh(instance).variables["results"] == [20, 30]


def test_an_item_that_left_doubt_is_compensated_once_though_the_call_fails_again(flow, workflows):
    class SlowBank(Bank):
        is_slow = True
        has_seen_the_first = False

        def pay(self, ctx):
            self.has_seen_the_first |= ctx.variables["item"] == 1
            if not self.has_seen_the_first:  # Jobs that are due together come in any order.
                raise OSError("Not yet.")
            if ctx.variables["item"] == 1 and self.is_slow:
                raise TimeoutError
            return super().pay(ctx)

    bank = SlowBank(2)
    options = {"background": True, "retry": Retry(5, backoff="PT1H")}
    instance = paying(flow, bank, [1, 2], ForEach("items"), **options)
    workflows.advance(hours=1)
    bank.is_slow = bank.has_seen_the_first = False
    engine.retry(incident(instance))
    workflows.advance(hours=1)
    engine.cancel(instance)
    workflows.drain()
    assert bank.refunded == [10]
