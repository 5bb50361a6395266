import pytest

from orchestra import Workflow, engine
from tests.factories import User, UserFactory
from tests.helpers import incident, tasks_of
from tests.inbox.visiting import as_user, task_url

pytestmark = pytest.mark.django_db


def test_a_task_reaches_only_the_managers_of_its_tenant(page, settings):
    ours, theirs = (UserFactory(groups=["managers", name]) for name in ("north", "south"))
    accounts = page.stand_in("accounts", "tenant_of", "users_of")
    accounts.tenant_of = lambda request: request.user.groups.exclude(name="managers").get().name
    accounts.users_of = lambda tenant: User.objects.filter(groups__name=tenant)
    settings.ORCHESTRA = page.run("ORCHESTRA").ORCHESTRA
    flow = Workflow("expense")
    flow.begin.then(flow.task("review", groups=["managers"]))

    instance = engine.start(flow, tenant="north")
    assert (tasks_of(ours), tasks_of(theirs)) == ([instance.tasks.get()], [])
    assert as_user(ours).get(task_url(instance)).status_code == 200
    assert as_user(theirs).get(task_url(instance)).status_code == 404
    assert incident(engine.start(flow)).kind == "no_candidates"
    page.assert_every_block_ran()
