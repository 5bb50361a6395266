import pytest
from django.core.exceptions import PermissionDenied
from django.urls import reverse

from orchestra import engine
from tests.factories import ExpenseFactory, UserFactory
from tests.helpers import fresh, incident

pytestmark = pytest.mark.django_db


@pytest.fixture
def submit(page):
    page.run("accounts/tenants.py")
    page.run("settings.py")
    submit = page.run("expenses/workflows.py").submit
    return lambda *groups: submit(ExpenseFactory(owner=UserFactory(groups=groups)))


@pytest.fixture
def ours():
    return UserFactory(groups=["managers", "company:north"])


def test_only_the_companys_own_manager_sees_and_answers_a_task(page, submit, ours, manager, client):
    theirs = UserFactory(groups=["managers", "company:south"])
    instance = submit("company:north")
    task = instance.tasks.get()
    for user, expected in [(ours, 200), (theirs, 404), (manager, 404)]:
        client.force_login(user)
        assert client.get(reverse("orchestra:task", args=[task.pk])).status_code == expected
    with pytest.raises(PermissionDenied):
        engine.complete(task, by=theirs)
    engine.complete(task, by=ours)
    assert fresh(instance).end_node == "reviewed"
    page.assert_every_block_ran()


def test_a_superuser_sees_every_company(submit, admin_client):
    submit("company:north")
    submit("company:south")
    assert len(admin_client.get("/api/instances/").json()["results"]) == 2


def test_a_task_that_nobody_in_the_tenant_can_take_opens_an_incident(submit, ours):
    assert incident(submit("company:south")).kind == "no_candidates"
    assert incident(engine.start("expense", subject=ExpenseFactory())).kind == "no_candidates"
    assert incident(submit()).kind == "no_candidates"
