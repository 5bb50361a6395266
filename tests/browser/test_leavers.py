import pytest
from playwright.sync_api import expect

from orchestra import engine
from orchestra.models import Incident
from tests.browser.conftest import check_page
from tests.factories import User, people
from tests.helpers import tasks_of

pytestmark = pytest.mark.slow


def test_an_operator_hands_over_a_leavers_tasks(visit, flow):
    leaver, heir = people("leaver heir")
    User.objects.filter(pk=leaver.pk).update(is_active=False)
    flow.begin.then(
        flow.task("review", users=[leaver]), flow.task("audit", users=[leaver], exclude=[heir])
    )
    engine.start(flow)
    page = visit("operator", "/admin/orchestra/task/")
    page.get_by_role("link", name="Hand over a user's tasks").click()
    page.get_by_label("From the user").fill("leaver")
    page.get_by_label("To the user").fill("heir")
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_text("1 task would go to heir")).to_be_visible()
    check_page(page, within="#content, .app-content")  # The rest is Django's, or the theme's.
    page.get_by_role("button", name="Hand over").click()
    expect(page.get_by_text("1 task was handed to heir")).to_be_visible()
    assert [task.node for task in tasks_of(heir)] == ["review"]
    assert Incident.objects.open().get().node == "audit"
