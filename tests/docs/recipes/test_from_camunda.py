import pytest

from orchestra import engine
from tests.factories import ExpenseFactory
from tests.helpers import decide, fresh, incident, tasks_of

pytestmark = pytest.mark.django_db


@pytest.fixture
def transfer(page):
    return page.stand_in("expenses.bank", "transfer").transfer


@pytest.fixture
def instance(page, transfer, manager, workflows):
    page.save("expense.bpmn")
    page.run("expenses/workflows.py")
    return engine.start("expense", subject=ExpenseFactory())


def test_the_file_runs_with_the_handler_it_asks_for(page, instance, transfer, manager, workflows):
    assert "@flow.handler('pay')" in page.shell("List the functions")
    assert tasks_of(instance.subject.owner) == []
    transfer.return_value = "payout-1"
    decide(manager, approved=True)
    workflows.drain()
    assert fresh(instance).end_node == "paid"
    assert fresh(instance).variables == {"approved": True, "payout": "payout-1"}
    page.assert_every_block_ran()


def test_an_unticked_box_rejects(instance, manager):
    decide(manager)
    assert fresh(instance).end_node == "rejected"


def test_a_failing_step_leaves_the_review_completed(instance, transfer, manager, workflows):
    transfer.side_effect = ConnectionError
    decide(manager, approved=True)
    workflows.advance(minutes=1)
    assert transfer.call_count == 3
    assert incident(instance).node == "pay"
    assert instance.tasks.get().status == "completed"
