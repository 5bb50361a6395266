from datetime import timedelta

import pytest
from django.utils import timezone

from orchestra import engine
from orchestra.models import Worker
from orchestra.store import leases
from orchestra.store.workers import Registration
from tests import jobs
from tests.admin.console import ROOT, listed, page_of
from tests.database import ALIAS
from tests.helpers import HOUR, noting, token_at

URL = f"{ROOT}worker/"


@pytest.fixture
def running(flow, db):
    """Have one worker run a job for each of two tenants, while another is idle."""
    flow.begin.then(noting(flow, "export", background=True, timeout=HOUR))
    instances = [engine.start(flow, tenant=tenant) for tenant in ("ours", "theirs")]
    held = [jobs.fetch_one().lease for _ in instances]
    Registration(["default", "<b>vip</b>"], 8, drain=False).write(ALIAS, [*held, held[0].overrun])
    Registration([], 1, drain=False).write(ALIAS, [])
    return [token_at(instance, "export") for instance in instances]


def test_each_worker_is_listed_with_links_to_its_jobs(admin_client, running):
    page = admin_client.get(URL).text
    for token in running:
        assert page_of(token) in page
        assert page_of(token.instance) in page
    for words in ("2 / 8", "0 / 1", "default, &lt;b&gt;vip", "All queues", "Alive"):
        assert words in page


def test_a_killed_worker_is_silent_and_loses_a_job_that_another_takes(
    admin_client, running, time_machine
):
    time_machine.move_to(timezone.now() + timedelta(seconds=31))
    token = running[0]
    leases.give_back(ALIAS, leases.Lease(token.pk, token.fence, None, True, 1))
    assert jobs.fetch_one().token.id == token.pk
    page = admin_client.get(URL).text
    assert "Silent" in page
    assert " s ago" in page
    assert page_of(token) not in page
    assert page_of(running[1]) in page


def test_each_link_needs_its_permission(client, log_in, running):
    log_in("view_token")
    assert client.get(URL).status_code == 403
    log_in("view_worker")
    assert "Export" not in client.get(URL).text
    log_in("view_worker", "view_token")
    page = client.get(URL).text
    assert page_of(running[0]) in page
    assert page_of(running[0].instance) not in page


def test_a_tenant_sees_only_its_own_jobs_and_their_workers(admin_client, running, settings):
    ours, theirs = running
    busy, idle = Worker.objects.order_by("-slots")
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: "ours"}
    assert listed(admin_client, URL) == {busy}
    page = admin_client.get(URL).text
    assert page_of(ours) in page
    for hidden in (str(theirs.pk), str(theirs.instance_id), "vip", "2 / 8"):
        assert hidden not in page + admin_client.get(page_of(busy)).text
    assert admin_client.get(page_of(idle)).status_code == 302
    assert admin_client.get(f"{URL}?queues__icontains=vip").status_code == 400
    settings.ORCHESTRA = {"TENANT_RESOLVER": lambda request: None}
    assert listed(admin_client, URL) == set()
