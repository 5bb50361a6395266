"""A Camunda Form, whose fields come and go as it is filled in."""

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import check_page
from tests.browser.test_inbox import PDF, PHONE, press, sees
from tests.formats.forms.making import camunda, field, options, task_with
from tests.helpers import fresh

pytestmark = pytest.mark.slow

CLAIM = camunda(
    {"type": "text", "text": "## Claim of {{name}}\nKeep **all** receipts."},
    field("filepicker", "receipt", label="Receipt"),
    field("radio", "by", label="Travel", values=options("train", "car")),
    field("number", "km", hide='=by != "car"', label="Distance", validate={"required": True}),
    {"type": "text", "text": "You get {{km * 2}}.", "conditional": {"hide": "=km = null"}},
    {
        "type": "dynamiclist",
        "path": "meals",
        "label": "Meals",
        "allowAddRemove": True,
        "defaultRepetitions": 0,
        "components": [field("number", "price", label="Price")],
    },
)


@pytest.fixture
def task(visit):
    return task_with(CLAIM, name="Ann")


def test_fields_come_and_go_as_someone_types(visit, task):
    page = visit("employee", f"/inbox/tasks/{task.pk}/", **PHONE)

    def with_a_strict_policy(route):
        response = route.fetch()
        policy = {"content-security-policy": "default-src 'self'"}
        route.fulfill(response=response, headers=response.headers | policy)

    page.route(page.url, with_a_strict_policy, times=1)
    page.reload()
    page.get_by_label("Receipt").set_input_files(PDF)
    expect(page.get_by_label("Distance")).to_have_count(0)
    page.get_by_label("Car").check()
    page.get_by_label("Distance").press_sequentially("1")
    sees(page, "You get 2.")
    page.keyboard.type("5")  # The field has kept the focus and its caret.
    sees(page, "You get 30.")
    for row, price in enumerate(("4", "9")):
        press(page, "Add a row")
        page.get_by_label("Price").nth(row).fill(price)
    page.get_by_role("button", name="Remove this row").first.click()
    expect(page.get_by_label("Price")).to_have_count(1)
    check_page(page)
    press(page, "Done")
    page.wait_for_url("**/inbox/")
    stored = fresh(task).data
    assert stored.pop("receipt").endswith("quote.pdf")
    assert stored == {"by": "car", "km": 15, "meals": [{"price": 9}]}


def test_with_no_script_the_page_comes_back_with_them(visit, task):
    page = visit("employee", f"/inbox/tasks/{task.pk}/", java_script_enabled=False)
    page.get_by_label("Car").check()
    press(page, "Update the form from my answers")
    page.get_by_label("Distance").fill("3")
    press(page, "Done")
    page.wait_for_url("**/inbox/")
    assert fresh(task).data == {"receipt": None, "by": "car", "km": 3, "meals": []}
