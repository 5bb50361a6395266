from playwright.sync_api import expect

from project.demo import stage
from project.expenses.models import Expense

PHONE = {"viewport": {"width": 360, "height": 720}, "java_script_enabled": False}


def test_an_expense_is_filed_sent_back_corrected_and_approved(visit):
    employee, manager = visit("employee", "/expenses/new/", **PHONE), visit("manager", "/inbox/")
    employee.get_by_label("Purpose").fill("Hotel")
    employee.get_by_label("Total").fill("900")
    employee.get_by_role("button", name="File it").click()
    expect(employee.get_by_text("Waiting for managers")).to_be_visible()

    manager.reload()
    manager.get_by_role("link", name="Hotel").click()
    manager.get_by_label("Comment").fill("Leave out the minibar, and add the receipt.")
    manager.keyboard.press("Tab")
    manager.keyboard.press("Tab")
    manager.keyboard.press("Enter")
    expect(manager.get_by_text("Nothing is waiting")).to_be_visible()

    employee.get_by_role("link", name="My tasks").click()
    employee.get_by_role("link", name="Correct the claim").click()
    expect(employee.get_by_text("Leave out the minibar")).to_be_visible()
    receipt = {"name": "receipt.txt", "mimeType": "text/plain", "buffer": b"850"}
    employee.get_by_label("Receipt").set_input_files(receipt)
    employee.get_by_label("Total").fill("850")
    employee.get_by_role("button", name="Done").click()
    expect(employee.get_by_text("Nothing is waiting")).to_be_visible()

    manager.reload()
    manager.get_by_role("link", name="Hotel (850.00)").click()
    manager.get_by_role("button", name="Approve").click()
    expect(manager.get_by_text("Nothing is waiting")).to_be_visible()
    stage.work()
    employee.get_by_role("link", name="My requests").click()
    expect(employee.get_by_text("Completed (Paid)")).to_be_visible()
    assert Expense.objects.get().receipt.read() == b"850"
