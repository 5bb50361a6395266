from playwright.sync_api import expect

from orchestra.models import Instance
from project.demo import expenses, stage


def test_an_operator_finds_the_demos_incident_edits_a_variable_and_retries(visit):
    expenses.play(lambda line: None)
    page = visit("operator", "/admin/orchestra/")
    page.get_by_role("link", name="The bank did not answer").click()
    page.get_by_role("link", name="Step failed at pay").click()
    page.get_by_role("link", name="Retry").click()
    editor = page.get_by_label("Variables")
    editor.fill(editor.input_value().replace("64.50", "64.00"))
    page.get_by_label("Reason").fill("The bank is back")
    page.get_by_role("button", name="Retry").click()
    expect(page.get_by_text("1 done")).to_be_visible()
    stage.work()
    page.reload()
    expect(page.locator(".orchestra-why")).to_contain_text("Completed")
    expect(page.locator("[data-node=paid].visited")).to_be_visible()
    expect(page.get_by_text("The bank is back").first).to_be_visible()
    assert str(Instance.objects.latest("pk").variables["amount"]) == "64.00"
