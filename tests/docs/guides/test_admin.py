import pytest
from django.contrib import admin
from django.urls import include, path

from orchestra import Workflow, engine
from project.expenses.models import Expense
from tests.factories import ExpenseFactory
from tests.inbox.visiting import task_url

pytestmark = pytest.mark.django_db


def test_a_subjects_admin_page_has_the_panel(page, settings, admin_client):
    site = admin.AdminSite()
    site.register(Expense, page.run("import WorkflowAdminMixin", admin=admin).ExpenseAdmin)
    settings.ROOT_URLCONF = page.stand_in("urls", "urlpatterns")
    settings.ROOT_URLCONF.urlpatterns = [
        path("admin/", site.urls),
        path("inbox/", include("orchestra.inbox.urls")),
        path("expenses/", include("project.expenses.urls")),
    ]
    flow = Workflow("expense", subject=Expense)
    flow.begin.then(flow.task("review"))
    instance = engine.start(flow, subject=ExpenseFactory())
    response = admin_client.get(f"/admin/expenses/expense/{instance.subject.pk}/change/")
    assert task_url(instance) in response.text
    page.assert_every_block_ran()
