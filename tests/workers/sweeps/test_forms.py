"""A task whose form can no longer be filled in does not wait in silence."""

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.models.signals import post_init
from django.test.utils import CaptureQueriesContext

from orchestra import ForEach, Workflow, engine
from orchestra.models import Incident, Instance, Task
from orchestra.workers.sweeps import SWEEPS, runner
from project.expenses.forms import ExpenseForm
from project.expenses.models import Expense
from tests.factories import ExpenseFactory
from tests.helpers import fresh, incident, writes_nothing
from tests.races.tools import Racer, uncommitted

pytestmark = pytest.mark.django_db


def sweep():
    return runner.run(SWEEPS["stalled"])


@pytest.fixture
def start():
    flow = Workflow("w", subject=Expense)
    flow.begin.then(flow.task("edit", form=ExpenseForm), flow.task("look"))
    return lambda: engine.start(flow, subject=ExpenseFactory())


def test_a_deleted_subject_is_an_incident_that_is_retried_once_it_is_back(start, user):
    instance, other = start(), start()
    expense = Expense.objects.get(pk=instance.subject_id)
    Expense.objects.filter(pk=expense.pk).delete()
    assert sweep().changed == 1
    assert sweep().changed == 0
    found = Incident.objects.get()
    assert found.instance == instance
    assert found.node == "edit"
    assert found.kind == "stalled"
    assert found.message == "The subject of the task 'edit' has been deleted."
    assert [i.tasks.actionable_by(user).count() for i in (instance, other)] == [1, 2]

    expense.save()
    engine.retry(incident(instance))
    with writes_nothing():
        sweep()
    task = instance.tasks.open().get(node="edit")
    engine.complete(task, data={"purpose": "Back", "total": 5}, by=user)
    assert fresh(expense).purpose == "Back"


def test_the_search_takes_a_fixed_number_of_queries(start):
    counts = []
    for more in (1, 20):
        for _ in range(more):
            start()
        sweep()
        with CaptureQueriesContext(connection) as queries:
            sweep()
        counts.append(len(queries))
    assert counts[0] == counts[1]


@pytest.mark.django_db(transaction=True)
def test_a_subject_that_is_restored_during_the_sweep_keeps_its_task(start):
    instance = start()
    expense, _ = Expense.objects.get(), sweep()  # Later sweeps read before they first write.
    Expense.objects.all().delete()
    with uncommitted(lambda: (expense.save(), engine.set_variables(instance, {"back": True}))):
        racer = Racer(sweep).until_blocked()
    assert racer.outcome().changed == 0
    assert racer.outcome().failed == 0
    assert Task.objects.open().count() == 2


def test_a_form_that_left_the_code_fails_the_doctor_and_keeps_its_task(start, capsys):
    start()
    Workflow("w", replace=True)
    with writes_nothing():  # The sweep may be the one with old code, halfway through a deploy.
        sweep()
    with pytest.raises(CommandError):
        call_command("orchestra_doctor")
    assert "flow.handler('edit', role='form')" in "".join(capsys.readouterr())


def test_a_subject_that_cannot_be_looked_up_hides_no_other(start):
    odd, bereft = start(), start()
    Instance.objects.filter(pk=odd.pk).update(subject_id="from before the keys were numbers")
    Expense.objects.filter(pk=bereft.subject_id).delete()
    tally = sweep()
    assert tally.changed == 1
    assert tally.failed == 1
    assert str(odd.pk) in tally.error
    assert Incident.objects.get().instance == bereft


def test_each_task_of_a_for_each_is_loaded_a_fixed_number_of_times():
    flow = Workflow("w", subject=Expense)
    flow.begin.then(flow.task("edit", form=ExpenseForm, for_each=ForEach(lambda ctx: range(30))))
    engine.start(flow, subject=ExpenseFactory())
    Expense.objects.all().delete()
    loaded = []
    post_init.connect(count := lambda instance, **_: loaded.append(instance.pk), sender=Task)
    sweep()
    post_init.disconnect(count, sender=Task)
    assert Incident.objects.count() == 30
    assert len(loaded) <= 30 * 5
