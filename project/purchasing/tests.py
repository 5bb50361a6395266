import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import time_machine
from django.contrib.auth.models import Permission, User
from django.core.files.uploadedfile import SimpleUploadedFile

from orchestra import engine
from orchestra.models import Task
from orchestra.testing import Driver
from project.purchasing.models import ApprovalLevel, Employee, Line, Payment, Purchase, Supplier

pytestmark = pytest.mark.django_db
FRIDAY_NOON = datetime(2030, 3, 1, 11, tzinfo=UTC)  # In Berlin.


@pytest.fixture
def workflows():
    with time_machine.travel(FRIDAY_NOON), Driver() as driver:
        yield driver


@pytest.fixture(autouse=True)
def company(settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path
    names = ("employee", "lead", "head", "finance", "chief")
    people = {name: User.objects.create(username=name) for name in names}
    for name, manager in (("employee", "lead"), ("lead", "head"), ("finance", "chief")):
        Employee.objects.create(user=people[name], manager=people[manager])
    ApprovalLevel.objects.create(from_total=0)
    ApprovalLevel.objects.create(from_total=1000, approver=people["finance"])


def user(name):
    return User.objects.get(username=name)


def buy(price, name="employee"):
    supplier = Supplier.objects.create(name="Desks", email="orders@example.com")
    purchase = Purchase.objects.create(requester=user(name), title="Desks", supplier=supplier)
    instance = engine.start("purchase", subject=purchase, by=user(name))
    answer(name, lines=[{"item": "Desk", "quantity": 2, "price": price}])
    return instance


def answer(name, outcome=None, **data):
    task = Task.objects.actionable_by(user(name)).get()
    engine.complete(task, outcome, data=data, by=user(name))


def holder():
    return Task.objects.open().get().assignee.username


def link_in(mail):
    return re.search(r"http://\S+?(/inbox/\S+)", mail.body)[1]


def accept(client, mail):
    document = SimpleUploadedFile("confirmation.pdf", b"%PDF")
    return client.post(link_in(mail), {"outcome": "accept", "document": document})


def test_it_goes_up_the_levels_that_its_total_reaches_and_then_to_the_supplier(
    workflows, client, mailoutbox
):
    instance = buy(600)
    answer("lead", "approve")
    answer("finance", "approve")
    workflows.drain()
    [mail] = mailoutbox
    assert "2 x Desk: €1,200.00" in mail.body
    assert "€1,200.00" in client.get(link_in(mail)).text
    assert "Attach your confirmation" in client.post(link_in(mail), {"outcome": "accept"}).text
    accept(client, mail)
    instance.refresh_from_db()
    assert instance.end_node == "ordered"
    assert instance.variables["confirmation"]["document"].endswith("/confirmation.pdf")
    assert str(Payment.objects.get()) == "€1,200.00 to Desks"


def test_another_supplier_needs_another_approval_and_gets_the_only_good_link(
    workflows, client, mailoutbox
):
    buy(10)
    answer("lead", "approve")
    workflows.drain()
    Purchase.objects.update(supplier=Supplier.objects.create(name="Tables", email="t@example.com"))
    assert accept(client, mailoutbox[0]).status_code == 410
    workflows.drain()
    answer("lead", "approve")
    workflows.drain()
    assert [mail.to for mail in mailoutbox] == [["orders@example.com"], ["t@example.com"]]
    accept(client, mailoutbox[1])
    assert str(Payment.objects.get()) == "€20.00 to Tables"


def test_edited_items_are_added_up_and_routed_again(workflows):
    buy(10)
    Line.objects.update(price=700)
    workflows.drain()
    answer("lead", "approve")
    assert holder() == "finance"


def test_an_approver_may_ask_one_more_person():
    engine.add_approver(buy(10).tasks.open().get(), user("head"), by=user("lead"))
    answer("lead", "approve")
    assert holder() == "head"


@pytest.mark.parametrize("price", [10, 600])
def test_someone_with_no_manager_asks_finance_and_may_wait(workflows, price):
    instance = buy(price, "chief")
    workflows.advance(days=5)
    assert holder() == "finance"
    assert not instance.incidents.exists()


def test_a_small_one_needs_only_the_manager(workflows):
    instance = buy(10)
    answer("lead", "approve")
    workflows.drain()
    workflows.assert_waiting_at(instance, "confirm")


def test_an_approver_does_not_approve_their_own(workflows):
    buy(600, "finance")
    assert holder() == "chief"


def test_after_two_working_days_it_goes_to_the_approvers_manager(workflows):
    buy(600)
    workflows.advance(days=3, hours=23)
    assert holder() == "lead"
    workflows.advance(hours=1)
    assert holder() == "head"


def test_a_dearer_revision_is_approved_afresh_at_its_new_levels(workflows):
    instance = buy(10)
    answer("lead", "send_back", comment="Get better ones")
    answer("employee", title="Better desks", supplier=instance.subject.supplier_id)
    answer("employee", lines=[{"id": instance.subject.lines.get().pk, "price": 700}])
    assert Purchase.objects.get().total == Decimal(1400)
    answer("lead", "approve")
    assert holder() == "finance"


def test_a_supplier_who_stays_silent_sends_it_back_to_the_requester(workflows):
    instance = buy(10)
    answer("lead", "approve")
    workflows.advance(days=7)
    workflows.assert_waiting_at(instance, "revise")


def test_the_list_filters_by_stage_and_shows_others_only_to_finance(workflows, client):
    buy(10)
    answer("lead", "reject", comment="No")
    buy(20)
    user("finance").user_permissions.add(Permission.objects.get(codename="view_purchase"))
    User.objects.filter(username="finance").update(is_staff=True)
    client.force_login(user("finance"))
    page = client.get("/purchases/?stage=In+approval").text
    assert "€40.00" in page
    assert "€20.00" not in page
    assert "Desk" in client.get(re.search(r'"(/admin/purchasing/\S+)"', page)[1]).text
    client.force_login(user("lead"))
    assert "Desks" not in client.get("/purchases/").text
