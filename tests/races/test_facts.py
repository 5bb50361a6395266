"""An edit of the subject against an answer, and two forms on one subject."""

import pytest
from django import forms

from orchestra import Workflow, engine
from orchestra.engine.verbs import links
from orchestra.exceptions import Changed
from tests.contracts import ContractForm, approval_of, edit, start
from tests.helpers import fresh, status, token_at, waiting
from tests.races.tools import both_orders, race
from tests.testapp.models import Contract

pytestmark = pytest.mark.django_db(transaction=True)


@both_orders
def test_an_edit_races_an_approval(user, manager, order):
    approval_of([manager], start_form=ContractForm)
    instance = start(user)
    task = instance.tasks.get()
    contract, shown = instance.subject, task.revision
    first, second = race(
        lambda: edit(contract, amount=60_000),
        lambda: engine.complete(task.pk, "approve", revision=shown, by=manager),
        order,
    )
    assert first is None
    if order == 1:
        assert type(second) is Changed
        assert status(instance) == "running"
    else:
        assert fresh(instance).variables["paid"] == 600
    assert fresh(contract).amount == 60_000


@both_orders
def test_a_save_races_the_last_answer_of_a_watched_review(order):
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    review = flow.begin.then(flow.task("review"))
    review.on_change().then(flow.wait("again"))
    review.then(flow.step(lambda ctx: {"paid": ctx.seen["amount"]}, id="pay"))
    instance = start()
    contract, task = instance.subject, instance.tasks.get()
    contract.amount = 60_000
    race(contract.save, lambda: engine.complete(task.pk, by=engine.SYSTEM), order)
    expected = (["again"], {}) if order == 1 else ([], {"paid": 600})
    assert (waiting(instance), fresh(instance).variables) == expected


@both_orders
@pytest.mark.parametrize("sends_a_revision", [True, False])
def test_two_parallel_forms_on_one_subject(order, sends_a_revision):
    form = forms.modelform_factory(Contract, fields=["amount", "terms"])
    flow = Workflow("contract", subject=Contract)
    flow.begin.then(*(flow.task(id, form=form) for id in ("finance", "legal")))
    finance, legal = start().tasks.order_by("node")

    def answer(task, **data):
        shown = task.revision if sends_a_revision else None
        return lambda: engine.complete(task.pk, data=data, revision=shown, by=engine.SYSTEM)

    first, second = race(answer(finance, amount=5), answer(legal, terms="Net 30"), order)
    assert first is None
    stored = Contract.objects.values_list("amount", "terms").get()
    if sends_a_revision:
        assert type(second) is Changed
        assert stored == ((5, "") if order == 1 else (600, "Net 30"))
    else:
        assert stored == (5, "Net 30")


@both_orders
def test_an_edit_races_a_signed_link(order):
    flow = Workflow("contract", subject=Contract, facts=["amount"])
    flow.begin.then(flow.wait("confirm"))
    instance = start()
    contract = instance.subject
    key = engine.link(token_at(instance, "confirm")).split("/")[-2]
    token = links.follow(key)
    race(lambda: edit(contract, amount=5), lambda: links.answer(token, key, None), order)
    assert status(instance) == ("running" if order == 1 else "completed")


def test_an_edit_races_a_form_on_a_childs_own_subject():
    part = Contract.objects.create()
    child = Workflow("part", subject=Contract)
    child.begin.then(child.task("edit", form=forms.modelform_factory(Contract, fields=["amount"])))
    flow = Workflow("contract", subject=Contract)
    flow.begin.then(flow.call("call", child, subject=lambda ctx: part))
    task = start().children.get().tasks.get()
    sent = {"data": {"amount": 600}, "revision": task.revision, "by": engine.SYSTEM}
    _, answer = race(lambda: edit(part, amount=5), lambda: engine.complete(task.pk, **sent), 1)
    assert (type(answer), fresh(part).amount) == (Changed, 5)
