"""Each kind of fault in deciding, as a person meets it, under a strict content security policy."""

import pytest
from django import forms
from django.contrib.sessions.models import Session
from django.middleware.security import SecurityMiddleware
from playwright.sync_api import expect

from orchestra import Workflow
from orchestra.models import Instance, Task
from project.demo import people
from tests.browser.conftest import check_page
from tests.browser.test_inbox import PHONE, PLAIN_PHONE, go, press, sees
from tests.contracts import approval_of, edit, start
from tests.helpers import fresh
from tests.inbox.test_actions import Reason
from tests.testapp.models import Contract

pytestmark = pytest.mark.slow

TermsForm = forms.modelform_factory(Contract, fields=["amount", "terms"])


@pytest.fixture(autouse=True)
def _strictly(monkeypatch):
    """Forbid inline scripts and styles, and make Back fetch a page again."""

    def add_headers(self, request, response):
        response["Content-Security-Policy"] = "default-src 'self'"
        response["Cache-Control"] = "no-store"
        return response

    # The server has loaded its middleware already, so none can be added.
    monkeypatch.setattr(SecurityMiddleware, "process_response", add_headers)


def url_of(task):
    return f"/inbox/tasks/{task.pk}/"


def contracts(count, **values):
    approval = {"form": Reason, "add_approvers": True}
    approval_of([people.get("manager")], start_form=TermsForm, approval=approval)
    return [start(people.get("employee"), **values) for _ in range(count)]


def test_a_stale_page_and_a_stale_list_decide_nothing_and_long_words_fit_a_phone(visit):
    opened, listed = contracts(2, terms="Unbreakable" * 12)
    page = visit("manager", url_of(opened.tasks.get()), **PHONE)
    page.get_by_label("Comment").fill("Within budget")
    edit(opened.subject, amount=60_000)
    press(page, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("60,000")
    expect(page.get_by_label("Comment")).to_have_value("Within budget")
    # This is a table as a site's `about.html` would add it.
    row = f'<tr><td>{"Unbreakable" * 12}</td><td class="number">€1,600.00</td></tr>'
    page.locator(".subject").evaluate(f"box => box.innerHTML += '<table>{row}</table>'")
    check_page(page)
    press(page, "Approve")
    assert fresh(opened).variables["paid"] == 60_000

    edit(listed.subject, amount=70_000)
    page.get_by_label("All on this page").check()
    press(page, "Approve")
    sees(page, "It has changed since this list was shown")
    assert listed.tasks.open().exists()
    go(page, "Decided")
    page.get_by_text("As it was then").click()
    expect(page.get_by_role("definition").first).to_contain_text("60,000")
    check_page(page)


def test_parallel_forms_keep_each_others_edits(visit):
    flow = Workflow("contract", subject=Contract)
    roles = ("manager", "finance")
    flow.begin.then(*(flow.task(role, users=[people.get(role)], form=TermsForm) for role in roles))
    instance = start(people.get("employee"))
    legal, finance = (visit(role, url_of(instance.tasks.get(node=role))) for role in roles)
    finance.get_by_label("Amount").fill("900")
    press(finance, "Done")
    legal.get_by_label("Terms").fill("Net thirty")
    press(legal, "Done")
    sees(legal, "This has changed since you opened it")
    press(legal, "Done")
    assert Contract.objects.values_list("amount", "terms").get() == (900, "Net thirty")


def test_with_no_script_a_request_is_sent_once_through_a_lapsed_session_and_back(visit):
    contracts(0)
    page = visit("employee", "/inbox/", **PLAIN_PHONE)
    assert page.goto("/inbox/new/contract/").headers["content-security-policy"]
    page.get_by_label("Terms").fill("Net thirty")
    Session.objects.all().delete()
    press(page, "Send the request")
    sees(page, "Nothing was sent")
    go(page, "Log in")
    page.fill("[name=username]", "demo-employee")
    page.fill("[name=password]", people.password())
    press(page, "Log in")
    expect(page.get_by_label("Terms")).to_have_value("Net thirty")
    assert not Instance.objects.exists()
    for _ in range(2):
        page.get_by_label("Terms").fill("Net thirty")
        press(page, "Send the request")
        sees(page, "You sent")
        page.go_back()
    assert Instance.objects.count() == 1


@pytest.mark.parametrize("window", [{}, PLAIN_PHONE], ids=["script", "no script"])
def test_all_ticks_each_row_and_a_rejection_asks_for_its_reason(visit, window):
    spared, *_ = contracts(3)
    page = visit("manager", "/inbox/", **window)
    if window:
        go(page, "Tick all on this page")
    else:
        page.get_by_label("All on this page").check()
    expect(page.locator("[name=task]:checked")).to_have_count(3)
    page.locator("[name=task]").first.uncheck()
    press(page, "Reject")
    page.get_by_label("Comment").fill("No budget")
    press(page, "Reject")
    sees(page, "You rejected 2 tasks")
    assert Task.objects.open().get().instance == spared
    assert [task.data for task in Task.objects.filter(outcome="reject")] == [
        {"comment": "No budget"}
    ] * 2
