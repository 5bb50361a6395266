"""Each action, from its button or its list to the page after, as one of two tenants."""

import html
import re

import pytest
from django.urls import reverse

from orchestra import engine
from tests.admin.console import choose_all, hidden_fields, page_of, repair_url
from tests.boxes import taking
from tests.helpers import DAY, failing, fresh, incident, noting, tables, token_at
from tests.inbox.visiting import words

pytestmark = pytest.mark.django_db


def stopped(flow, box):
    flow.begin.then(failing(flow, "pay")).then(flow.wait("ship"))
    return incident


def stopped_beside_another(flow, box):
    flow.begin.then(failing(flow, "pay"), flow.wait("ship"))
    return incident


def waits(flow, box):
    flow.begin.then(flow.wait("pack")).then(flow.wait("ship"))
    return lambda instance: token_at(instance, "pack")


def sleeps(flow, box):
    flow.begin.then(flow.timer("cool", after=DAY)).then(flow.end("cold"))
    return lambda instance: token_at(instance, "cool")


def failed(flow, box):
    flow.begin.then(failing(flow, "pay", on_failure="fail"))
    return fresh


def runs(flow, box):
    waits(flow, box)
    return fresh


def has_a_version(flow, box):
    waits(flow, box)
    return lambda instance: instance.version


def stopped_twice(flow, box):
    flow.begin.then(failing(flow, "pay")).then(failing(flow, "ship"))
    return incident


def holds_a_box(flow, box):
    flow.begin.then(taking(flow, box, "crate")).then(flow.wait("pack"))

    def left_behind(instance):
        engine.terminate(instance)
        return instance.resources.get()

    return left_behind


def stopped_in_its_cleanup(flow, box):
    flow.begin.then(flow.wait("pack"))
    flow.cleanup.then(failing(flow, "tidy"))

    def cancelled(instance):
        engine.cancel(instance)
        return incident(instance)

    return cancelled


# The action, the scene, what the page says before and after, and the instance's status then.
WALKS = [
    ("skip", stopped, "“pay” is left out.", "now: Running, at “ship”.", "running"),
    ("skip", stopped_twice, "“pay” is left", "Running, with an incident, at “ship”.", "running"),
    ("cancel_branch", stopped, "the whole instance ends", "now: Cancelled.", "cancelled"),
    ("cancel_branch", stopped_beside_another, "others go on", "Running, at “ship”.", "running"),
    ("fail", stopped, "The whole instance fails", "now: Failed.", "failed"),
    ("fail", stopped_in_its_cleanup, "with a failed cleanup", "now: Cancelled.*", "cancelled"),
    ("signal", waits, "The wait is answered", "now: Running, at “ship”.", "running"),
    ("fire", sleeps, "This timer fires now", "now: Completed.", "completed"),
    ("move", waits, "another starts at the node", "now: Running, at “ship”.", "running"),
    ("redrive", failed, "A successor resumes", r"Its successor W \w+ now: Failed.", "failed"),
    ("terminate", runs, "It ends at once", "now: Terminated.", "terminated"),
    ("cancel_all", has_a_version, "compensations and cleanup run", "now: Cancelled.", "cancelled"),
    ("release", holds_a_box, "is tried at once", "Box crate: Released.", "terminated"),
]


def rows_of(instance):
    """Give what is stored of an instance, and of all that belongs to it."""
    stored = [row for rows in tables().values() for row in rows]
    return [row for row in stored if instance.pk in (row.get("id"), row.get("instance_id"))]


def links(*pages):
    found = (re.findall(r'<a [^>]*href="(/[^"#]*)', page.text) for page in pages)
    return {html.unescape(link) for some in found for link in some}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "scene", "before", "after", "ends"),
    WALKS,
    ids=[f"{name}-{scene.__name__}" for name, scene, *_ in WALKS],
)
def test_each_page_is_true_of_the_row_and_of_our_tenant_alone(
    client, log_in, settings, workflows, flow, box, name, scene, before, after, ends
):
    row_of = scene(flow, box)
    ours, theirs = (engine.start(flow, tenant=tenant) for tenant in ("ours", "theirs"))
    if scene is holds_a_box:
        workflows.drain()
    row, their_row = row_of(ours), row_of(theirs)
    untouched = rows_of(theirs)
    settings.ORCHESTRA = {**settings.ORCHESTRA, "TENANT_RESOLVER": lambda request: "ours"}
    model = row._meta.model_name
    log_in(f"view_{model}", f"{name}_{model}")
    url = repair_url(row, name)
    form = {"confirmed": "yes"} | ({"to": "ship"} if name == "move" else {})

    own_page = client.get(page_of(row))
    assert url in links(own_page)
    by_button = client.get(url)
    by_list = choose_all(client, reverse(f"admin:orchestra_{model}_changelist"), name)
    for page in (by_button, by_list):
        assert before in words(page)
        assert page.context["count"] == 1
        assert page.context["left_out"] == 0
        assert str(theirs) not in page.text
    if their_row != row:  # Both tenants run the same version.
        assert client.post(repair_url(their_row, name), form).status_code == 404

    # Some are confirmed from the list, and the others from the button.
    asked = by_list if name in ("fail", "fire", "terminate", "cancel_all") else by_button
    done = client.post(asked.context["post_to"], hidden_fields(asked) | form, follow=True)
    assert done.status_code == 200
    [message] = done.context["messages"]
    assert re.search(rf": 1 done\. .*{after}$", str(message))
    assert (message.level_tag == "warning") == (scene in (stopped_twice, failed))
    assert fresh(ours).status == ends
    assert rows_of(theirs) == untouched
    for link in links(own_page, by_button, by_list, done) - {done.context["site_url"]}:
        assert client.get(link).status_code == 200, link


def test_cancel_all_leads_to_a_page_that_the_operator_may_see(client, log_in, flow, box):
    url = repair_url(has_a_version(flow, box)(engine.start(flow)), "cancel_all")
    log_in("view_instance", "cancel_all_workflowversion")
    assert "now: Cancelled." in words(client.post(url, {"confirmed": "yes"}, follow=True))


def test_a_skip_does_not_claim_to_leave_out_work_that_is_done(admin_client, flow):
    flow.begin.then(noting(flow, "pay")).when("missing").then(flow.end("paid"))
    page = admin_client.get(repair_url(incident(engine.start(flow)), "skip"))
    assert "The work of “pay” is done, and stays done." in words(page)


def test_a_release_that_fails_is_not_called_done(admin_client, workflows, flow, box):
    row_of = holds_a_box(flow, box)
    instance = engine.start(flow)
    workflows.drain()
    box.stuck.add("crate")
    url = repair_url(row_of(instance), "release")
    page = admin_client.post(url, {"confirmed": "yes"}, follow=True)
    assert "Release now: 1 failed again: OSError: stuck" in words(page)
