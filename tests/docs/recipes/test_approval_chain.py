from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import time_machine

from orchestra.testing import Driver
from project.purchasing.models import ApprovalLevel, Employee, Purchase, Supplier
from tests.factories import people
from tests.helpers import decide, fresh, incident, tasks_of

pytestmark = pytest.mark.django_db
FRIDAY = datetime(2030, 1, 4, 15, tzinfo=ZoneInfo("Europe/Berlin"))


@pytest.fixture
def workflows():
    with time_machine.travel(FRIDAY, tick=False), Driver() as driver:
        yield driver


@pytest.fixture
def actions(page, workflows):
    page.run("purchasing/workflows.py")
    return page.run("purchasing/actions.py")


@pytest.fixture
def staff():
    buyer, lead, director, head = people("buyer lead director head")
    ApprovalLevel.objects.create(from_total=100, approver=lead)
    ApprovalLevel.objects.create(from_total=1000, approver=director)
    return buyer, lead, director, head


def purchase(requester, total=5000):
    supplier = Supplier.objects.create(name="Supplier")
    return Purchase.objects.create(requester=requester, supplier=supplier, total=total)


def test_a_late_task_goes_to_the_manager_and_the_chain_goes_on(page, actions, staff, workflows):
    buyer, lead, director, head = staff
    Employee.objects.create(user=lead, manager=head)
    instance = actions.submit(purchase(buyer))
    assert tasks_of(lead)[0].due_at == FRIDAY.replace(day=8)
    assert tasks_of(director) == []
    workflows.advance(days=4)
    assert tasks_of(lead) == []
    actions.approve(tasks_of(head)[0], head)
    actions.approve(tasks_of(director)[0], director)
    assert fresh(instance).end_node == "approved"
    page.assert_every_block_ran()


def test_the_first_rejection_ends_it(actions, staff):
    buyer, lead, director, _ = staff
    instance = actions.submit(purchase(buyer))
    decide(lead, "reject")
    assert fresh(instance).end_node == "rejected"
    assert tasks_of(director) == []


def test_with_no_manager_the_task_stays_beside_an_incident(actions, staff, workflows):
    buyer, lead, _, _ = staff
    instance = actions.submit(purchase(buyer))
    workflows.advance(days=4)
    assert incident(instance).node.startswith("approval")
    assert len(tasks_of(lead)) == 1


def test_a_manager_who_is_also_an_approver_has_one_vote(actions, staff, workflows):
    buyer, lead, director, _ = staff
    Employee.objects.create(user=lead, manager=director)
    instance = actions.submit(purchase(buyer))
    workflows.advance(days=4)
    decide(director, "approve")
    assert tasks_of(director) == []
    assert fresh(instance).status == "running"
    decide(lead, "approve")
    assert fresh(instance).end_node == "approved"


def test_nothing_is_approved_by_its_requester_or_by_nobody(actions, staff):
    buyer, lead, _, _ = staff
    for unapprovable in (purchase(lead), purchase(buyer, total=1)):
        instance = actions.submit(unapprovable)
        assert incident(instance).node == "approval"
        assert not instance.tasks.exists()
