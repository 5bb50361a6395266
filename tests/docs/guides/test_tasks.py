from datetime import timedelta

import pytest
from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone

from orchestra import Workflow, engine
from project.expenses.models import Expense
from tests.factories import ExpenseFactory, UserFactory, people
from tests.helpers import fresh, tasks_of

pytestmark = pytest.mark.django_db


def test_another_manager_reviews_the_claim_and_a_leavers_tasks_move(page, workflows, capsys):
    owner, manager, leaver = people("owner manager leaver", groups=["managers"])
    flow = Workflow("expense", subject=Expense)
    form = page.run("class ReviewForm", forms=forms).ReviewForm
    flow.begin.then(page.run("review = flow.task", flow=flow, ReviewForm=form).review)

    def submit(owner):
        expense = ExpenseFactory(owner=owner)
        return engine.start(flow, subject=expense, variables={"total": 80}).tasks.get()

    task = submit(owner)
    assert (tasks_of(owner), tasks_of(manager)) == ([], [task])
    assert task.choices == [("approve", "Pay it"), ("reject", "Turn it down")]
    assert task.due_at == timezone.now() + timedelta(days=2)
    engine.claim(task, by=leaver)
    assert tasks_of(manager) == []
    workflows.advance(hours=4, minutes=1)
    with pytest.raises(ValidationError, match="Say why"):
        engine.complete(task, "reject", by=manager)
    page.run("from orchestra import engine", manager=manager)
    assert fresh(task).seen.description == "Check the receipt against the total of 80."
    assert fresh(task.instance).variables["comment"] == "There is no receipt."

    anothers, their_own = submit(owner), submit(manager)
    engine.claim(anothers, by=leaver)
    engine.claim(their_own, by=leaver)
    operator = UserFactory(permissions=["reassign_task"])
    names = {"engine": engine, "leaver": leaver, "successor": manager, "operator": operator}
    report = page.run("engine.hand_over", **names).report
    assert (list(report.handed), list(report.refused)) == ([anothers], [their_own])
    assert report.refused[their_own] in capsys.readouterr().out
    page.assert_every_block_ran()
