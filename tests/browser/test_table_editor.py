"""A decision table is typed and pasted into in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import check_page
from tests.designs.helpers import Sketch, required

pytestmark = pytest.mark.slow

PASTE = """(cell, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  cell.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""


def open_a_table(visit, **options):
    design = Sketch().ask(required("amount", "number")).add("table").save()
    page = visit("operator", f"/admin/orchestra/design/{design.pk}/table/table/", **options)
    page.get_by_label("The copied cells").fill("Amount\tLevel\n< 500\tLow\n>= 500\tHigh")
    page.get_by_role("button", name="Add these rows").click()
    expect(page.get_by_text("No gaps and no overlaps.")).to_be_visible()
    return page


def test_a_gap_shows_on_leaving_a_cell_and_a_row_pasted_into_the_grid_closes_it(visit):
    page = open_a_table(visit, viewport={"width": 390, "height": 800})
    page.get_by_label("Amount, row 1").fill("< 1.125")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No row fits “Amount: 1.125”")).to_be_visible()
    expect(page.get_by_label("Amount, row 2")).to_be_focused()
    page.keyboard.type("> 600")
    page.keyboard.press("Tab")
    expect(page.locator("#cell-2-1[value='> 600']")).to_be_visible()
    expect(page.get_by_text("“1.125” was read as")).to_be_visible()
    check_page(page)
    page.get_by_label("Level, row 2").evaluate(PASTE, "\tMiddle\r\n")
    expect(page.get_by_text("No gaps and no overlaps.")).to_be_visible()


def test_a_table_is_edited_with_no_javascript(visit):
    page = open_a_table(visit, java_script_enabled=False)
    page.get_by_label("Level, row 2").fill("Top")
    page.get_by_role("button", name="Move row 2 up").click()
    expect(page.get_by_label("Level, row 1")).to_have_value("Top")
