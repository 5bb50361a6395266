"""The panel in a plain page, under real htmx and in the admin, with a strict security policy."""

import shutil
import subprocess

import pytest
from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.http import FileResponse, HttpResponse
from django.template import RequestContext, Template
from django.urls import path
from playwright.sync_api import expect

from orchestra import Workflow, engine
from project import urls
from project.demo import people
from project.expenses.models import Expense
from tests.browser.conftest import check_page
from tests.browser.test_deciding import _strictly  # noqa: F401
from tests.browser.test_form_files import CLAIM
from tests.browser.test_inbox import PDF, PLAIN_PHONE, press, sees
from tests.helpers import fresh, missing
from tests.inbox.visiting import claim_of

pytestmark = pytest.mark.slow

TWO_PANELS = Template("""{% load orchestra %}<!DOCTYPE html><html lang="en"><title>Claims</title>
<meta name="htmx-config" content='{"includeIndicatorStyles": false, "allowEval": false}'>
<script src="/htmx.js"></script><main><h1>Claims</h1><label>Scratch <input></label>
{% for claim in claims %}{% workflow_panel claim %}{% endfor %}</main></html>""")


@login_required
def two_panels(request):
    context = RequestContext(request, {"claims": Expense.objects.order_by("pk")})
    return HttpResponse(TWO_PANELS.render(context))


urlpatterns = [
    path("two/", two_panels),
    path("htmx.js", lambda request: FileResponse(settings.HTMX.open("rb"))),
    *urls.urlpatterns,
]


@pytest.fixture
def htmx(settings, tmp_path):
    if not shutil.which("npm"):
        missing("Node.js and npm")
    install = ["npm", "install", "--no-audit", "--no-fund", "htmx.org@2", "--prefix", tmp_path]
    if subprocess.run(install, capture_output=True).returncode:
        missing("npm's registry")
    settings.HTMX = tmp_path / "node_modules/htmx.org/dist/htmx.min.js"
    settings.ROOT_URLCONF = __name__


def test_a_claim_is_decided_on_its_own_page_with_no_script_and_on_its_admin_page(visit):
    own, other = (claim_of(people.get("employee")).subject for _ in range(2))
    page = visit("manager", own.get_absolute_url(), **PLAIN_PHONE)
    press(page, "Reject")
    sees(page, "Say why")
    assert own.get_absolute_url() in page.url
    page.get_by_label("Comment").fill("No budget")
    press(page, "Reject")
    sees(page, "You rejected")
    assert fresh(own).state == "rejected"

    staff = people.get("manager")
    type(staff).objects.filter(pk=staff.pk).update(is_staff=True, is_superuser=True)
    page = visit("manager", f"/admin/expenses/expense/{other.pk}/change/")
    press(page, "Reject")
    sees(page, "Say why")
    check_page(page, within=".orchestra-request")
    press(page, "Approve")
    sees(page, "You approved")
    assert "/admin/" in page.url
    assert fresh(other).state == "approved"


def test_htmx_swaps_one_of_two_panels_and_leaves_the_page_alone(htmx, visit):
    claims = [claim_of(people.get("employee")).subject for _ in range(2)]
    page = visit("manager", "/two/")
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    page.get_by_label("Scratch").fill("Kept")
    first, second = (page.locator(".orchestra-request").nth(number) for number in range(2))
    first.get_by_label("Comment").fill("Half a thought")
    press(second, "Reject")
    sees(second, "Say why")
    second.get_by_label("Comment").fill("No budget")
    press(second, "Reject")
    sees(second, "You rejected")
    expect(first.get_by_label("Comment")).to_have_value("Half a thought")
    expect(page.get_by_label("Scratch")).to_have_value("Kept")
    assert [fresh(claim).state for claim in claims] == ["filed", "rejected"]

    # Two tasks in one request, each with an analyst's form.
    flow = Workflow("trips", subject=Expense)
    flow.begin.then(*(flow.task(id, form=CLAIM.form_class) for id in ("out", "back")))
    trips = engine.start(flow, subject=claims[1], variables={"name": "Ann"})
    page.reload()
    out, back = (second.locator(".task").nth(number) for number in range(2))
    back.get_by_label("Receipt").set_input_files(PDF)
    back.get_by_label("Train").check()
    out.get_by_role("button", name="Save a draft").click()
    sees(second, "Your draft is saved")
    expect(back.get_by_label("Train")).to_be_checked()
    out.get_by_label("Car").check()
    out.get_by_label("Distance").fill("4")  # A form that htmx brought updates itself too.
    sees(out, "You get 8.")
    press(back, "Done")
    expect(second.locator(".task")).to_have_count(1)
    expect(out.get_by_label("Distance")).to_have_value("4")
    assert trips.tasks.get(status="completed").data["receipt"].endswith("quote.pdf")
    assert complaints == []
    check_page(page)
