"""Three people's day. The one who asks has a phone with no JavaScript."""

import re

import pytest
from playwright.sync_api import expect

from orchestra import engine
from orchestra.models import Instance, Task
from project.demo import expenses, people, purchasing, stage
from project.expenses.models import Expense
from tests.browser.conftest import check_page

pytestmark = pytest.mark.slow

PHONE = {"viewport": {"width": 360, "height": 720}}
PLAIN_PHONE = {**PHONE, "java_script_enabled": False}
PDF = {"name": "quote.pdf", "mimeType": "application/pdf", "buffer": b"%PDF"}


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def go(page, name):
    page.get_by_role("link", name=name).first.click()


def sees(page, text):
    expect(page.get_by_text(text).first).to_be_visible()


def test_a_purchase_goes_from_its_requester_through_two_approvers_to_the_supplier(
    visit, mailoutbox
):
    purchasing.seed()
    asker = visit("employee", "/inbox/new/", **PLAIN_PHONE)
    go(asker, re.compile("^Purchase$"))
    asker.get_by_label("What for").fill("Desks")
    asker.get_by_label("Supplier:").select_option(label="Office Supplies")
    asker.get_by_label("quote").set_input_files(PDF)
    press(asker, "Go on to the items")
    press(asker, "Add a row")
    for row, line in ((0, ("Desk", "4", "400")), (2, ("Lamp" * 25, "1", "50"))):
        for label, value in zip(("Item", "Quantity", "Price"), line, strict=True):
            asker.get_by_role("group").nth(row).get_by_label(label).fill(value)
    press(asker, "Save a draft")
    press(asker, "Done")
    go(asker, "My requests")
    sees(asker, "Waiting for Engineering Manager")

    manager = visit("manager", "/inbox/", **PHONE)
    go(manager, "Desks (€1,650.00)")
    expect(manager.get_by_role("cell", name="€50.00")).to_be_visible()
    assert manager.evaluate("document.documentElement.scrollWidth <= innerWidth")
    with manager.expect_download() as download:
        go(manager, "quote.pdf")
    assert download.value.path().read_bytes() == b"%PDF"
    manager.get_by_label("Comment").fill("Three will do.")
    manager.get_by_label("Ask a question").fill("Do they adjust?")
    press(manager, "Send")
    expect(manager.get_by_label("Comment")).to_have_value("Three will do.")
    manager.get_by_label("Comment").focus()
    for key in ("Tab", "Tab", "Enter"):
        manager.keyboard.press(key)
    sees(manager, "You sent “Desks (€1,650.00)” back")

    go(asker, "Desks")
    sees(asker, "Three will do.")
    asker.get_by_label("Reply").fill("They do.")
    press(asker, "Send")
    go(asker, "Revise the request")
    press(asker, "Done")
    asker.get_by_label("Quantity").first.fill("3")
    press(asker, "Done")

    manager.reload()
    go(manager, "Desks (€1,250.00)")
    sees(manager, "Desk: Quantity")
    manager.get_by_role("button", name="Approve", exact=True).dblclick()
    sees(manager, "You approved")

    finance = visit("finance", "/inbox/stand-in/")
    finance.get_by_label("Stand-in", exact=True).fill("demo-designer")
    press(finance, "Save")
    cover = visit("designer", "/inbox/")
    go(cover, "Desks")
    press(cover, "Approve")
    sees(cover, "You approved")

    stage.work()
    [order] = [mail for mail in mailoutbox if mail.to == ["office@example.com"]]
    supplier = visit.browser.new_context(base_url=visit.site, **PHONE).new_page()
    supplier.goto(re.search(r"/inbox/links/\S+", order.body)[0])
    check_page(supplier)
    press(supplier, "Accept")
    sees(supplier, "Attach your confirmation.")
    supplier.get_by_label("Order confirmation").set_input_files(PDF | {"name": "confirmed.pdf"})
    supplier.get_by_role("button", name="Accept").dblclick()
    sees(supplier, "You accepted this at")

    go(asker, "My requests")
    go(asker, "Desks")
    sees(asker, "Product Designer, standing in for Head of Finance, approved")
    sees(asker, "Finished: Ordered")
    with asker.expect_download() as download:
        go(asker, "confirmed.pdf")
    assert download.value.path().read_bytes() == b"%PDF"


def test_a_double_click_and_back_file_one_claim_which_is_then_withdrawn(visit):
    asker = visit("employee", "/inbox/new/")
    go(asker, "Expense claim")
    for _ in range(2):
        asker.get_by_label("Purpose").fill("Hotel")
        asker.get_by_label("Total").fill("900")
        asker.get_by_role("button", name="Send the request").dblclick()
        sees(asker, "You sent “Hotel (€900.00)”")
        asker.go_back()
    assert Expense.objects.count() == 1
    go(asker, "My requests")
    go(asker, "Hotel")
    asker.get_by_text("Withdraw this request").click()
    press(asker, "Withdraw it for good")
    sees(asker, "You withdrew")


def test_a_manager_works_through_a_list(visit):
    expenses.play(lambda line: None)
    manager = visit("manager", "/inbox/")
    manager.get_by_label("Search").fill("account executive")
    manager.keyboard.press("Enter")
    expect(manager.get_by_role("listitem")).to_have_count(2)
    manager.get_by_label("All on this page").check()
    press(manager, "Approve")
    sees(manager, "You approved 2 tasks")
    go(manager, "Show them all")
    go(manager, "Design conference")
    manager.get_by_label("Then open my next task").check()
    press(manager, "Approve")
    sees(manager, "Training course")
    press(manager, "Hand it to a colleague")
    manager.get_by_label("Colleague").fill("demo-sales-manager")
    press(manager, "Hand it over")
    sees(manager, "to Sales Manager")
    go(manager, "Decided")
    sees(manager, "Dinner with a customer")


@pytest.mark.parametrize("window", [{}, PHONE], ids=["desktop", "phone"])
def test_every_page_fits_and_has_no_serious_accessibility_fault(visit, window):
    purchasing.play(lambda line: None)
    expenses.play(lambda line: None)
    employee = people.get("employee")
    engine.delegate(people.get("manager"), employee, by=engine.SYSTEM)
    revise = Task.objects.open().get(node="revise")
    engine.complete(
        revise,
        data={"title": "Keyboard", "supplier": revise.instance.subject.supplier_id},
        by=employee,
    )
    paths = ["", "decided/", "requests/", "new/", "new/purchase/", "stand-in/", "nothing/"]
    tasks = {task.node: task for task in Task.objects.actionable_by(employee)}
    paths += [f"tasks/{task.pk}/" for task in (*tasks.values(), revise)]
    paths += [f"tasks/{tasks['items'].pk}/hand-over/"]
    paths += [f"requests/{one.pk}/" for one in Instance.objects.live().filter(started_by=employee)]
    page = visit("employee", "/purchases/", **window)
    check_page(page)
    for path in paths:
        page.goto(f"/inbox/{path}")
        check_page(page)
