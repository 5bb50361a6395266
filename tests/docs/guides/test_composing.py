import pytest
from django import forms

from orchestra import Workflow, engine
from tests.factories import people
from tests.helpers import complete, fresh, waiting

pytestmark = pytest.mark.django_db


class TrackingForm(forms.Form):
    tracking_number = forms.CharField()


def test_every_block(page, workflows):
    people("clerk", groups=["legal", "finance", "security"])
    a_join(page)
    a_quorum(page)
    a_scope(page, workflows)
    a_vote_of_the_board(page)
    a_child(page, workflows)
    page.assert_every_block_ran()


def define(page, title, **given):
    flow = Workflow("w", replace=True)
    page.run(title, flow=flow, **given)
    return flow


def a_join(page):
    instance = engine.start(define(page, "legal ="))
    assert waiting(instance) == ["finance", "legal"]
    complete(instance, "legal")
    assert waiting(instance) == ["both", "finance"]
    complete(instance, "finance")
    assert waiting(instance) == ["sign"]


def a_quorum(page):
    flow = define(page, "import Quorum")
    for outcome, end in [("approve", "accepted"), ("reject", "declined")]:
        instance = engine.start(flow)
        complete(instance, "security", outcome)
        complete(instance, "legal", outcome)
        assert (fresh(instance).end_node, fresh(instance).variables["votes"]) == (
            end,
            [outcome] * 2,
        )
        assert instance.tasks.get(node="finance").status == "cancelled"


def a_scope(page, workflows):
    flow = define(page, "flow.scope")
    prompt, late = engine.start(flow), engine.start(flow)
    for instance, node in [(prompt, "legal"), (prompt, "finance"), (late, "legal")]:
        complete(instance, node)
    workflows.advance(days=5)
    assert (waiting(prompt), fresh(late).end_node) == (["sign"], "too_late")


def a_vote_of_the_board(page):
    ann, bob, cat = board = people("ann bob cat")
    flow = define(page, "import ForEach")
    instance = engine.start(flow, variables={"directors": [one.pk for one in board]})
    for director in (cat, ann):
        task = instance.tasks.actionable_by(director).get()
        engine.complete(task, "approve", by=director)
    assert fresh(instance).end_node == "granted"
    assert [vote["by"] for vote in fresh(instance).variables["votes"]] == [ann.pk, cat.pk]
    assert not instance.tasks.actionable_by(bob)


def a_child(page, workflows):
    flow = define(page, "shipping =", Workflow=Workflow, TrackingForm=TrackingForm)
    shipped, dropped = (engine.start(flow, variables={"address": "home"}) for _ in range(2))
    assert shipped.children.get().variables == {"to": "home"}
    complete(shipped.children.get(), "pack", tracking_number="T1")
    assert fresh(shipped).variables == {"address": "home", "parcel": "T1"}
    engine.cancel(dropped.children.get())
    workflows.drain()
    assert (fresh(shipped).end_node, fresh(dropped).end_node) == ("shipped", "not_shipped")
