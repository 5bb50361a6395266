from datetime import date, datetime
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import pytest
import time_machine
from django.core.exceptions import PermissionDenied

from orchestra import Calendar, Workflow, engine
from orchestra.exceptions import Changed
from project.purchasing.forms import PurchaseForm
from project.purchasing.models import Purchase, Supplier
from tests.factories import people
from tests.helpers import decide, fresh, tasks_of, waiting

pytestmark = pytest.mark.django_db
BERLIN = ZoneInfo("Europe/Berlin")


def test_each_example_does_what_the_page_says(page, workflows, capsys):
    requester, manager, director = people("requester manager director")
    supplier = Supplier.objects.create(name="Acme")

    def submit(flow):
        purchase = Purchase.objects.create(
            requester=requester, supplier=supplier, title="Desk", total=600
        )
        return engine.start(flow, subject=purchase, by=requester)

    names = {"Purchase": Purchase, "manager_of": {requester: manager}.get, "director": director}
    flow = page.run("from orchestra import Workflow", **names).flow
    ask_in_turn(submit(flow), requester, manager, director)
    refuse_a_stale_answer(page, submit(flow), manager, capsys)
    send_back(page, submit, requester, manager, director)
    pay_what_was_approved(page, submit, manager, workflows)
    stand_in(page, submit(flow), manager)
    count_working_time(page)
    page.assert_every_block_ran()


def ask_in_turn(instance, requester, manager, director):
    with pytest.raises(PermissionDenied):
        engine.complete(instance.tasks.get(), "approve", by=requester)
    assert tasks_of(director) == []
    decide(manager, "approve")
    decide(director, "approve")
    assert fresh(instance).end_node == "approved"


def refuse_a_stale_answer(page, instance, manager, capsys):
    task = instance.tasks.get()
    shown = task.revision
    Purchase.objects.update(total=60_000)
    page.run("try:", engine=engine, Changed=Changed, task=task, shown=shown, user=manager)
    assert "Total 600.00 60000.00\n" in capsys.readouterr().out.replace(",", "")
    assert tasks_of(manager) == [task]
    engine.cancel(instance)


def send_back(page, submit, requester, manager, director):
    flow = Workflow("corrected", subject=Purchase, start_form=PurchaseForm)
    names = {"flow": flow, "approvers": [manager.pk, director.pk], "PurchaseForm": PurchaseForm}
    approval = flow.begin.then(page.run("send_back=True", **names).approval)
    approval.on("approve").then(flow.end("approved"))
    instance = submit(flow)
    decide(manager, "approve")
    decide(director, "send_back")
    decide(requester, title="Chair")
    assert (len(tasks_of(manager)), tasks_of(director)) == (1, [])
    assert fresh(instance).subject.title == "Chair"
    engine.cancel(instance)


def pay_what_was_approved(page, submit, manager, workflows):
    flow, bank = Workflow("watched", subject=Purchase, facts=["total"]), Mock(spec=["transfer"])
    pay = page.run("@flow.step", flow=flow, bank=bank).pay
    review = page.run("flow.scope", flow=flow, pay=pay).review
    review.begin.then(review.task("first")).then(review.task("second"))
    instance = submit(flow)
    decide(manager)
    Purchase.objects.update(total=700)
    workflows.advance(minutes=1)
    assert waiting(instance) == ["first"]
    decide(manager)
    decide(manager)
    Purchase.objects.update(total=60_000)
    workflows.drain()
    assert bank.transfer.call_args.args == (700,)


def stand_in(page, instance, manager):
    [deputy] = people("deputy")
    with time_machine.travel(datetime(2027, 8, 1, 12, tzinfo=BERLIN), tick=False) as clock:
        page.run("engine.delegate", engine=engine, date=date, manager=manager, deputy=deputy)
        for day, may_act in [(1, False), (2, True), (13, True), (14, False)]:
            clock.move_to(datetime(2027, 8, day, 12, tzinfo=BERLIN))
            assert bool(tasks_of(deputy)) == may_act
            assert tasks_of(manager) == [instance.tasks.get()]


def count_working_time(page):
    flow = Workflow("office")
    flow.begin.then(page.run("office = ", Calendar=Calendar, date=date, flow=flow).review)
    friday, tuesday = (datetime(2027, 3, day, 15, tzinfo=BERLIN) for day in (5, 9))
    with time_machine.travel(friday, tick=False):
        assert engine.start(flow).tasks.get().due_at == tuesday
