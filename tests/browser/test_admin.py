import re

import pytest
from playwright.sync_api import expect

from orchestra import Workflow, engine
from orchestra.admin import confirming
from orchestra.models import Instance
from project.demo import expenses, people, stage
from project.expenses.models import Expense
from project.orders.models import Order
from tests.browser.conftest import check_page

pytestmark = pytest.mark.slow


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


PHONE = {"viewport": {"width": 375, "height": 700}}


def claim(purpose, total=900, **options):
    owner = people.get("employee")
    expense = Expense.objects.create(owner=owner, purpose=purpose, total=total)
    return engine.start("expense", subject=expense, by=owner, **options)


def two_tenants(settings):
    settings.ORCHESTRA = {**settings.ORCHESTRA, "TENANT_RESOLVER": lambda request: "ours"}
    claim("Laptop of theirs", tenant="theirs")


def test_support_finds_a_claim_and_sees_where_it_is_on_a_phone(visit, settings):
    two_tenants(settings)
    claim("Laptop", tenant="ours")
    page = visit("operator", "/admin/orchestra/", **PHONE)
    page.get_by_role("searchbox", name="Find an instance").fill("laptop")
    page.get_by_role("button", name="Find").click()
    expect(page.locator("#result_list tbody tr")).to_have_count(1)
    page.locator("#result_list tbody th a").click()
    node = page.locator("[data-node=review] .shape")
    box = node.bounding_box()
    assert 0 <= box["x"] <= 375 - box["width"]
    page.locator("[data-node=review] a").first.click()
    expect(page.get_by_text("Only what is about “Review the claim”")).to_be_visible()
    page.get_by_role("link", name="List everything").click()
    page.get_by_role("row", name="Timeout of Review").get_by_text("Change the time").click()
    page.get_by_label("New time").fill("2040-05-06T07:08")
    page.get_by_role("button", name="Change the time").click()
    expect(page.get_by_text("Due May 6, 2040")).to_be_visible()


def test_a_bulk_action_shows_its_progress_and_spares_the_unconfirmed(visit, settings, monkeypatch):
    monkeypatch.setattr(confirming, "SECONDS_FOR_FEW", 0)
    two_tenants(settings)
    for number in range(3):
        claim(f"Taxi {number}", tenant="ours")
    page = visit("operator", "/admin/orchestra/instance/")
    page.locator("#action-toggle").check()
    page.locator("[name=action]").select_option("terminate")
    page.locator("button[name=index]").click()
    expect(page.get_by_text("Taxi 2")).to_be_visible()
    claim("Later", tenant="ours")
    page.get_by_role("button", name="Terminate").dblclick()
    expect(page.get_by_text("Under way:")).to_be_visible()
    stage.work()
    expect(page.get_by_text("It ended on")).to_be_visible(timeout=15_000)
    assert sorted(one.subject.purpose for one in Instance.objects.live()) == [
        "Laptop of theirs",
        "Later",
    ]


def test_an_order_is_started_and_a_misaddressed_payment_is_corrected(visit):
    order = Order.objects.create()
    page = visit("operator", "/admin/orchestra/")
    page.get_by_role("link", name="Start a workflow").click()
    page.locator("a[href='?workflow=fulfilment']").click()
    page.get_by_label(str(order)).check()
    page.get_by_role("button", name="Start").dblclick()
    expect(page.locator(".orchestra-why")).to_contain_text("Waiting for the message")
    page.goto("/admin/orchestra/")
    page.get_by_role("link", name="Send a message").click()
    page.get_by_label("Name").fill("payment")
    page.get_by_label("Key").fill("a typo")
    page.get_by_label("Variables").fill('{"charge": "CH-1"}')
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_text("No token waits for it").first).to_be_visible()
    page.get_by_role("link", name="Correct").click()
    page.get_by_label("Key").fill(str(order.pk))
    page.get_by_role("button", name="Correct").click()
    expect(page.get_by_text("1 done")).to_be_visible()
    assert Instance.objects.get(workflow="fulfilment").variables["charge"] == "CH-1"


def test_enter_previews_a_migration(visit):
    flow = Workflow("w")
    flow.begin.then(flow.wait("old"))
    instance = engine.start(flow)
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.wait("new"))
    page = visit("operator", f"/admin/orchestra/instance/{instance.pk}/repair/migrate/")
    expect(page.get_by_text("1 would be refused")).to_be_visible()
    page.get_by_label("Renamed nodes").fill('{"old": "new"}')
    page.get_by_label("To version").press("Enter")
    expect(page.get_by_text("1 would move")).to_be_visible()
    assert Instance.objects.get().version.number == 1


def test_an_owner_reads_insight_and_follows_a_figure(visit, settings):
    two_tenants(settings)
    with stage.ago(hours=5):
        reviewed = claim("Hotel", tenant="ours")
    engine.complete(reviewed.tasks.get(), "approve", by=people.get("manager"))
    claim("Taxi", 20, tenant="ours")
    stage.work()
    page = visit("operator", "/admin/orchestra/")
    page.get_by_role("link", name="Insight").click()
    expect(page.get_by_role("link", name="2 Started", exact=True)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download as CSV").click()
    assert "node,Review the claim,visits,1,yes" in download.value.path().read_text()
    page.locator("[data-node=review].heat-4 a").click()
    expect(page.locator("#result_list tbody tr")).to_have_text([re.compile("Hotel")])


def test_an_operator_reads_a_functions_calls_and_retries_from_one(visit, flow):
    numbers = iter([0, 2])
    fetch = flow.step(lambda ctx: next(numbers), id="fetch")
    divide = flow.step(lambda ctx, by: 6 // by, id="divide")

    @flow.function(into="share")
    async def split(ctx):
        return await ctx.run(divide, await ctx.run(fetch))

    flow.begin.then(split)
    instance = engine.start(flow)
    page = visit("operator", f"/admin/orchestra/instance/{instance.pk}/change/")
    check_page(page, "#calls")
    page.set_viewport_size(PHONE["viewport"])
    assert page.locator("#calls").evaluate("panel => panel.scrollWidth <= panel.clientWidth")
    page.get_by_role("link", name="Retry from here").first.click()
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#calls tbody tr")).to_have_count(4)
    check_page(page, "#calls")
    assert Instance.objects.get().variables["share"] == 3
