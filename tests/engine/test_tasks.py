from datetime import date
from decimal import Decimal

import pytest
from django import forms
from django.contrib.auth.models import Group
from django.core.exceptions import PermissionDenied, ValidationError
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.http import QueryDict

from orchestra import Workflow, engine
from orchestra.checks import check_workflows
from orchestra.exceptions import Conflict
from orchestra.models import Task
from project.expenses.forms import ExpenseForm
from project.expenses.models import Expense
from tests.factories import ExpenseFactory, UserFactory
from tests.helpers import DAY, HOUR, fresh, incident, token_at, writes_nothing
from tests.races.tools import both_orders, race

pytestmark = pytest.mark.django_db


class Answers(forms.Form):
    day = forms.DateField()
    price = forms.DecimalField(required=False)
    teams = forms.ModelMultipleChoiceField(Group.objects.all(), required=False)
    scan = forms.FileField(required=False)

    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.fields["price"].required = self.outcome == "buy" and self.task.node == "t"


@pytest.fixture
def task(flow):
    flow.begin.then(flow.task("t", form=Answers, outcomes=["buy", "pass"]))
    return engine.start(flow).tasks.get()


@pytest.fixture
def editing():
    flow = Workflow("editing", subject=Expense)
    edit = flow.task("edit", form=ExpenseForm, outcomes=["approve", "reject"])
    flow.begin.then(edit).then(flow.step(lambda ctx: ctx.subject.purpose, id="read", into="seen"))
    edit.after(DAY)
    return engine.start(flow, subject=ExpenseFactory())


def upload():
    return SimpleUploadedFile("../a receipt.txt", b"paid")


def test_cleaned_data_is_the_tasks_data(task, manager):
    team = Group.objects.get().pk
    data = {"day": "2030-01-02", "price": 9.5, "teams": [team], "stray": 1}
    engine.complete(task, "buy", data=data, files={"scan": upload()}, by=manager)
    assert default_storage.open(task.data.pop("scan")).read() == b"paid"
    assert task.data == {"day": date(2030, 1, 2), "price": Decimal("9.5"), "teams": [team]}
    assert task.instance.variables["day"] == date(2030, 1, 2)


@pytest.mark.parametrize("day", ["", "soon", 5, True, {"a": 1}, ["2030-01-02"]])
def test_an_invalid_form_names_its_fields_and_writes_nothing(task, user, day):
    with writes_nothing(), pytest.raises(ValidationError) as raised:
        engine.complete(task, "pass", data={"day": day}, by=user)
    assert list(raised.value.message_dict) == ["day"]


def test_a_form_knows_its_outcome_and_starts_from_the_draft(task, user):
    assert list(engine.task_form(task, {"day": "2030-01-02"}, outcome="buy").errors) == ["price"]
    engine.save_draft(task, QueryDict("day=not yet&teams=1&teams=2"), by=user)
    assert engine.task_form(task).initial == {"day": "not yet", "teams": ["1", "2"]}
    engine.claim(task, by=user)
    with pytest.raises(PermissionDenied):
        engine.save_draft(task, {}, by=UserFactory())


def test_a_model_form_edits_the_subject_for_the_next_step(editing, user):
    answers = {"data": {"purpose": "New", "total": 5}, "files": {"receipt": upload()}}
    engine.complete(editing.tasks.get(), "approve", by=user, **answers)
    assert fresh(editing).variables["seen"] == "New"
    assert fresh(editing.subject).receipt.read() == b"paid"


def test_a_refused_completion_keeps_neither_the_edit_nor_its_file(editing, user):
    engine.suspend(editing)
    answers = {"data": {"purpose": "New", "total": 5}, "files": {"receipt": upload()}}
    with pytest.raises(Conflict):
        engine.complete(editing.tasks.get(), "approve", by=user, **answers)
    assert fresh(editing.subject).purpose == "Travel"
    assert default_storage.listdir("receipts") == ([], [])


@both_orders
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("rival", ["reject", "timeout", "cancel"])
def test_the_loser_of_a_race_leaves_no_write_of_its_form(editing, user, rival, order):
    task, timer = editing.tasks.get().pk, token_at(editing, "edit:after:1").pk

    def answer(outcome):
        return lambda: engine.complete(
            task, outcome, data={"purpose": outcome, "total": 1}, by=user
        )

    rivals = {"timeout": lambda: engine.fire(timer), "cancel": lambda: engine.cancel(editing.pk)}
    won, lost = race(answer("approve"), rivals.get(rival, answer("reject")), order)
    assert won is None
    assert type(lost) is Conflict
    expected = "approve" if order == 1 else "Travel" if rival in rivals else "reject"
    assert fresh(editing.subject).purpose == expected


def test_a_claim_lapses_and_an_assignment_does_not(flow, workflows, manager, user):
    flow.begin.then(flow.task("t", groups=["managers"], claim_timeout=HOUR))
    task = engine.start(flow).tasks.get()
    workflows.advance(minutes=50)
    engine.claim(task, by=manager)
    workflows.advance(minutes=59)
    assert fresh(task).assignee == manager
    workflows.advance(minutes=1)
    assert fresh(task).status == "open"
    assert fresh(task).assignee is None
    engine.claim(task, by=manager)
    engine.assign(task, user, by=manager)
    workflows.advance(days=1)
    assert list(Task.objects.actionable_by(user)) == [task]


def test_a_task_whose_people_have_gone_returns_to_its_pool_then_opens_an_incident(
    flow, workflows, manager
):
    flow.begin.then(flow.task("t", groups=["managers"]))
    instance, holder = engine.start(flow), UserFactory(groups=["managers"])
    engine.claim(task := instance.tasks.get(), by=holder)
    type(holder).objects.filter(pk=holder.pk).update(is_active=False)
    workflows.drain()
    assert list(Task.objects.actionable_by(manager)) == [task]
    manager.groups.clear()
    workflows.drain()
    assert incident(instance).kind == "no_candidates"
    newcomer = UserFactory(groups=["managers"])
    engine.retry(incident(instance))
    assert Task.objects.actionable_by(newcomer).count() == 1


@pytest.mark.parametrize("form", [dict, ExpenseForm])
def test_a_form_that_cannot_work_fails_the_check(flow, form):
    flow.begin.then(flow.task("t", form=form))
    assert [error.id for error in check_workflows()] == ["orchestra.E013"]


def test_a_task_is_never_completed_without_the_form_that_its_version_had(task, user):
    new = Workflow("w", replace=True)
    new.begin.then(new.end("e"))
    with pytest.raises(Conflict, match="role='form'"):
        engine.complete(task, "pass", by=user)
