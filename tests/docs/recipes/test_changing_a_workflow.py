import pytest
from django.core.management import CommandError

from orchestra import engine
from orchestra.definition.registry import registry
from tests.factories import ExpenseFactory, UserFactory
from tests.helpers import complete, fresh, incident

pytestmark = pytest.mark.django_db


@pytest.fixture
def bank(page, manager):
    UserFactory(groups=["finance"])
    return page.stand_in("expenses.bank", "send_cheque", "transfer")


@pytest.fixture
def old(page, bank, workflows):
    page.run("as it is deployed")
    return start()


def start():
    return engine.start("expense", subject=ExpenseFactory())


def deploy(page):
    registry.clear()
    page.run("after the change")


def test_old_claims_keep_their_version(page, bank, old, workflows):
    deploy(page)
    new = start()
    complete(old, "review")
    complete(new, "first_review")
    workflows.drain()
    workflows.assert_path(old, "review", "send_cheque", "paid")
    workflows.assert_waiting_at(new, "audit")
    bank.send_cheque.assert_called_once()


def test_a_migrated_claim_keeps_its_task_and_is_audited(page, bank, old, workflows):
    task = old.tasks.get()
    deploy(page)
    page.shell("Before you deploy")
    page.shell("Try the migration")
    engine.complete(task, by=engine.SYSTEM)
    complete(old, "audit")
    workflows.drain()
    assert fresh(old).end_node == "paid"
    bank.transfer.assert_called_once()
    bank.send_cheque.assert_not_called()
    page.assert_every_block_ran()


def test_a_claim_at_the_removed_step_is_not_migrated(page, bank, old, workflows):
    waiting = start()
    complete(old, "review")
    deploy(page)
    with pytest.raises(CommandError, match="send_cheque"):
        page.shell("Try the migration")
    workflows.drain()
    workflows.assert_waiting_at(waiting, "first_review")
    workflows.assert_path(old, "review", "send_cheque", "paid")


def test_a_handler_that_went_too_soon_is_noticed_and_can_come_back(page, bank, old, workflows):
    deploy(page)
    registry["expense"].rebind(("send_cheque", "run"), None)
    with pytest.raises(CommandError, match="send_cheque"):
        page.shell("Before you deploy")
    complete(old, "review")
    workflows.advance(minutes=11)
    assert incident(old).kind == "deployment"
    deploy(page)
    workflows.advance(minutes=2)
    assert fresh(old).end_node == "paid"
