"""Giving a leaver's tasks to someone else."""

import pytest
from django.test.utils import CaptureQueriesContext

from orchestra import Workflow, engine
from tests.admin.console import ROOT, hidden_fields
from tests.database import connection
from tests.factories import User, login, people
from tests.helpers import tasks_of, writes_nothing
from tests.inbox.visiting import words

pytestmark = pytest.mark.usefixtures("workflows")

URL = f"{ROOT}task/hand-over/"


@pytest.fixture(autouse=True)
def cast(db):
    global leaver, heir, other, form
    leaver, heir, other = people("leaver heir other")
    User.objects.filter(pk=leaver.pk).update(is_active=False)
    form = {"user": login("leaver"), "to": login("heir")}


def open_task(tenant="", **options):
    flow = Workflow("w", replace=True)
    flow.begin.then(flow.task("t", users=[leaver], **options))
    return engine.start(flow, tenant=tenant).tasks.get()


def confirm(client, preview, **fields):
    sent = hidden_fields(preview) | form | {"confirmed": "yes", **fields}
    return words(client.post(URL, sent, follow=True))


def test_it_hands_over_what_the_preview_showed_and_lists_what_is_left(client, log_in):
    log_in("view_task", "reassign_task")
    assert URL in client.get(f"{ROOT}task/").text
    shown, taken = open_task(), open_task()
    open_task(exclude=[heir])
    with writes_nothing():
        preview = client.post(URL, form)
        assert f"would go to {other}" in confirm(client, preview, to=login("other"))
    assert f"2 tasks would go to {heir}" in words(preview)
    assert f"{heir} is excluded" in words(preview)
    engine.assign(taken, other, by=engine.SYSTEM)
    open_task()
    page = confirm(client, preview)
    assert tasks_of(heir) == [shown]
    for part in ("1 task was handed", "1 task had changed", "1 task would go", "1 task cannot go"):
        assert part in page


@pytest.mark.parametrize("permission", ["view_task", "reassign_task"])
def test_it_needs_both_permissions(client, log_in, permission):
    log_in(permission)
    assert client.post(URL, form).status_code == 403


def test_the_preview_takes_a_fixed_number_of_queries(client, log_in):
    log_in("view_task", "reassign_task")
    counts = []
    for _ in range(3):
        open_task()
        with CaptureQueriesContext(connection) as queries:
            client.post(URL, form)
        counts.append(len(queries))
    assert counts[1] == counts[2]


def in_the_north(request):
    return "north"


def test_the_page_and_the_api_keep_to_the_operators_tenant(client, log_in, settings):
    settings.ORCHESTRA = {"TENANT_RESOLVER": f"{__name__}.in_the_north"}
    log_in("view_task", "reassign_task")
    ours, theirs = open_task("north"), open_task("south")
    preview = client.post(URL, form)
    assert "1 task would go" in words(preview)
    confirm(client, preview, tasks=theirs.pk.hex)
    report = client.post("/api/tasks/hand-over/", form, "application/json").json()
    assert report == {"handed": [str(ours.pk)], "refused": []}
    assert tasks_of(heir) == [ours]
